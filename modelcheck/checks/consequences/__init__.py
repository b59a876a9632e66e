"""Whether a misfit matters: robust spreads, and the shift that a repair would bring."""
