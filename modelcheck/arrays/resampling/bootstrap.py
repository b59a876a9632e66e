"""The bootstrap: standard error, bias and confidence interval of any statistic."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.arrays.resampling.inputs import (
    Samples,
    matched_columns,
    paired_rows,
    read_block_size,
    read_ci_prob,
    read_labels,
    read_samples,
    warn_all,
)
from modelcheck.results.bootstrap import BootstrapResult
from modelcheck.runtime.arguments import Array, count, one_of, require_finite
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import RandomSeed, resolve_seed
from modelcheck.runtime.tables import axis_labels
from modelcheck.stats.ranking.tail import ALTERNATIVES
from modelcheck.stats.resampling.bootstrap import BootstrapOptions, run_bootstrap
from modelcheck.stats.resampling.bootstrap_draws import Resampler
from modelcheck.stats.resampling.bootstrap_schemes import Scheme
from modelcheck.stats.resampling.bootstrap_weights import weighted_statistic
from modelcheck.stats.resampling.statistics import (
    SampleStatistic,
    error_of_mean,
    sample_statistic,
    takes,
    weight_option,
)
from modelcheck.stats.resampling.units import Units

METHODS = ("bca", "percentile", "basic", "studentized", "bayesian")
# Values in the distribution, 800 MB.
MOST_VALUES = 10**8


@keeping_warnings()
def bootstrap(
    data: Sequence[Any],
    statistic: str | float | Callable[..., Any],
    *,
    n_resamples: int = 9999,
    method: str = "bca",
    ci_prob: float | None = None,
    alternative: str = "two-sided",
    paired: bool | None = None,
    strata: Any = None,
    clusters: Any = None,
    block_size: int | str | None = None,
    resample_size: int | float | None = None,
    rate: float = 0.5,
    standard_error: Callable[..., Any] | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    axis: int = 0,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> BootstrapResult:
    """Estimate the uncertainty of a statistic by resampling the data with replacement.

    The standard error is the standard deviation of the resampled values, and the bias is their mean
    minus the estimate. BCa reads their quantiles at ``Φ(z0 + (z0 + z) / (1 - a (z0 + z)))``, where
    z0 measures median bias and a is the skew of the jackknife.

    Parameters
    ----------
    data
        A tuple of samples: lists, arrays, tables, Series or DataArrays. Named columns are matched
        by name, and paired rows by their labels.
    statistic
        A function with one argument for each sample, which returns a number or an array; a name
        such as ``"mean"``, ``"median"``, ``"std"``, ``"mean_difference"`` or ``"correlation"``; or
        a number between 0 and 1 for that quantile.
    n_resamples
        Number of resamples.
    method
        ``"bca"``, ``"percentile"``, ``"basic"``, ``"studentized"``, or ``"bayesian"``, which draws
        Dirichlet weights and passes them to a function as ``weights``.
    ci_prob
        Probability of the interval. None means ArviZ's setting, 0.89 unless changed.
    alternative
        ``"less"`` gives an upper bound only, and ``"greater"`` a lower bound only.
    paired
        Resample the same rows of every sample. None means only for ``"correlation"``.
    strata
        A label for each row; each stratum keeps its size. Independent samples take a tuple with an
        array for each sample, or one array for all of them in turn.
    clusters
        Labels in the same form; whole clusters are resampled.
    block_size
        For time series: resample circular runs of this many rows. ``"auto"`` chooses the length.
    resample_size, rate
        Draw m rows out of n: a count, or a fraction of each sample. Errors are taken to shrink as
        ``n ** -rate``, which rescales the standard error and the (basic) interval to size n.
    standard_error
        For ``"studentized"``: a function like ``statistic`` that returns its standard error.
        Without one, each resample is resampled 100 times, except for means of independent rows.
    vectorized
        Whether ``statistic`` takes ``axis`` and a batch of resamples; None reads its signature.
    batch
        Most resamples in one call of ``statistic``. Memory is bounded without it.
    axis
        The axis of each sample that runs over observations.
    random_seed, progressbar, executor
        The result depends on the seed alone. A function of your own runs on one thread, unless
        you pass a ``concurrent.futures.Executor`` or a Dask ``Client``.

    Returns
    -------
    BootstrapResult

    Notes
    -----
    The resampled units (rows, clusters or blocks) must be independent. Resampling few clusters,
    small strata or blocks understates the variance, so the standard error and the interval are then
    widened, and a note says by how much. An interval that is undefined for the data is replaced by
    another, with a warning that names it. No limit lies beyond the values that the statistic can
    take; to find those, it may also be called on a few hundred lopsided data sets.

    Examples
    --------
    >>> import modelcheck as mc
    >>> result = mc.bootstrap(([2, 4, 4, 5, 7, 9, 12, 13],), "mean", random_seed=1)
    >>> result.estimate, round(result.standard_error, 1)
    (7.0, 1.3)
    """
    given = read_samples(data, axis, least=2)
    if isinstance(method, str):
        method = method.lower().replace("studentised", "studentized")
    method = one_of("method", method, METHODS)
    measure = sample_statistic(statistic, len(data), vectorized, axis, batch)
    given, lengths = _matched(given, measure, paired)
    samples = given.values
    _refuse_mixtures(method, strata, clusters, block_size, resample_size, standard_error)
    fraction = _read_fraction(resample_size, rate, lengths)
    schemes = _read_schemes(given, lengths, strata, clusters, fraction)
    request = BootstrapOptions(
        method="basic" if fraction < 1 else method,
        ci_prob=read_ci_prob(ci_prob),
        alternative=one_of("alternative", alternative, ALTERNATIVES),
        n_resamples=count("n_resamples", n_resamples, least=2),
        seed=resolve_seed(random_seed),
        block_lengths=tuple(
            read_block_size(block_size, n) for n in lengths if block_size is not None
        ),
        fraction=schemes[0].size / schemes[0].units.count,
        rate=rate,
    )
    measure, estimate = _observe(measure, statistic, samples, lengths, request)
    resampler = Resampler(samples, schemes, measure)
    if method == "studentized":
        resampler = replace(resampler, error=_read_error(standard_error, resampler, request))
    run = partial(
        run_blocks,
        seed=request.seed,
        executor=executor,
        progressbar=progressbar,
        description="Resampling",
        threads=measure.key is not None and standard_error is None,
    )
    summary = run_bootstrap(resampler, estimate, request, run)
    doubts = [*given.doubts, *summary.doubts]
    warn_all(doubts)
    notes = doubts + summary.notes
    if fraction < 1:
        notes.append(
            f"Resamples hold {' and '.join(str(s.size) for s in schemes)} rows. The standard "
            f"error, bias and basic interval are rescaled to the full size at rate {rate:g}."
        )
    label = _labeller(data[0], measure)
    return BootstrapResult(
        name=measure.name,
        estimate=label(estimate),
        standard_error=label(summary.standard_error),
        bias=label(summary.bias),
        ci_low=label(summary.limits[:, 0]),
        ci_high=label(summary.limits[:, 1]),
        ci_prob=request.ci_prob,
        distribution=label(summary.distribution),
        method=summary.method,
        alternative=alternative,
        notes=tuple(notes),
        random_seed=request.seed,
    )


def _matched(
    samples: Samples, measure: SampleStatistic, paired: bool | None
) -> tuple[Samples, list[int]]:
    """Match the samples up, and count the rows of each that is resampled by itself."""
    if paired not in (True, False, None):
        raise ValueError(f"paired must be True, False or None, but is {paired!r}.")
    if measure.key == "correlation":
        if paired is not None and not paired:
            raise ValueError('paired=False would destroy a "correlation". Leave paired out.')
        paired = True
    samples = matched_columns(samples, alike=measure.key is not None, paired=bool(paired))
    if paired:
        samples = paired_rows(samples, least=2)
    return samples, [x.shape[-1] for x in samples.values[: len(samples.rows)]]


def _refuse_mixtures(
    method: str, strata: Any, clusters: Any, block_size: Any, resample_size: Any, error: Any
) -> None:
    labelled = strata is not None or clusters is not None
    if block_size is not None and (labelled or method == "bayesian"):
        raise ValueError(
            'block_size cannot be combined with strata, clusters or method="bayesian". '
            "Pass the blocks as clusters."
        )
    if resample_size is not None and (labelled or block_size is not None):
        raise ValueError(
            "resample_size cannot be combined with strata, clusters or block_size. Leave one out."
        )
    if resample_size is not None and method not in ("bca", "basic"):
        raise ValueError(f'method={method!r} is not valid with resample_size. Use "basic".')
    if error is not None and not (method == "studentized" and callable(error)):
        raise ValueError(
            f"standard_error={error!r:.60} with method={method!r} has no use. "
            'Pass a function, with method="studentized".'
        )


def _read_fraction(size: Any, rate: Any, lengths: list[int]) -> float:
    if not isinstance(rate, Real) or not 0 < float(rate) < np.inf:
        raise ValueError(f"rate={rate!r} is not a positive number. Most statistics have rate 0.5.")
    if size is None:
        return 1.0
    if isinstance(size, Real) and 0 < float(size) < 1:
        return float(size)
    if len(set(lengths)) > 1:
        raise ValueError(
            f"resample_size={size!r} cannot shrink samples of lengths {lengths} alike. "
            "Pass a fraction between 0 and 1."
        )
    return count("resample_size", size, most=lengths[0]) / lengths[0]


def _read_schemes(
    samples: Samples, lengths: list[int], strata: Any, clusters: Any, fraction: float
) -> list[Scheme]:
    cluster_codes = read_labels("clusters", clusters, samples, lengths)
    stratum_codes = read_labels("strata", strata, samples, lengths)
    if cluster_codes is not None:
        Units(sum(lengths), cluster_codes).shared(
            np.repeat(np.arange(len(lengths)), lengths),
            "samples (rows count on through the samples)",
            "Give different clusters different labels. If the samples do share clusters, pass "
            "the values and a group indicator, with paired=True.",
        )
    schemes, start = [], 0
    for n in lengths:
        own = [
            None if codes is None else pd.factorize(codes[start : start + n])[0]
            for codes in (cluster_codes, stratum_codes)
        ]
        units = Units(n, *own)
        counts = np.bincount(units.strata)
        if counts.min() < 2:
            row = start + units.first_rows[np.argmax(counts[units.strata] < 2)]
            name, remedy = ("strata", "Merge it with a similar stratum.")
            if not units.stratified:
                name, remedy = ("clusters", "Pass at least two clusters.")
            raise ValueError(
                f"{name} leaves row {row} with no other {'cluster' if units.clustered else 'row'} "
                f"to be resampled with, so its variance cannot be estimated. {remedy}"
            )
        schemes.append(Scheme(units, max(1, round(fraction * units.count))))
        start += n
    return schemes


def _observe(
    measure: SampleStatistic,
    given: Any,
    samples: list[Array],
    lengths: list[int],
    request: BootstrapOptions,
) -> tuple[SampleStatistic, Array]:
    bayesian, options = request.method == "bayesian", {}
    if bayesian and measure.key is None:
        if not takes(given, "weights"):
            raise TypeError(
                f'statistic ({measure.name}) has no weights argument, which method="bayesian" '
                'needs. Use a name such as "mean", or a function like numpy.average.'
            )
        options = weight_option([np.full(n, 1 / n) for n in lengths])
    measure, estimate = measure.observe(samples, **options)
    require_finite(
        f"The statistic ({measure.name}) of the observed data",
        estimate,
        "Check for samples that are constant or too short, or use another statistic.",
    )
    if not 0 < estimate.size * request.n_resamples <= MOST_VALUES:
        raise ValueError(
            f"statistic returned {estimate.size:,} values, and n_resamples={request.n_resamples:,}."
            f" Keep their product from 1 to {MOST_VALUES:,}."
        )
    if bayesian and measure.key is not None:
        measure = replace(measure, function=weighted_statistic(measure.key))
    return measure, estimate


def _read_error(
    given: Any, resampler: Resampler, request: BootstrapOptions
) -> SampleStatistic | None:
    measure, schemes = resampler.statistic, resampler.schemes
    if given is not None:
        error = sample_statistic(given, len(resampler.samples), None, measure.axis, measure.batch)
        error, value = error.observe(resampler.samples)
        if error.shape != measure.shape or np.any(value < 0):
            raise ValueError(
                f"standard_error returned {value!r:.60}. Return a positive number for each value "
                f"of the statistic, of shape {measure.shape}."
            )
        return error
    if resampler.linear and all(s.plain for s in schemes) and not request.block_lengths:
        return replace(measure, function=partial(_error_of_means, len(schemes) == 1))
    return None


def _error_of_means(paired: bool, x: Array, y: Array | None = None) -> Array:
    if y is None or paired:
        return error_of_mean(x if y is None else x - y)
    return np.hypot(error_of_mean(x), error_of_mean(y))


def _labeller(sample: Any, measure: SampleStatistic) -> Callable[[Array], Any]:
    """Return a function that restores the statistic's shape, with the labels of the columns."""
    shape = measure.shape
    coords: Any = None
    dims = ["component"] if len(shape) == 1 else [f"component_{i}" for i in range(len(shape))]
    # Only a named statistic is known to give one value for each column, in order.
    if shape and measure.key is not None:
        if isinstance(sample, xr.DataArray):
            kept = sample.isel({sample.dims[measure.axis]: 0}, drop=True)
            dims, coords = [str(dim) for dim in kept.dims], kept.coords
        elif (names := axis_labels(sample, (measure.axis + 1) % 2)) is not None:
            coords = {"component": [str(name) for name in names]}

    def label(values: Array) -> Any:
        extra = ["resample"] * (values.ndim - 1)
        values = values.reshape(shape + values.shape[1:])
        if values.ndim == 0:
            return float(values)
        return xr.DataArray(values, dims=dims + extra, coords=coords)

    return label
