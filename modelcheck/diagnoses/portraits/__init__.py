"""The data against the model on their own scale. Nothing here bears on a p-value."""
