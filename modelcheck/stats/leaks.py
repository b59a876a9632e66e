"""Recognise a covariate that was computed from the response.

Replicates keep their covariates, so such a one would set the observed data apart from all of them.
"""

from collections.abc import Sequence

import numpy as np

from modelcheck.runtime.arguments import Array

_ROWS = 2000
_LONGEST_LAG = 52
_EXACT = 1 - 1e-9


class Leaks:
    """Tests of covariates against one response ``y``, and against known functions of it."""

    def __init__(self, y: Array, derived: Sequence[Array] = (), fixed_totals: bool = False) -> None:
        """With ``fixed_totals`` every replicate has the same row sums, so those are no leak."""
        self._fixed_totals = fixed_totals
        self._y = y = y.astype(float)
        self._rows = rows = slice(None, None, -(-len(y) // _ROWS))
        with np.errstate(all="ignore"):
            centred, rank = y - y.mean(), _ranks(y[rows])
            forms = [y, np.log(y), np.log1p(y), np.sqrt(y), y * y, np.abs(y), 1 / y, y == 0]
            forms += [np.log(y / (1 - y)), centred**2, np.abs(centred), *derived]
            self._forms = _unit(np.array([rank, *(form[rows] for form in forms)], dtype=float))

    def is_derived(self, x: Array, *, ranks: bool = False) -> bool:
        """Say whether ``x`` is exactly a copy, a common transform, a lag or a group mean of y.

        Evenly spaced times are the ranks of a steadily growing series, so ranks count only if
        asked.
        """
        forms = self._forms if ranks else self._forms[1:]
        if len(x) > 3 and np.abs(forms @ _unit(x[self._rows])).max() > _EXACT:
            return True
        if self._is_renumbering(x[self._rows]) or self._is_lag(x[:_ROWS]):
            return True
        return not self._fixed_totals and self._is_group_mean(x)

    def _is_renumbering(self, x: Array) -> bool:
        """Say whether ``x`` holds the response's categories under other numbers."""
        own, codes = np.unique(self._y[self._rows], return_inverse=True)
        if not 1 < len(own) <= len(x) / 4:
            return False
        renumbered = np.empty(len(own))
        renumbered[codes] = x
        return len(np.unique(renumbered)) == len(own) and np.array_equal(renumbered[codes], x)

    def is_suspect(self, x: Array, others: Sequence[Array]) -> bool:
        """Test more widely, for a covariate that the model does not use and can do without."""
        if self.is_derived(x):
            return True
        x, y, others = x[self._rows], self._y[self._rows], [w[self._rows] for w in others]
        order = np.lexsort((x, y))
        steps = np.diff(x[order])
        if not steps[np.diff(y[order]) == 0].any():
            turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
            if turns <= len(np.unique(y)) / 10:
                return True
        if abs(_unit(_ranks(x)) @ self._forms[0]) > 0.98:
            return True
        # A rate, a proportion or a residual gives y back with the help of another column.
        if any(np.abs(self._forms @ _unit(x * w)).max() > _EXACT for w in others):
            return True
        design = _unit(np.array([*others, x])).T
        left = [np.linalg.lstsq(a, self._forms[1])[1] for a in (design, design[:, :-1])]
        return bool(
            left[0].size and left[0][0] < 1e-12 and not (left[1].size and left[1][0] < 1e-9)
        )

    def _is_lag(self, x: Array) -> bool:
        y = self._y[: len(x)]
        if len(y) < 8:
            return False
        lags = [k for k in range(-2, min(_LONGEST_LAG, len(y) // 4) + 1) if k]
        shifted = y[(np.arange(len(y)) - np.array(lags)[:, None]) % len(y)]
        inner = slice(max(lags), -2)
        if len(y) > 15 and np.abs(_unit(shifted[:, inner]) @ _unit(x[inner])).max() > _EXACT:
            return len(np.unique(y[inner])) > 2 or len(y) > 40
        # Lags within groups match in most rows only.
        equal = shifted == x
        chance, best = np.median(equal.mean(axis=1)), equal.mean(axis=1).max()
        margin = max((1 - chance) / 2, 6 * np.sqrt(chance * (1 - chance) / len(y)))
        return bool(best > chance + margin and best > np.mean(x == y) + 0.15)

    def _is_group_mean(self, x: Array) -> bool:
        if len(np.unique(x[:_ROWS])) == len(x[:_ROWS]):
            return False
        levels, codes, sizes = np.unique(x, return_inverse=True, return_counts=True)
        means = np.bincount(codes, self._y) / sizes
        return len(levels) > 4 and bool(abs(_unit(levels) @ _unit(means)) > _EXACT)


def shares_a_stretch(x: Array, y: Array) -> bool:
    """Say whether ``x`` is y in any units, but for a few steps at the ends of one axis."""
    x, y = x.squeeze(), y.squeeze()
    if x.ndim != y.ndim or x.dtype.kind not in "biuf":
        return False
    for turned in (x, x.T)[: x.ndim]:
        if len(axes := np.flatnonzero(np.not_equal(turned.shape, y.shape))) > 1:
            continue
        short, long = sorted((np.moveaxis(a, int(axes.sum()), 0) for a in (turned, y)), key=len)
        spare, short = len(long) - len(short), short[:_ROWS]
        # A short run of zeros and ones can match by chance.
        if spare > min(_LONGEST_LAG, len(short)) or short.size < 8 + 32 * (np.unique(y).size < 3):
            continue
        stretches = (long[start : start + len(short)] for start in range(spare + 1))
        own = _unit(short.ravel() * 1.0)
        if any(abs(_unit(stretch.ravel() * 1.0) @ own) > _EXACT for stretch in stretches):
            return True
    return False


def _ranks(x: Array) -> Array:
    ordered = np.sort(x)
    return (np.searchsorted(ordered, x) + np.searchsorted(ordered, x, side="right")) / 2


def _unit(x: Array) -> Array:
    """Centre and scale each row to length one; a constant or non-finite row becomes zero."""
    with np.errstate(all="ignore"):
        centred = x - x.mean(axis=-1, keepdims=True)
        unit = centred / np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.where(np.isfinite(unit), unit, 0.0)
