"""Sandwich variances, and fits of a repaired model on linearised scores."""
