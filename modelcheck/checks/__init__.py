"""The public functions on fitted models."""
