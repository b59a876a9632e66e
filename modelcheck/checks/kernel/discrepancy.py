"""What the MMD and KSD checks share: their kernels, one p-value from them all, and the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from modelcheck.checks.kernel.pictures import PICTURE, DataPicture, score_witness
from modelcheck.diagnoses.conflict import prior_conflict
from modelcheck.model.design.covariates import Covariates
from modelcheck.references.base import Reference, Request, Sample, Sets, replicates
from modelcheck.references.engine import Run, disagreement, measured
from modelcheck.results.kernel_check import KernelCheckResult
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import stream
from modelcheck.stats.kernels.products import (
    MARGINAL,
    Component,
    Design,
    Family,
    cells_across,
    cells_along,
)
from modelcheck.stats.ranking.combine import evidence
from modelcheck.stats.ranking.tail import Tail, tail_probability
from modelcheck.stats.scores.grid_terms import Terms

# A kernel is left out if the refit leaves less than this share of its features' variance.
_ABSORBED = 0.01
_CONFLICT_LEVEL = 0.005
MOST_COVARIATES = 64

type Rank = Callable[[Array, Array], Tail]


@dataclass(frozen=True)
class Discrepancy:
    """A family of kernels, with the place and the functional of each observation under it."""

    name: str
    family: Family
    axis: str
    terms: Callable[[Sets], Terms]
    places: Callable[[Sets], Array]


@dataclass(frozen=True)
class Ranking:
    """The combined statistic (anchors, sets), and the kernels behind it, strongest first."""

    tail: Tail
    combined: Array
    strongest: tuple[Component, ...]
    table: pd.DataFrame
    disagreement: float


def design_for(family: Family, covariates: Covariates, seed: int) -> Design:
    """Return the kernels on the response alone, with each covariate, and with all of them."""
    if len(covariates.chosen) > MOST_COVARIATES:
        raise ValueError(
            f"by names {len(covariates.chosen)} covariates, and the limit is {MOST_COVARIATES}. "
            "Name fewer."
        )
    cells = [cells_along(c.name, c.numbers, c.codes, c.labels) for c in covariates.chosen]
    together = cells_across(cells, stream(seed, 50))
    return Design(family, (*cells, together) if together else tuple(cells))


def replicated_check(
    discrepancy: Discrepancy, reference: Reference, request: Request, covariates: Covariates
) -> KernelCheckResult:
    """Rank the data's discrepancy among those of the reference's replicates."""
    subject, outcome = request.subject, request.subject.outcome
    design = design_for(discrepancy.family, covariates, request.seed)
    size = int(np.clip(50_000 // outcome.size, 10, 48))
    pilot = replicates(outcome, reference.anchors[0], size, stream(request.seed, 40))
    first = next(iter(covariates.chosen), None)
    picture = DataPicture(outcome.name, subject.y, pilot.y, outcome.discrete, first)
    if reference.fallback:
        reference = replace(reference, fallback=partial(_without_picture, reference.fallback))
    run = measured(reference, request, partial(_measure, discrepancy, design, picture))
    names = [name for name in run.samples[0].features if name != PICTURE]
    features = {name: run.adjusted(name) for name in names}
    before = design.features(discrepancy.terms(pilot)) if run.samples[0].fit else {}
    ranking = rank_kernels(design, features, before, outcome.size, run.tail)
    z = np.mean([discrepancy.places(sample.observed)[0] for sample in run.samples], axis=0)
    return KernelCheckResult(
        **result_fields(discrepancy.name, design, ranking, run, covariates),
        witness=picture.witness(run.samples),
        score_witness=score_witness(
            design, features, feature_to_show(design, ranking), discrepancy.axis, z
        ),
    )


def rank_kernels(
    design: Design, features: dict[str, Array], before: dict[str, Array], n: int, rank: Rank
) -> Ranking:
    """Combine the kernels, treating all sets alike.

    ``features`` are (anchors, sets, f), data first. ``before`` has some without the refit.
    """
    components = [c for c in design.components if _is_informative(c, features, before)]
    n_anchors, n_sets, _ = features[MARGINAL].shape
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
            "pvalue": [rank(x[:, :1], x[:, 1:]).pvalue for x in np.moveaxis(squares, 2, 0)],
        }
    )
    if not components:
        return Ranking(tail_probability(0.0, [0.0]), np.zeros((n_anchors, n_sets)), (), table, 0.0)
    weights = np.array([component.weight for component in components])
    # In units of each kernel's own mean, so that rounding is judged alike at every bandwidth.
    squares /= np.maximum(squares.mean(axis=1, keepdims=True), 1e-300)
    weighted = evidence(squares) + np.log(weights / weights.sum())
    combined = logsumexp(weighted, axis=2)
    return Ranking(
        rank(combined[:, :1], combined[:, 1:]),
        combined,
        tuple(components[i] for i in np.argsort(-weighted[:, 0].mean(axis=0))),
        table,
        float(np.average(spreads, weights=weights)),
    )


def result_fields(
    name: str, design: Design, ranking: Ranking, run: Run, covariates: Covariates
) -> dict[str, Any]:
    """Return the fields of a `KernelCheckResult`, but for its witnesses."""
    calibration, notes = run.calibration(ranking.disagreement if ranking.strongest else np.inf)
    if (conflict := prior_conflict(run)) and conflict.pvalue <= _CONFLICT_LEVEL:
        notes += (
            f"The prior conflicts with the data on {conflict.parameter}, which the refit hides "
            "from this check. See mc.check.",
        )
    elif not ranking.strongest:
        notes += (
            "The model fits all that these kernels see by construction, so they cannot criticise "
            "it. Try by= with a covariate.",
        )
    variable = run.request.subject.outcome.name
    combined = xr.DataArray(ranking.combined, dims=("anchor", "draw"))
    several, best = len(combined) > 1, next(iter(ranking.strongest), None)
    names = ", ".join(covariate.name for covariate in covariates.chosen)
    return {
        "name": f"{name} evidence on {variable}" + (f" by {names}" if names else ""),
        "variable": variable,
        "pvalue": ranking.tail.pvalue,
        "mcse": ranking.tail.mcse,
        "statistic": combined[:, 0] if several else float(combined[0, 0]),
        "null_distribution": combined[:, 1:] if several else combined[0, 1:],
        "kernel": design.family.kernel,
        "method": "approximate",
        "bandwidth": best.bandwidth if best else None,
        "by": best.by if best else "",
        "by_bandwidth": ranking.table,
        "by_construction": best is None,
        "kind": run.reference.kind,
        "calibration": weakest(calibration, "approximate" if covariates.leaky else "exact"),
        "notes": (*notes, *covariates.notes),
        "point": run.reference.point,
        "random_seed": run.request.seed,
    }


def feature_to_show(design: Design, ranking: Ranking) -> str:
    """Name the summed feature of the strongest kernel that has at most one covariate."""
    single = {"", *(c.name for c in design.cells if c.labels or c.positions is not None)}
    return next((c.feature for c in ranking.strongest if c.by in single), MARGINAL)


def _measure(
    discrepancy: Discrepancy, design: Design, picture: DataPicture, sets: Sets
) -> dict[str, Array]:
    return design.features(discrepancy.terms(sets)) | {PICTURE: picture.measure(sets.y)}


def _without_picture(fallback: Any, samples: Sequence[Sample]) -> Reference | None:
    """Let a reference judge only the features that the p-value rests on."""
    tested = [{k: x for k, x in sample.features.items() if k != PICTURE} for sample in samples]
    return fallback([replace(s, features=x) for s, x in zip(samples, tested, strict=True)])


def _is_informative(
    component: Component, features: dict[str, Array], before: dict[str, Array]
) -> bool:
    """Say whether a kernel sees more than the rounding noise of what the fit absorbs."""
    sets = features[component.feature][0, :101]
    if not before:
        return bool(np.ptp(component.project(features[component.feature][0]), axis=0).max() > 1e-9)
    left, whole = (
        component.project(x).var(axis=0, ddof=1).sum()
        for x in (sets[1:], before[component.feature])
    )
    return bool(left >= _ABSORBED * whole)
