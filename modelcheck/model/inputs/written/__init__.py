"""Likelihoods that are written as a Potential, read as the variables that they stand for."""
