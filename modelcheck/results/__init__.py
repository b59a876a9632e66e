"""Frozen results, their printing and their saved form."""
