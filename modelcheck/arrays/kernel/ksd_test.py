"""The kernel Stein goodness-of-fit test."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from modelcheck.arrays.kernel.dependence import arranged_note, listed, read_dependent
from modelcheck.arrays.kernel.inputs import Sample, choose_method, count_landmarks, read_bandwidth
from modelcheck.arrays.kernel.results import (
    BAND_SETS,
    Embedding,
    build_witness,
    common_unit,
    rank_bandwidths,
)
from modelcheck.arrays.kernel.targets import read_target
from modelcheck.results.kernel import KernelResult
from modelcheck.runtime.arguments import Array, count
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import KernelStream, RandomSeed, resolve_seed
from modelcheck.stats.kernels.bandwidths import Ladder, choose_bandwidths
from modelcheck.stats.kernels.features import group_sums
from modelcheck.stats.kernels.quadratic_forms import Resampled, Work
from modelcheck.stats.kernels.radial import Kernel, resolve_kernel
from modelcheck.stats.kernels.scaling import Frame, fit_frame, working_precision
from modelcheck.stats.resampling.thinning import Order, order_of
from modelcheck.stats.stein.dependence import LEAST_EFFECTIVE, Plan, plan_resampling
from modelcheck.stats.stein.discrepancy import (
    COLUMN_BANDWIDTH,
    approximate_ksd,
    bin_rows,
    columnwise_ksd,
    counted_ksd,
    exact_ksd,
)
from modelcheck.stats.stein.operators import SteinRows
from modelcheck.stats.stein.support import undeclared_edges
from modelcheck.stats.stein.target import Target, enumerate_states, informative_share, stein_rows

# The operator differentiates the kernel, so wide bandwidths tell more here than for the MMD; and
# the heavy tail of the default kernel keeps narrow ones useful in many dimensions.
LADDER = Ladder(quantile=0.05, start=1 / 20, stop=3.0)


@keeping_warnings()
def ksd_test(
    x: Any,
    target: Any,
    *,
    support: tuple[Any, Any] | None = None,
    dependent: bool | str = "auto",
    kernel: Any = "imq",
    bandwidth: Any = None,
    n_resamples: int = 999,
    method: str = "auto",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> KernelResult:
    """Test whether draws follow a target, from its unnormalised log-density alone.

    The target's Stein operator T turns a kernel k into ``h(x, x') = T T' k(x, x')``, whose mean in
    either argument is zero under the target. The statistic is the mean of h over pairs of draws.
    Its null distribution comes from a wild bootstrap, or by simulation for one integer column.

    The target must not have been fitted to ``x``: use `ksd_check` for that. Like every test of the
    score, this one cannot see wrong weights of modes that lie far apart.

    Parameters
    ----------
    x
        Draws in rows, in the order in which they were made, or a DataArray with ``chain`` and
        ``draw``. For a model: an InferenceData, a Dataset, or a mapping from names to arrays.
    target
        A score function, which maps an (n, d) array to the gradient of the log-density at each
        row; a PyMC distribution such as ``pm.Gamma.dist(2, 1)``; or a model, for its posterior.
    support
        ``(lower, upper)`` for a score function: numbers, None, or one of them for each column.
    dependent
        Whether the draws are autocorrelated. ``"auto"`` takes chains to be, and tests plain rows;
        rows that were only sorted or grouped count as independent.
    kernel
        ``"imq"``, ``"gaussian"`` or a `modelcheck.stats.kernels.Kernel` with derivatives.
    bandwidth
        None combines six unit-free bandwidths, and kernels on single columns.
        Otherwise a number in the data's units, a list of
        numbers to combine, ``"median"`` or ``"cv"``.
    n_resamples
        The size of the null sample.
    method
        ``"exact"`` uses all pairs of draws, in bounded memory. ``"approximate"`` takes linear time.
        ``"auto"`` is exact up to 5,000 draws after thinning.
    random_seed, progressbar, executor
        The seed, whether to show progress, and where blocks of work run.

    Returns
    -------
    KernelResult
        Its ``witness`` is positive where the draws are denser than the target.

    Raises
    ------
    ValueError
        If the target has point masses or jumps, if a score function needs a ``support``, or if
        fewer than 30 effective draws remain.

    References
    ----------
    Chwialkowski, Strathmann and Gretton (2016), "A Kernel Test of Goodness of Fit".

    Examples
    --------
    >>> import numpy as np, modelcheck as mc
    >>> x = np.random.default_rng(0).normal(0, 2, 200)
    >>> mc.ksd_test(x, lambda x: -x, random_seed=1).pvalue
    0.001
    """
    declared = read_dependent(dependent)
    setup = _Setup(
        resolve_kernel(kernel),
        bandwidth if isinstance(bandwidth, str) else None,
        read_bandwidth(bandwidth),
        count("n_resamples", n_resamples),
        Work(resolve_seed(random_seed), executor, progressbar),
    )
    sample, target, notes = read_target(x, target, support, method, setup.n_resamples)
    frame = setup.frame(sample.rows)
    rows = stein_rows(target, sample.rows, frame, setup.kernel)
    share = informative_share(rows)
    plain = declared is False or (declared is None and sample.n_chains is None)
    order = order_of(sample.rows) if plain else Order.SERIAL
    arranged = order in (Order.SORTED, Order.GROUPED)
    if arranged:
        # The approximate method gives one multiplier to a run of rows, so runs must be random.
        plan = Plan(setup.work.rng(KernelStream.SPLIT).permutation(len(sample.rows)))
        notes += arranged_note("x", order) if declared is None else ()
    else:
        plan = plan_resampling(rows, sample.n_chains, declared, share)
    edges = []
    if target.logp is None and support is None:
        apart = sample.rows[plan.keep[:: plan.gap // 2 + 1]]
        edges = undeclared_edges(target, apart, frame.scale, sample.labels())
    states = None if plan.gap or method == "approximate" else enumerate_states(target, sample.rows)
    others: dict[str, tuple[Resampled, float]] = {}
    if states is None:
        if share < 0.5 and share * len(sample.rows) < LEAST_EFFECTIVE:
            raise ValueError(
                f"x is almost constant: about {share * len(sample.rows):.0f} values differ from "
                f"their column's commonest, and the wild bootstrap needs {LEAST_EFFECTIVE}. Use "
                "more draws, or mmd_test against draws from the target."
            )
        rows = rows.take(plan.keep) if arranged or len(plan.keep) < len(sample.rows) else rows
        method = choose_method(method, len(plan.keep), setup.n_resamples)
        run = _all_pairs if method == "exact" else _binned
        resampled, others, embedding = run(rows, plan, setup, frame)
    else:
        method = "exact"
        resampled, embedding, frame = _simulated(target, sample, *states, setup)

    best, fields = rank_bandwidths(resampled, embedding.bandwidths, frame, "KSD", -2, others)
    witness = build_witness(
        embedding,
        best,
        sample,
        frame(sample.rows),
        frame,
        setup.work,
        n_data=len(sample.rows),
        factor=float(common_unit(frame) ** -2),
        bounds=target.bounds,
    )
    if plan.gap:
        notes += (
            f"The draws count as dependent: autocorrelation time {listed(plan.times)}, thinned by "
            f"{listed(plan.strides)}, about {plan.efficiency * len(plan.keep):.0f} effective "
            "draws.",
        )
    if edges and fields["pvalue"] <= 0.1:
        notes += (
            f"The data stop abruptly where the score goes on: there are none {edges[0]}. If the "
            "target ends there too, this p-value is wrong: pass support=(lower, upper). If it does "
            "not, pass support=(-np.inf, np.inf).",
        )
        warnings.warn(notes[-1], UserWarning, stacklevel=3)
    return KernelResult(
        **fields,
        witness=witness,
        kernel=setup.kernel.name,
        method=method,
        kind="wild bootstrap" if states is None else "simulated",
        calibration="approximate" if states is None else "exact",
        notes=notes,
        random_seed=setup.work.seed,
    )


type _ByColumn = dict[str, tuple[Resampled, float]]


@dataclass(frozen=True)
class _Setup:
    kernel: Kernel
    rule: str | None
    fixed: Array | None
    n_resamples: int
    work: Work

    def frame(self, rows: Array) -> Frame:
        return fit_frame(rows, self.work.rng(KernelStream.FRAME), by_column=self.fixed is None)

    def bandwidths(self, points: Array, frame: Frame, integer: bool) -> Array:
        if self.fixed is not None:
            return self.fixed / frame.scale[0]
        # A narrower kernel would take the rounding of continuous data for misfit.
        ladder = LADDER if integer else replace(LADDER, spacings=3.0)
        return choose_bandwidths(points, self.rule, self.work.rng(KernelStream.BANDWIDTHS), ladder)

    def by_column(self, rows: SteinRows, plan: Plan, groups: Array, dtype: type) -> _ByColumn:
        if self.rule or self.fixed is not None or rows.points.shape[1] == 1:
            return {}
        found = columnwise_ksd(rows, plan, groups, self.n_resamples, dtype, self.work)
        return {"columns": (found, COLUMN_BANDWIDTH)}

    def band_weights(self, observed: Array, draw: Callable[..., Array], total: float) -> Array:
        weights = draw(self.work.rng(KernelStream.BAND), BAND_SETS)
        weights[0] = observed
        return weights / total


def _all_pairs(
    rows: SteinRows, plan: Plan, setup: _Setup, frame: Frame
) -> tuple[Resampled, _ByColumn, Embedding]:
    n, bandwidths = len(rows.points), setup.bandwidths(rows.points, frame, rows.step is not None)
    dtype = working_precision(rows.points, bandwidths)
    if np.abs(rows.drift).max() > 1e6 or bandwidths.min() < 1e-4:
        dtype = np.float64
    resampled = exact_ksd(rows, plan, bandwidths, setup.n_resamples, dtype, setup.work)
    weights = setup.band_weights(np.ones(n), partial(plan.multipliers, n=n, dtype=float), n)
    embedding = Embedding(rows, weights, bandwidths, dtype, lone_weight=1 / (n * plan.efficiency))
    return resampled, setup.by_column(rows, plan, np.arange(n), dtype), embedding


def _binned(
    rows: SteinRows, plan: Plan, setup: _Setup, frame: Frame
) -> tuple[Resampled, _ByColumn, Embedding]:
    (n, d), bandwidths = (
        rows.points.shape,
        setup.bandwidths(rows.points, frame, rows.step is not None),
    )
    # Features at a row's own place would not have mean zero, so the landmarks leave the sample.
    chosen = setup.work.rng(KernelStream.LANDMARKS).choice(
        n, min(count_landmarks(d), n // 4), replace=False
    )
    landmarks = np.unique(rows.points[chosen], axis=0)
    rows, n = rows.take(np.delete(np.arange(n), chosen)), n - len(chosen)
    groups = bin_rows(n, len(bandwidths) * landmarks.size)
    n_bins = int(groups[-1]) + 1
    plan = plan.binned(n // n_bins)
    resampled = approximate_ksd(
        rows, plan, groups, landmarks, bandwidths, setup.n_resamples, setup.work
    )
    sums = group_sums(rows, groups, landmarks, bandwidths, float, setup.work)
    weights = setup.band_weights(
        np.ones(n_bins), partial(plan.multipliers, n=n_bins, dtype=float), n
    )
    lone = 1 / (n * plan.efficiency)
    embedding = Embedding(rows, weights, bandwidths, float, groups, landmarks, sums, lone)
    return resampled, setup.by_column(rows, plan, groups, float), embedding


def _simulated(
    target: Target, sample: Sample, states: Array, chances: Array, setup: _Setup
) -> tuple[Resampled, Embedding, Frame]:
    # Scale and bandwidths come from the target, so they favour none of the data sets.
    typical = states[np.searchsorted(chances.cumsum(), (np.arange(500) + 0.5) / 500)]
    frame = replace(setup.frame(typical), scale=np.ones(1))
    bandwidths = setup.bandwidths(frame(typical), frame, True)
    rows, n = stein_rows(target, states, frame, setup.kernel), len(sample.rows)
    counts = np.bincount(np.searchsorted(states[:, 0], sample.rows[:, 0]), minlength=len(states))

    def draw(rng: np.random.Generator, size: int) -> Array:
        return rng.multinomial(n, chances, size).astype(float)

    resampled = counted_ksd(rows, counts, draw, bandwidths, setup.n_resamples, setup.work)
    return resampled, Embedding(rows, setup.band_weights(counts, draw, n), bandwidths, float), frame
