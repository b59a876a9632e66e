"""What is known of each observation besides its value."""
