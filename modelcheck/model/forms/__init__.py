"""What a likelihood is."""
