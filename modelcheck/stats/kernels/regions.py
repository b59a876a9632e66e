"""Distinct regions in which a witness is high, or low."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from modelcheck.runtime.arguments import Array
from modelcheck.stats.kernels.radial import squared_distances

# A region reaches down to this share of the witness's largest size.
NOTABLE = 0.3
CANDIDATES = 96
LINKS_TRIED = 5
NOWHERE = -1


def grid_regions(witness: Array, lower: Array, upper: Array) -> Array:
    """Number the connected parts of a grid where the witness is notable or leaves its band."""
    level = NOTABLE * np.abs(witness).max()
    touching = np.ones((3,) * witness.ndim)
    high, n_high = ndimage.label(witness > np.clip(upper, 0, level), touching)
    low, _ = ndimage.label(witness < np.clip(lower, -level, 0), touching)
    return np.where(low > 0, low + n_high, high) + NOWHERE


def point_regions(points: Array, values: Array, witness: Callable[[Array], Array]) -> Array:
    """Number the regions of scattered points, in any dimension.

    Points at which the witness is notable link to their nearest higher neighbour. A long link
    is cut if the witness halves along it, and the pieces that remain are the regions.
    """
    regions = np.full(len(points), NOWHERE)
    level = NOTABLE * np.abs(values).max()
    for sign in (1, -1):
        members = np.flatnonzero(sign * values > level)
        if not len(members):
            continue
        ranked = members[np.argsort(-sign * values[members])]
        chosen = ranked[:: -(-len(ranked) // CANDIDATES)]
        anchors = points[chosen]
        gaps = squared_distances(anchors, anchors)
        gaps[~np.tri(len(anchors), k=-1, dtype=bool)] = np.inf
        parents = gaps.argmin(axis=1)
        longest = 1 + np.argsort(-gaps.min(axis=1)[1:])[:LINKS_TRIED]
        midway = sign * witness((anchors[longest] + anchors[parents[longest]]) / 2)
        peaks = [0, *longest[midway < sign * values[chosen[longest]] / 2]]
        labels = np.empty(len(anchors), dtype=int)
        first = regions.max() + 1
        for i, parent in enumerate(parents):
            labels[i] = first + peaks.index(i) if i in peaks else labels[parent]
        regions[members] = first
        for start in range(0, len(members) if len(peaks) > 1 else 0, 1024):
            block = members[start : start + 1024]
            regions[block] = labels[squared_distances(points[block], anchors).argmin(axis=1)]
    return regions
