"""Phrases that several results share."""

import numpy as np


def describe_span(low: float, high: float) -> str:
    """Write a range with enough digits to tell its ends apart."""
    if high <= low:
        return f"{low:.4g}"
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    return f"{low:.{digits}g} to {high:.{digits}g}"
