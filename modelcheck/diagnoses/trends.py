"""Diagnoses of the scores' mean and spread along a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from modelcheck.diagnoses.base import Contrast, Diagnosis, View, project
from modelcheck.model.design.covariates import Covariate
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.scores.normal import sums_by_bin

# Shares of the data below each bin's edge. Bins narrow towards the ends, where curves show most.
_EDGES = ndtr(np.linspace(-2.4, 2.4, 31))
_FITTED_EDGES = ndtr(np.linspace(-2.0, 2.0, 15))
_DEGREES = 12
_DECAY = 0.3
_MOST_GROUPS = 5000


@dataclass(frozen=True)
class _Bins:
    """A covariate cut into bins or groups. ``codes`` is -1 for rows in none."""

    name: str
    codes: Array
    counts: Array
    positions: Array | None = None
    labels: tuple[str, ...] = ()
    role: str = "fitted"


class TrendProbe:
    """Sums of z and of z² - 1 in the bins of each covariate.

    With ``fitted``, also in bins of each set's own fitted values. Those of the posterior would not
    do: they are computed from the observed response, and so set it apart from the replicates.
    """

    def __init__(
        self, covariates: Sequence[Covariate], n: int, *, fitted: bool, spread: bool
    ) -> None:
        self._bins = [_binned(covariate) for covariate in covariates]
        self._n, self._fitted = n, fitted
        self._moments = ("mean", "spread") if spread else ("mean",)
        self._ends = np.cumsum([0, *(len(bins.counts) for bins in self._bins)])
        rows = [np.flatnonzero(bins.codes >= 0) for bins in self._bins]
        parts = zip(self._bins, rows, self._ends, strict=False)
        cells = [bins.codes[kept] + start for bins, kept, start in parts]
        places = [np.concatenate([np.empty(0, int), *x], dtype=np.int32) for x in (cells, rows)]
        self._summer = csr_array((np.ones(len(places[0])), places), shape=(self._ends[-1], n))

    def measure(self, sets: Sets) -> dict[str, Array]:
        features = {}
        own = _own_bins(sets.judge.fitted(sets.params, sets.values)) if self._fitted else None
        for moment, values in zip(
            self._moments, (sets.scores.mean, sets.scores.square), strict=False
        ):
            features[f"variance of {moment}"] = (
                np.vecdot(values, values)[:, None] / self._n
                - values.mean(axis=1, keepdims=True) ** 2
            )
            sums = (self._summer @ values.T).T if self._bins else values
            # A shift that all groups share says nothing about their covariate.
            overall = values.mean(axis=1, keepdims=True)
            for i, bins in enumerate(self._bins):
                span = slice(self._ends[i], self._ends[i + 1])
                features[f"{moment} {i}"] = sums[:, span] - overall * bins.counts
            if own is not None:
                features[f"{moment} fitted"] = sums_by_bin(own, len(_FITTED_EDGES) + 1, values)
        return features

    def diagnoses(self, observed: Sets) -> list[Diagnosis]:
        keyed = [(str(i), bins, 1.0) for i, bins in enumerate(self._bins)]
        if self._fitted and (bins := self._fitted_bins(observed)):
            keyed.append(("fitted", bins, 0.7 if self._bins else 1.0))
        # Many covariates share a growing, but not a proportional, part of the level.
        share = 1 / np.sqrt(max(1.0, sum(weight for *_, weight in keyed)))
        return [
            _diagnosis(moment, f"{moment} {key}", bins, share * weight, self._n)
            for key, bins, weight in keyed
            for moment in self._moments
        ]

    def _fitted_bins(self, observed: Sets) -> _Bins | None:
        fitted = observed.judge.fitted(observed.params, observed.values)[:1]
        [codes], n_bins = _own_bins(fitted), len(_FITTED_EDGES) + 1
        counts = np.bincount(codes, minlength=n_bins)
        if np.count_nonzero(counts) < 2 or any(_same_order(codes, bins) for bins in self._bins):
            return None
        # Every set fills the bins alike, but for ties, so the nominal counts serve them all.
        shares = np.diff(_FITTED_EDGES, prepend=0, append=1)
        positions = np.quantile(fitted[0], shares.cumsum() - shares / 2)
        return _Bins(observed.judge.fitted_name, codes, self._n * shares, positions)


def _binned(covariate: Covariate) -> _Bins:
    x, codes, labels = covariate.numbers, covariate.codes, covariate.labels
    if codes is None:
        assert x is not None
        edges = np.unique(np.quantile(x, _EDGES, method="lower"))
        codes = np.searchsorted(edges[edges < x.max()], x)
    counts = np.bincount(codes)
    positions = None if x is None else np.bincount(codes, x) / counts
    if len(counts) > _MOST_GROUPS:
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_GROUPS])
        renumbered = np.full(len(counts), -1)
        renumbered[kept] = np.arange(_MOST_GROUPS)
        codes, counts, labels = renumbered[codes], counts[kept], tuple(labels[i] for i in kept)
        positions = None if positions is None else positions[kept]
    return _Bins(covariate.name, codes, counts, positions, labels, covariate.role)


def _own_bins(fitted: Array) -> Array:
    ordered = np.sort(np.nan_to_num(fitted), axis=1)
    edges = ordered[:, (_FITTED_EDGES * fitted.shape[1]).astype(int)]
    # The margin keeps rounding from splitting tied values by their position in the array.
    edges += 1e-11 * np.abs(edges).max(axis=1, keepdims=True)
    codes = np.zeros(fitted.shape, np.uint8)
    for edge in edges.T:
        codes += fitted > edge[:, None]
    return codes


def _same_order(codes: Array, bins: _Bins) -> bool:
    """Say whether the fitted values merely repeat a covariate."""
    inside = bins.codes >= 0
    if bins.positions is None:
        within = np.bincount(bins.codes[inside], codes[inside]) / bins.counts
        return len(bins.counts) < 5 and bool((within[bins.codes[inside]] == codes[inside]).all())
    order = np.lexsort((codes[inside][:2000], bins.codes[inside][:2000]))
    reverse = np.lexsort((codes[inside][:2000], -bins.codes[inside][:2000]))
    return any((np.diff(codes[inside][x].astype(int)) >= 0).all() for x in (order, reverse))


def _diagnosis(moment: str, feature: str, bins: _Bins, share: float, n: int) -> Diagnosis:
    # A change of spread by a fraction s changes z² by 2 s.
    unit = 1.0 if moment == "mean" else 0.5
    quantity = (
        "mean score, data minus model" if moment == "mean" else "relative spread, data minus model"
    )
    contrasts, view, basis = [], None, 1 / np.sqrt(bins.counts)
    if bins.labels:
        view = View(unit / bins.counts, bins.name, quantity, labels=bins.labels)
        weight = share * (1.0 if moment == "mean" else 0.6) * (1 if bins.positions is None else 0.6)
        contrasts.append(Contrast(basis, weight, view=view))
        if len(bins.counts) > 4:
            contrasts.append(Contrast(basis, 0.3 * weight, "max", view))
    if bins.positions is not None:
        rank = (bins.counts.cumsum() - bins.counts / 2) / bins.counts.sum()
        smoother = np.exp(-0.5 * np.square((rank[:, None] - rank[:: -(-len(rank) // 40)]) / 0.07))
        places = bins.positions[:: -(-len(rank) // 40)]
        smooth = View(unit * smoother / (bins.counts @ smoother), bins.name, quantity, places)
        polynomials = _polynomials(rank, bins.positions, bins.counts)
        decayed = polynomials * np.sqrt(_DECAY) ** np.arange(polynomials.shape[1])
        contrasts.append(Contrast(decayed, share, view=smooth))
        if polynomials.shape[1] > 3 and not bins.labels:
            contrasts.append(
                Contrast(polynomials, share * (0.4 if moment == "mean" else 0.1), view=smooth)
            )
        view, basis = view or smooth, basis if bins.labels else polynomials
    diagnosis = Diagnosis(
        moment,
        feature,
        tuple(contrasts),
        view,
        partial(_root_mean_square, basis, unit, n),
        bins.name,
        studentised_by=f"variance of {moment}",
        role=bins.role,
    )
    grouped = bins.role == "index" and len(bins.labels) > 4 and moment == "mean"
    return replace(diagnosis, absorbed_below=0.6) if grouped else diagnosis


def _polynomials(rank: Array, positions: Array, counts: Array) -> Array:
    """Return orthonormal polynomials without the constant, lowest degree first.

    Their variable lies between the covariate's ranks, which resist outliers, and its values, in
    which most departures are simple curves.
    """

    def standardised(x: Array) -> Array:
        centred = x - counts @ x / counts.sum()
        spread = np.sqrt(counts @ centred**2 / counts.sum())
        return centred / spread if spread > 0 else centred

    blend = standardised(rank) + np.clip(standardised(positions), -3.5, 3.5)
    blend = 2 * (blend - blend.min()) / np.ptp(blend) - 1
    root = np.sqrt(counts)[:, None]
    terms = np.polynomial.legendre.legvander(blend, min(_DEGREES, len(counts) - 1))
    return np.linalg.qr(terms * root)[0][:, 1:] / root


def _root_mean_square(basis: Array, unit: float, n: int, observed: Array, null: Array) -> float:
    """Estimate the typical shift of an observation, less what noise alone would give."""
    noise = np.square(project(null, basis)).sum(axis=1).mean()
    return unit * float(np.sqrt(max(0.0, np.square(project(observed, basis)).sum() - noise) / n))
