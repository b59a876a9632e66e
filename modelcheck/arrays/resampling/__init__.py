"""Permutation tests and the bootstrap."""
