"""Where replicates come from: a file for each kind."""
