"""What a trend may run along: the covariates, and what each set makes for itself.

Each set's own fitted values and lags serve. The posterior's would not do: they are computed from
the observed response, and so set it apart from the replicates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from modelcheck.diagnoses.base import Context, Measured, Skipped
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.outcome import Support
from modelcheck.references.base import Sets
from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins, bin_codes, bin_shares

# Each set's own values are sorted anew, so they get fewer bins than a covariate.
OWN_BINS = 16
_MOST_LAGS = 4


@dataclass(frozen=True, eq=False)
class Axis:
    """Bins of some sizes, with positions or labels or both.

    They are those of a ``covariate``, with ``codes``, or else are cut from each set's ``own``
    values. ``lag`` says which earlier value of a series those are, if any.
    """

    name: str
    counts: Array
    positions: Array | None
    labels: tuple[str, ...] = ()
    covariate: Covariate | None = None
    codes: Array | None = None
    own: Callable[[Sets], Array] | None = None
    lag: int = 0

    @classmethod
    def of(cls, covariate: Covariate, bins: Bins) -> "Axis":
        return cls(covariate.name, bins.counts, bins.positions, bins.labels, covariate, bins.codes)

    def codes_in(self, sets: Sets) -> Array:
        """Return each row's bin, (sets, n), with one set if all share them."""
        if (own := self.own) is None:
            return np.asarray(self.codes)[None]
        return sets.once(f"bins of {self.name}", lambda sets: bin_codes(own(sets), OWN_BINS))

    def positions_in(self, measured: Measured) -> Array:
        """Return where the bins lie for the data themselves."""
        if self.own is None:
            return np.asarray(self.positions)
        return _middles(self.own(measured.run.samples[0].observed)[0])


def own_axes(context: Context) -> list[Axis | Skipped]:
    """Return the lags of a series, and the fitted values unless they repeat something else."""
    if context.support is Support.NOMINAL:
        return []
    lags = list(_lags(context)) if context.design.unasked else []
    return [*lags, *(() if len(lags) == 1 else _fitted(context))]


def _own_axis(name: str, own: Callable[[Sets], Array], context: Context, lag: int = 0) -> Axis:
    # Every set fills the bins alike, but for ties, so the nominal counts serve them all.
    counts = context.n * bin_shares(OWN_BINS)
    return Axis(name, counts, _middles(own(context.pilot)[0]), own=own, lag=lag)


def _lags(context: Context) -> Iterator[Axis | Skipped]:
    outcome = context.subject.outcome
    if outcome.time_axis is None or context.reference.multiplied:
        return
    first = int(outcome.along(outcome.time_axis, np.arange(outcome.shape[outcome.time_axis])).min())
    for lag in range(1, 1 + min(max(first, 1), _MOST_LAGS)):
        axis = _own_axis(f"{outcome.name} at lag {lag}", partial(_lagged, lag), context, lag)
        if np.ptp(np.asarray(axis.positions)):
            yield axis
    if first > _MOST_LAGS:
        yield Skipped("they are examined through the fitted mean", by=f"lags beyond {_MOST_LAGS}")


def _lagged(lag: int, sets: Sets) -> Array:
    axis = 1 + (sets.outcome.time_axis or 0)
    return sets.outcome.pick(
        sets.values.take(np.maximum(np.arange(sets.values.shape[axis]) - lag, 0), axis)
    )


def _fitted(context: Context) -> Iterator[Axis | Skipped]:
    design, name, restriction = (
        context.design,
        context.pilot.judge.fitted_name,
        context.subject.restriction,
    )
    if restriction and not restriction.fitted:
        yield Skipped(restriction.why, by="fitted values")
    elif name is None:
        yield Skipped("the likelihood gives none", by="fitted values")
    elif design.leaked or not design.unasked:
        why = (
            "they are computed from the response" if design.leaked else "covariates are turned off"
        )
        yield Skipped(why, by="fitted values")
    else:
        [codes] = bin_codes(context.pilot.fitted[:1], OWN_BINS)
        if np.ptp(codes) and not any(_same_order(codes, c.bins) for c in design.covariates):
            yield _own_axis(name, lambda sets: sets.fitted, context)


def _middles(values: Array) -> Array:
    shares = bin_shares(OWN_BINS)
    return np.quantile(values, shares.cumsum() - shares / 2)


def _same_order(codes: Array, bins: Bins) -> bool:
    """Say whether the fitted values merely repeat a covariate."""
    if bins.positions is None:
        within = np.bincount(bins.codes, codes) / bins.counts
        return len(bins.counts) < 5 and bool((within[bins.codes] == codes).all())
    codes, others = codes[:2000].astype(int), bins.codes[:2000]
    return any((np.diff(codes[np.lexsort((codes, x))]) >= 0).all() for x in (others, -others))
