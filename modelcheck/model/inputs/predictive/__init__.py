"""The density of observations that are left out, even where they depend on the rest."""
