"""Class priors under label shift."""
