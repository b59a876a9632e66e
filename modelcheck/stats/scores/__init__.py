"""Normal scores, and sums of functions of them."""
