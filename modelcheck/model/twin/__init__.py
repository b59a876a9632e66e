"""A copy of a model that simulates data sets and is fitted to them."""
