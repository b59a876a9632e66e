"""The public functions on plain arrays."""
