"""The posterior near its draws: how its terms and its scores move with the parameters."""
