"""What `check` looks at: short feature vectors summed over observations, and tests of them."""
