"""Phrases that several results share."""

import numpy as np
import pandas as pd


def describe_span(low: float, high: float) -> str:
    """Write a range with enough digits to tell its ends apart."""
    if high <= low:
        return f"{low:.4g}"
    digits = 3 + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    return f"{low:.{digits}g} to {high:.{digits}g}"


def brief_list(names: list[str], most: int = 4) -> str:
    """Join names, counting any beyond the first few."""
    if len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def label_text(label: object) -> str:
    """Write a coordinate label briefly."""
    label = pd.Timestamp(label) if isinstance(label, np.datetime64) else label
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return f"{label:g}" if isinstance(label, float) else str(label)
