"""Permutation tests for independent samples, pairs and association."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.arrays.resampling.inputs import (
    Samples,
    matched_columns,
    paired_rows,
    read_block_size,
    read_labels,
    read_samples,
    warn_all,
)
from modelcheck.results.pvalue import PValueResult
from modelcheck.runtime.arguments import MAX_RESAMPLES, Array, count, one_of
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import RandomSeed, resolve_seed
from modelcheck.stats.ranking.tail import ALTERNATIVES, tail_probability
from modelcheck.stats.resampling.shufflings import (
    SHUFFLINGS,
    Association,
    Shuffling,
    rounding_error,
    serial_blocks,
)
from modelcheck.stats.resampling.statistics import SampleStatistic, blocks, sample_statistic
from modelcheck.stats.resampling.units import Units


@keeping_warnings()
def permutation_test(
    data: Sequence[Any],
    statistic: str | float | Callable[..., Any],
    *,
    permutation_type: str | None = None,
    strata: Any = None,
    clusters: Any = None,
    block_size: int | str | None = None,
    n_resamples: int | float = 9999,
    alternative: str = "two-sided",
    vectorized: bool | None = None,
    batch: int | None = None,
    axis: int = 0,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> PValueResult:
    """Rank a statistic among its values on rearranged data.

    With B random arrangements the upper tail is ``(1 + #{T* >= T}) / (1 + B)``. Where there are no
    more arrangements than ``n_resamples``, all are listed and nothing is added.

    Parameters
    ----------
    data
        A tuple of samples: lists, arrays, tables, Series or DataArrays. Named columns are matched
        by name, and paired rows by their labels.
    statistic
        ``"mean_difference"`` (first minus second), ``"median_difference"``, ``"welch_t"``,
        ``"correlation"``, a one-sample name such as ``"mean"``, or a function with one argument for
        each sample that returns one number.
    permutation_type
        ``"independent"``: observations change sample. ``"samples"``: the values of each pair change
        places, or one sample's values change sign. ``"pairings"``: the samples are matched up
        afresh. None means ``"pairings"`` for ``"correlation"``, and otherwise ``"independent"``.
    strata
        A label for each row; rows move only within their stratum. Independent samples take a tuple
        with an array for each sample, or one array for all of them in turn.
    clusters
        Labels in the same form; the rows of a cluster move together.
    block_size
        For time series: runs of this many rows move together. ``"auto"`` chooses the length.
    n_resamples
        Number of random arrangements. ``numpy.inf`` lists all, up to ten million.
    alternative
        ``"greater"``, ``"less"``, or ``"two-sided"``, which doubles the smaller tail.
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
    PValueResult

    Notes
    -----
    The test is exact if every allowed arrangement is equally likely under the null hypothesis. For
    independent samples that means equal distributions, not merely equal means: use ``"welch_t"``
    where spreads may differ. Blocks are only nearly exchangeable, so their null distribution is
    widened for the dependence that cutting loses, and that test is approximate.

    Examples
    --------
    >>> import modelcheck as mc
    >>> mc.permutation_test(([7, 8, 9], [1, 2, 3]), "mean_difference", alternative="greater").pvalue
    0.05
    """
    given = read_samples(data, axis, least=1)
    one_of("alternative", alternative, ALTERNATIVES)
    most = np.inf if n_resamples == np.inf else count("n_resamples", n_resamples)
    seed = resolve_seed(random_seed)
    measure = sample_statistic(statistic, len(data), vectorized, axis, batch)
    kind = _read_type(permutation_type, measure, len(data))
    given = matched_columns(given, alike=kind != "pairings", paired=kind != "independent")
    if kind != "independent":
        given = paired_rows(given, least=1)
    warn_all(given.doubts)
    samples = given.values
    units, widening, notes = _read_units(kind, given, strata, clusters, block_size)
    measure, observed = _observe(measure, samples)
    shuffling = SHUFFLINGS[kind](samples, units, measure)
    total = shuffling.arrangements.count
    notes += _review(shuffling, most, alternative)

    enumerated = total <= most
    sizes = blocks(int(min(total, most)), shuffling.width, measure)
    tasks: list[Any] = sizes
    if enumerated:
        tasks = [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    work: Callable[..., Array] = shuffling.listed if enumerated else shuffling.random
    parts = run_blocks(
        work,
        tasks,
        seed=seed,
        executor=executor,
        progressbar=progressbar,
        description="Permuting",
        threads=measure.key is not None,
    )
    null = np.concatenate(parts)
    if widening > 1 and np.isfinite(null).all():
        null = null.mean() + np.sqrt(widening) * (null - null.mean())
    tolerance = rounding_error(samples, observed, null)
    tail = tail_probability(observed, null, alternative, enumerated=enumerated, tolerance=tolerance)
    return PValueResult(
        name=measure.name,
        pvalue=tail.pvalue,
        statistic=observed,
        null_distribution=xr.DataArray(null, dims="replicate"),
        mcse=tail.mcse,
        kind="permutation",
        calibration="exact" if block_size is None else "approximate",
        alternative=alternative,
        notes=(*given.doubts, *notes),
        random_seed=seed,
    )


def _read_type(given: str | None, measure: SampleStatistic, n_samples: int) -> str:
    association = measure.key == "correlation"
    default = "pairings" if association else "independent"
    kind = default if given is None else one_of("permutation_type", given, SHUFFLINGS)
    ordered = association or measure.key == "autocorrelation"
    if kind == "independent" and n_samples < 2:
        raise ValueError(
            'data holds one sample, and permutation_type="independent" needs two. Use "samples" '
            'to flip its signs, or "pairings" to reorder it.'
        )
    if measure.key is not None and (kind == "pairings") != ordered:
        fitting = '"pairings"' if ordered else '"independent" or "samples"'
        raise ValueError(
            f"permutation_type={kind!r} cannot test statistic={measure.key!r}. Use {fitting}."
        )
    return kind


def _read_units(
    kind: str, given: Samples, strata: Any, clusters: Any, size: Any
) -> tuple[Units, float, list[str]]:
    samples = given.values
    lengths = [x.shape[-1] for x in (samples if kind == "independent" else samples[:1])]
    if strata is not None and kind == "samples":
        raise ValueError(
            'strata has no use with permutation_type="samples", where values never leave their '
            "pair. Leave it out, or pass clusters to make pairs change places together."
        )
    if size is None:
        codes = read_labels("clusters", clusters, given, lengths)
        return Units(sum(lengths), codes, read_labels("strata", strata, given, lengths)), 1.0, []
    if strata is not None or clusters is not None:
        raise ValueError(
            "block_size cannot be combined with strata or clusters. Pass the blocks as clusters."
        )
    length, widening = serial_blocks(kind, samples, read_block_size(size, min(lengths)))
    runs = [np.arange(n) // length for n in lengths]
    firsts = accumulate((run[-1] + 1 for run in runs), initial=0)
    codes = np.concatenate([run + first for run, first in zip(runs, firsts, strict=False)])
    note = (
        f"Blocks of {length} rows moved together, and the null variance is scaled by "
        f"{widening:.3g} for the dependence between them."
    )
    return Units(sum(lengths), codes), widening, [note]


def _observe(measure: SampleStatistic, samples: list[Array]) -> tuple[SampleStatistic, float]:
    measure, value = replace(measure, resamples_first=True).observe(samples)
    if value.size != 1:
        raise ValueError(
            f"statistic returned shape {measure.shape}, but a test needs one number. Test one "
            "column at a time, or combine the values, for instance by their largest size."
        )
    if np.isnan(value[0]):
        raise ValueError(
            f"The statistic ({measure.name}) is NaN for the observed data. Check for samples that "
            "are constant or too short, or use another statistic."
        )
    return measure, float(value[0])


def _review(shuffling: Shuffling, most: float, alternative: str) -> list[str]:
    """Refuse designs that cannot be run, and describe those that can find little."""
    total, notes = shuffling.arrangements.count, []
    if total == 1:
        raise ValueError(
            "data can be arranged in only one way, so there is nothing to compare it with. Check "
            "that strata hold rows that can change places and, for association, that some "
            "clusters are of one size."
        )
    if min(total, most) > MAX_RESAMPLES:
        raise ValueError(
            f"n_resamples=inf would list more than {MAX_RESAMPLES:,} arrangements. "
            "Pass a number of random ones."
        )
    if total <= most:
        notes.append(f"All {total:,.0f} arrangements were listed.")
    smallest = (2 if alternative == "two-sided" else 1) / min(total, most + 1)
    if smallest > 0.05:
        notes.append(f"With so few arrangements, p cannot fall below {smallest:.2g}.")
    if isinstance(shuffling, Association) and shuffling.stuck_share > 0.2:
        notes.append(
            f"{shuffling.stuck_share:.0%} of the rows have none of the same stratum and cluster "
            "size to change places with, which costs power."
        )
    return notes
