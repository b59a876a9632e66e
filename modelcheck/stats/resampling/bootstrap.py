"""The bootstrap on clean arrays: distribution, standard error, bias and interval."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from modelcheck.runtime.arguments import Array
from modelcheck.runtime.streams import BootstrapStream, stream
from modelcheck.stats.resampling import bootstrap_intervals as intervals
from modelcheck.stats.resampling.bootstrap_draws import INNER_RESAMPLES, Resampler
from modelcheck.stats.resampling.bootstrap_influence import (
    Influence,
    acceleration,
    series_influence,
    unit_influence,
    widening,
)
from modelcheck.stats.resampling.bootstrap_range import attainable
from modelcheck.stats.resampling.statistics import blocks, require_defined

# With fewer degrees of freedom than this, even widened intervals cover too seldom.
LITTLE_FREEDOM = 6.5
# Resamples of few units have no tails beyond this normal score, so wider intervals are stretched,
# as far as the statistic can go.
FARTHEST_SCORE = 2.3
SIDES = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class BootstrapOptions:
    """The interval wanted, and how resamples are to be drawn for it."""

    method: str
    ci_prob: float
    alternative: str
    n_resamples: int
    seed: int
    # A block length for each scheme, None where it is to be chosen; empty without blocks.
    block_lengths: tuple[int | None, ...] = ()
    # m / n, and the power of n at which the statistic converges.
    fraction: float = 1.0
    rate: float = 0.5


@dataclass(frozen=True)
class Summary:
    """Arrays with a row for each component of the statistic."""

    distribution: Array
    standard_error: Array
    bias: Array
    limits: Array
    method: str
    notes: list[str]
    doubts: list[str]


def run_bootstrap(
    resampler: Resampler,
    estimate: Array,
    request: BootstrapOptions,
    run: Callable[..., list[Array]],
) -> Summary:
    """Resample through ``run(work, block sizes)``, and summarise."""
    method, scale = request.method, request.fraction**request.rate
    structured = bool(request.block_lengths) or not all(s.plain for s in resampler.schemes)
    widen = structured and method != "bayesian"
    influences: list[Influence] = []
    notes: list[str] = []
    if widen or method == "bca":
        resampler, influences, notes = _influences(resampler, estimate, request)
    values, errors = _draw(resampler, request, run)
    require_defined(values, "the resamples")

    factor = serial = np.ones(len(estimate))
    level = (1 + request.ci_prob) / 2 if request.alternative == "two-sided" else request.ci_prob
    reach, doubts = factor * ndtri(level), []
    if widen:
        factor, serial, freedom = widening(influences, resampler)
        if method != "studentized":
            reach = np.sqrt(factor) * stdtrit(freedom, level)
        notes.append(
            f"The variance of the resamples is scaled by {factor.max():.3g}, with "
            f"{freedom.min():.0f} degree(s) of freedom, for what this design hides from them."
        )
        if freedom.min() < LITTLE_FREEDOM:
            doubts.append(
                "The spread is estimated from very few independent units, so the interval may "
                "cover less often than stated."
            )
    if method == "studentized":
        own_error = _own_error(resampler, request.seed) * np.sqrt(serial)
        require_defined(np.hstack([own_error[:, None], errors]), "standard_error")
    skew = acceleration(influences) if method == "bca" else np.zeros(len(estimate))

    spread, found, plain = values.std(axis=1, ddof=1), [], []
    farthest = max(FARTHEST_SCORE, ndtri(level))
    for i, (centre, ordered) in enumerate(zip(estimate, np.sort(values), strict=True)):
        z = SIDES * min(reach[i], farthest)
        if ordered[-1] - ordered[0] <= intervals.rounding(centre, 0.0):
            spread[i] = 0.0
            reason = "every resample gives the same value, so the data show no uncertainty"
            interval = intervals.Interval(np.array([centre, centre]), "point", reason)
        elif method == "bca":
            interval = intervals.bca(centre, ordered, z, skew[i])
        elif method == "basic":
            interval = intervals.basic(centre, ordered, z, scale)
        elif method == "studentized":
            interval = intervals.studentized(centre, own_error[i], values[i], errors[i], z)
        else:
            interval = replace(intervals.percentile(ordered, z), method=method)
        stretch = reach[i] / farthest if reach[i] > farthest else 1.0
        found.append(_stretched(interval, centre, stretch))
        plain.append(_stretched(intervals.percentile(ordered, z), centre, stretch * scale))
    found, cuts = _kept_in_range(resampler, estimate, values, found, plain, request)

    limits = np.array([interval.limits for interval in found])
    if request.alternative != "two-sided":
        open_side = int(request.alternative == "greater")
        limits[:, open_side] = SIDES[open_side] * np.inf
    return Summary(
        distribution=values,
        standard_error=spread * np.sqrt(factor) * scale,
        bias=(values.mean(axis=1) - estimate) * request.fraction,
        limits=limits,
        method=", ".join(dict.fromkeys(interval.method for interval in found)),
        notes=notes + cuts + _resolution(found, limits, request.n_resamples),
        doubts=doubts + _fallbacks(found, method),
    )


def _stretched(interval: intervals.Interval, centre: float, factor: float) -> intervals.Interval:
    if factor == 1:
        return interval
    return replace(interval, limits=centre + (interval.limits - centre) * factor)


def _kept_in_range(
    resampler: Resampler,
    estimate: Array,
    values: Array,
    found: list[intervals.Interval],
    plain: list[intervals.Interval],
    request: BootstrapOptions,
) -> tuple[list[intervals.Interval], list[str]]:
    """Keep limits that lie beyond every resample to values that the statistic can take."""
    seen = np.column_stack([values.min(axis=1), values.max(axis=1), estimate])
    known = np.column_stack([seen.min(axis=1), seen.max(axis=1)])
    wanted = np.array([interval.limits for interval in found])
    if np.array_equal(wanted, wanted.clip(known[:, :1], known[:, 1:])):
        return found, []
    rng = stream(request.seed, BootstrapStream.RANGE)
    ends = attainable(resampler, estimate, known, wanted, rng)
    kept = [intervals.within(*parts) for parts in zip(found, ends, plain, strict=True)]
    shown = {"less": slice(1, 2), "greater": slice(1)}.get(request.alternative, slice(2))
    cut = any(
        new.method == old.method and not np.array_equal(new.limits[shown], old.limits[shown])
        for old, new in zip(found, kept, strict=True)
    )
    return kept, [
        "A limit was cut to the farthest value that the statistic was seen to take."
    ] * cut


def _influences(
    resampler: Resampler, estimate: Array, request: BootstrapOptions
) -> tuple[Resampler, list[Influence], list[str]]:
    if not request.block_lengths:
        rng, every = stream(request.seed, BootstrapStream.JACKKNIFE), range(len(resampler.schemes))
        found = [unit_influence(resampler, i, estimate, rng) for i in every]
        skipped = request.method == "bca" and not all(part.values.size for part in found)
        return (
            resampler,
            found,
            ["With so many strata, BCa's acceleration is taken as 0."] * skipped,
        )
    fitted = [
        series_influence(resampler, i, estimate, length)
        for i, length in enumerate(request.block_lengths)
    ]
    lengths = " and ".join(str(scheme.length) for _, scheme in fitted)
    return (
        replace(resampler, schemes=[scheme for _, scheme in fitted]),
        [influence for influence, _ in fitted],
        [f"Circular blocks of {lengths} rows were resampled."],
    )


def _draw(
    resampler: Resampler, request: BootstrapOptions, run: Callable[..., list[Array]]
) -> tuple[Array, Array]:
    studentized = request.method == "studentized"
    work = {"studentized": resampler.draw_studentized, "bayesian": resampler.draw_weighted}.get(
        request.method, resampler.draw
    )
    width = resampler.width * (INNER_RESAMPLES if studentized and not resampler.error else 1)
    drawn = np.hstack(run(work, blocks(request.n_resamples, width, resampler.statistic)))
    n_values = len(drawn) // 2 if studentized else len(drawn)
    return drawn[:n_values], drawn[n_values:]


def _own_error(resampler: Resampler, seed: int) -> Array:
    identity = [scheme.identity for scheme in resampler.schemes]
    return resampler.errors(
        identity, stream(seed, BootstrapStream.STANDARD_ERROR), 50 * INNER_RESAMPLES
    )[:, 0]


def _fallbacks(found: list[intervals.Interval], asked: str) -> list[str]:
    components: dict[tuple[str, str], list[int]] = {}
    for i, interval in enumerate(found):
        if interval.reason:
            components.setdefault((interval.method, interval.reason), []).append(i)
    return [
        f"A {method} interval is given instead of {asked}"
        f"{f' for components {which}' if len(found) > 1 else ''}: {reason}."
        for (method, reason), which in components.items()
    ]


def _resolution(found: list[intervals.Interval], limits: Array, n_resamples: int) -> list[str]:
    for interval, finite in zip(found, np.isfinite(limits), strict=True):
        if interval.tails is not None and interval.tails[finite].min() * n_resamples < 5:
            return ["A limit rests on the five most extreme resamples or fewer: raise n_resamples."]
    return []
