"""What the MMD and KSD checks share: their kernels, one p-value from them all, and the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.checks.kernel.pictures import MAP, DataPicture, MapPicture, score_witness
from modelcheck.model.design.design import Design
from modelcheck.references.base import PICTURE, Reference, Request, Sets
from modelcheck.references.conflict import NOTABLE_LEVEL, prior_conflict
from modelcheck.references.engine import Run, disagreement, measured, pilot_sets
from modelcheck.results.kernel_check import KernelCheckResult
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.binning import Bins
from modelcheck.stats.kernels.pairs import MOST_LEVELS, Leading, Products
from modelcheck.stats.kernels.products import (
    MARGINAL,
    Component,
    KernelSet,
    ResponseKernel,
    cells_across,
    cells_along,
)
from modelcheck.stats.ranking.combine import rank
from modelcheck.stats.ranking.projection import is_absorbed
from modelcheck.stats.ranking.tail import Tail
from modelcheck.stats.scores.grid_terms import Terms

# What an unfinished refit leaves of a feature that it would absorb stays below this share.
_ABSORBED = 0.01
# Each covariate adds up to eight kernels, whose features are all held in memory.
MOST_COVARIATES = 64
# A kernel on more values than this costs more than its ability to tell them apart is worth.
_MOST_DISTINCT = 200


@dataclass(frozen=True)
class Discrepancy:
    """A kernel on the response, with the place and the functional of each observation under it."""

    name: str
    response_kernel: ResponseKernel
    axis: str
    terms: Callable[[Sets], Terms]
    places: Callable[[Sets], Array]


@dataclass(frozen=True)
class _Combined:
    """The combined statistic (anchors, sets), and the kernels behind it, strongest first."""

    tail: Tail
    combined: Array
    strongest: tuple[Component, ...]
    table: pd.DataFrame
    disagreement: float


def kernel_check(
    discrepancy: Discrepancy, reference: Reference, request: Request, design: Design
) -> KernelCheckResult:
    """Rank the data's discrepancy among those of the reference's sets."""
    subject, outcome = request.subject, request.subject.outcome
    kernels, picture = _kernels(discrepancy.response_kernel, design, request.seed), None
    if not reference.multiplied:
        first, pilot = next(iter(design.covariates), None), pilot_sets(reference, request)
        picture = DataPicture(outcome.name, subject.y, pilot.y, outcome.discrete, first)
    chart = None if reference.multiplied else MapPicture.of(subject, design)
    run = measured(reference, request, partial(_measure, discrepancy, kernels, picture, chart))
    features = {
        name: run.adjusted(name) for name in run.samples[0].features if name not in (PICTURE, MAP)
    }
    found = _rank_kernels(kernels, features, run)
    z = np.mean([discrepancy.places(sample.observed)[0] for sample in run.samples], axis=0)
    shown = partial(score_witness, kernels, features, _feature_to_show(kernels, found))
    witness = standard = shown(discrepancy.axis, z)
    if picture:
        witness = picture.witness(run.samples)
    elif reference.units:
        witness = shown(outcome.name, z, reference.units)
    calibration, notes = run.calibration(found.disagreement)
    combined = xr.DataArray(found.combined, dims=("anchor", "draw"))
    several, best = len(combined) > 1, next(iter(found.strongest), None)
    names = ", ".join(covariate.name for covariate in design.covariates)
    return KernelCheckResult(
        name=f"{discrepancy.name} evidence on {outcome.name}" + (f" by {names}" if names else ""),
        variable=outcome.name,
        pvalue=found.tail.pvalue,
        mcse=found.tail.mcse,
        statistic=combined[:, 0] if several else float(combined[0, 0]),
        null_distribution=combined[:, 1:] if several else combined[0, 1:],
        kernel=kernels.response_kernel.kernel,
        method="approximate",
        bandwidth=best.bandwidth if best else None,
        by=best.by if best else "",
        by_bandwidth=found.table,
        by_construction=best is None,
        kind=run.reference.kind,
        calibration=weakest(calibration, design.calibration),
        notes=(*notes, *_blind_spots(run, found), *design.notes),
        point=run.reference.point,
        random_seed=request.seed,
        witness=witness,
        score_witness=standard,
        map_witness=chart.witness(run.samples) if chart else None,
    )


def _kernels(response_kernel: ResponseKernel, design: Design, seed: int) -> KernelSet:
    """Return the kernels on the response alone, with each covariate and pair, and with all."""
    if len(design.covariates) > MOST_COVARIATES:
        raise ValueError(
            f"by names {len(design.covariates)} covariates, and the limit is {MOST_COVARIATES}. "
            "Name fewer."
        )
    bins = {
        c.name: Bins.of_numbers(c.numbers)
        if c.numbers is not None and len(c.labels) > _MOST_DISTINCT
        else c.bins
        for c in design.covariates
    }
    cells = [cells_along(name, x) for name, x in bins.items()]
    paired = [k for k, x in bins.items() if x.positions is not None or len(x.counts) <= MOST_LEVELS]
    products = Products.of([Leading.of(bins[name]) for name in paired])
    together = cells_across(cells, stream(seed, Stream.LANDMARKS))
    return KernelSet(response_kernel, (*cells, *filter(None, [together])), products, tuple(paired))


def _rank_kernels(kernels: KernelSet, features: dict[str, Array], run: Run) -> _Combined:
    """Combine the kernels on ``features`` (anchors, sets, f), treating all sets alike."""
    components = [c for c in kernels.components if _is_informative(c, features, run)]
    n, (n_anchors, n_sets, _) = run.request.subject.outcome.size, features[MARGINAL].shape
    squares, spreads = np.empty((n_anchors, n_sets, len(components))), []
    for i, component in enumerate(components):
        projected = component.project(features[component.feature])
        squares[..., i] = np.vecdot(projected, projected)
        scale = np.sqrt(squares[:, 1:, i].mean(axis=1, keepdims=True))
        spreads.append(disagreement(projected[:, 0] / np.maximum(scale, 1e-12)))
    biased = squares[:, 0].mean(axis=0) / n**2
    table = pd.DataFrame(
        {
            "by": pd.Series([c.by for c in components], dtype=str),
            "bandwidth": [c.bandwidth for c in components],
            "covariate_bandwidth": [c.covariate_bandwidth for c in components],
            "biased": biased,
            "unbiased": biased - squares[:, 1:].mean(axis=(0, 1)) / n**2,
            "pvalue": [run.tail(x[:, :1], x[:, 1:]).pvalue for x in np.moveaxis(squares, 2, 0)],
        }
    )
    if not components:
        return _Combined(Tail(1.0, 0.0), np.zeros((n_anchors, n_sets)), (), table, np.inf)
    shares = np.array([component.weight for component in components])
    # In units of each kernel's own mean, so that rounding is judged alike at every bandwidth.
    ranking = rank(squares / np.maximum(squares.mean(axis=1, keepdims=True), 1e-300), shares)
    order = np.argsort(-ranking.by_statistic[:, 0].mean(axis=0))
    return _Combined(
        ranking.adjusted(0, run.tail),
        ranking.overall,
        tuple(components[i] for i in order),
        table,
        float(np.average(spreads, weights=shares)),
    )


def _blind_spots(run: Run, found: _Combined) -> list[str]:
    if (conflict := prior_conflict(run)) and conflict.pvalue <= NOTABLE_LEVEL:
        return [
            f"The prior conflicts with the data on {conflict.parameter}, which the refit hides "
            "from this check. See mc.check."
        ]
    if not found.strongest:
        return [
            "The model fits all that these kernels see by construction, so they cannot criticise "
            "it. Try by= with a covariate."
        ]
    return []


def _feature_to_show(kernels: KernelSet, found: _Combined) -> str:
    """Name the summed feature of the strongest kernel that has at most one covariate."""
    single = {"", *(c.name for c in kernels.cells if c.labels or c.positions is not None)}
    return next((c.feature for c in found.strongest if c.by in single), MARGINAL)


def _measure(
    discrepancy: Discrepancy,
    kernels: KernelSet,
    picture: DataPicture | None,
    chart: MapPicture | None,
    sets: Sets,
) -> dict[str, Array]:
    features = kernels.features(discrepancy.terms(sets))
    if chart:
        features[MAP] = chart.measure(discrepancy.places(sets))
    return features | {PICTURE: picture.measure(sets.y)} if picture else features


def _is_informative(component: Component, features: dict[str, Array], run: Run) -> bool:
    """Say whether a kernel sees more than the rounding noise of what the fit absorbs."""
    sets = features[component.feature][0]
    if not run.is_refitted:
        return bool(np.ptp(component.project(sets), axis=0).max() > 1e-9)
    before = component.project(run.unfitted[component.feature])
    return not is_absorbed(before, component.project(sets[1:101]), _ABSORBED)
