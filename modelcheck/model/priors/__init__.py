"""What a prior implies for the data, and which part of it is responsible."""
