"""One model, written in several ways, must get one verdict and one first cause."""
