"""A PyMC model as graphs of conditional distributions."""
