"""The false alarms and power of checks on a model, by simulation."""
