"""Estimating class priors, and adjusting probabilities to them."""
