"""The MMD and KSD between a fitted model and its data."""
