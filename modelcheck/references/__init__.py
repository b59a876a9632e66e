"""Where replicated data come from: one module for each kind."""
