"""Several models of the same observations."""
