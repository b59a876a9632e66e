"""Rows that depend on the response: survival, censoring, dropout and weights."""
