"""Stein operators and discrepancies."""
