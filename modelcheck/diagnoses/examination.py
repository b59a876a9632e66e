"""Run every diagnosis on one variable, and rank them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from modelcheck.diagnoses.base import Contrast, Diagnosis, Probe, project
from modelcheck.diagnoses.conflict import prior_conflict
from modelcheck.diagnoses.distribution import DistributionProbe
from modelcheck.diagnoses.findings import conflict_finding, finding_of
from modelcheck.diagnoses.serial import SerialProbe
from modelcheck.diagnoses.trends import TrendProbe
from modelcheck.model.design.covariates import Covariates, find_covariates
from modelcheck.model.design.ordering import find_ordering
from modelcheck.references.base import Request, Sets, replicates
from modelcheck.references.engine import Run, disagreement, measured, prepare
from modelcheck.results.finding import Finding
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.blocks import stream
from modelcheck.stats.ranking.combine import evidence, sidak, strongest

# Prior conflict varies with the draw by nature, so it gets a small share of the level.
_CONFLICT_SHARE = 0.055
# One unstable statistic of many costs little of the level, however unstable it is.
_MOST_DISAGREEMENT = 0.25


@dataclass(frozen=True)
class Examination:
    """The findings on one variable, worst first, with p-values adjusted among themselves."""

    findings: tuple[Finding, ...]
    mcse: float
    kind: str
    calibration: str
    n_replicates: int
    by_construction: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def examine(kind: str, request: Request, by: Any, order: Any) -> Examination:
    """Look for every kind of misfit in the request's variable."""
    subject = request.subject
    off = isinstance(by, list | tuple) and not by
    covariates = find_covariates(subject, by, unasked=not off)
    ordering = find_ordering(subject, order, covariates.chosen)
    reference = prepare(kind, request)
    # Extra sets, not refitted, tell what sort of data these are and what the refit absorbs.
    size = int(np.clip(50_000 // subject.outcome.size, 10, 48))
    pilot = replicates(subject.outcome, reference.anchors[0], size, stream(request.seed, 40))
    discrete, n = subject.outcome.discrete, subject.outcome.size
    binary = discrete and max(pilot.y.max(), subject.y.max()) <= 1 and pilot.y.min() >= 0
    fitted = pilot.judge.fitted_name is not None and not off and not covariates.leaky
    probes: list[Probe] = [
        DistributionProbe(n, binary, counts=discrete and not binary and pilot.y.min() >= 0),
        TrendProbe(covariates.chosen, n, fitted=fitted and _varies(pilot), spread=not binary),
    ]
    if ordering and reference.tests_neighbours:
        probes.append(SerialProbe(ordering, spread=not binary))
    measure = partial(_measure, probes)
    run = measured(reference, request, measure)
    features = {name: run.adjusted(name) for name in run.samples[0].features}
    before = measure(pilot) if run.samples[0].fit else {}
    diagnoses = [d for probe in probes for d in probe.diagnoses(run.samples[0].observed)]
    return concluded(run, diagnoses, features, before, covariates)


def concluded(
    run: Run,
    diagnoses: Sequence[Diagnosis],
    features: dict[str, Array],
    before: dict[str, Array],
    covariates: Covariates,
) -> Examination:
    """Rank the diagnoses that the fit leaves open. ``before`` has features without the refit."""
    kept, absorbed = [], []
    for diagnosis in diagnoses:
        if _is_absorbed(diagnosis, before.get(diagnosis.feature), features[diagnosis.feature]):
            absorbed.append(
                f"{diagnosis.name} by {diagnosis.by}" if diagnosis.by else diagnosis.name
            )
        elif np.ptp(features[diagnosis.feature], axis=1).any():
            kept.append(diagnosis)
    conflict, size = prior_conflict(run), sum(anchor.size for anchor in run.reference.anchors)
    # With few replicates the share grows, or no conflict could ever be significant.
    share = (
        np.clip(30 / (size or run.request.n_replicates), _CONFLICT_SHARE, 0.3) if conflict else 0.0
    )
    findings, mcse, spread = _rank(run, kept, features, 1 - share)
    calibration, notes = run.calibration(spread)
    if conflict:
        finding = conflict_finding(run, conflict, sidak(conflict.pvalue, share))
        if not findings or finding.adjusted_pvalue < findings[0].adjusted_pvalue:
            mcse = conflict.mcse / share * (1 - finding.adjusted_pvalue)
        findings.append(finding)
        absorbed = absorbed if finding.adjusted_pvalue > 0.05 else []
    return Examination(
        tuple(findings),
        mcse,
        run.reference.kind,
        weakest(calibration, "approximate" if covariates.leaky else "exact"),
        size,
        tuple(absorbed),
        (*notes, *covariates.notes),
    )


def _measure(probes: Sequence[Probe], sets: Sets) -> dict[str, Array]:
    return {name: x for probe in probes for name, x in probe.measure(sets).items()}


def _varies(pilot: Sets) -> bool:
    return bool(np.ptp(pilot.judge.fitted(pilot.params, pilot.values)[0]) > 0)


def _is_absorbed(diagnosis: Diagnosis, before: Array | None, after: Array) -> bool:
    """Compare the variance with and without the refit. What the fit absorbs is rounding noise."""
    if before is None:
        return False
    first = diagnosis.contrasts[0]

    def variance(features: Array) -> float:
        projected = project(features, first.matrix)
        return (
            (projected if first.form == "norm" else first.statistic(projected))
            .var(axis=0, ddof=1)
            .sum()
        )

    return bool(variance(after[0, 1:]) < diagnosis.absorbed_below * variance(before))


def _rank(
    run: Run, diagnoses: Sequence[Diagnosis], features: dict[str, Array], share: float
) -> tuple[list[Finding], float, float]:
    """Return the findings, the Monte Carlo error of the worst, and how far the anchors disagree."""
    if not diagnoses:
        return [], 0.0, 0.0
    tested = [_tested(run, d, contrast, features) for d in diagnoses for contrast in d.contrasts]
    statistics, spreads = zip(*tested, strict=True)
    weights = np.array([contrast.weight for d in diagnoses for contrast in d.contrasts])
    evidences = evidence(np.stack(statistics, axis=-1))
    overall = strongest(evidences, weights)
    ranked, start = [], 0
    for diagnosis in diagnoses:
        span = slice(start, start := start + len(diagnosis.contrasts))
        score = strongest(evidences[..., span], weights[span])
        alone, adjusted = (run.tail(score[:, :1], null[:, 1:]) for null in (score, overall))
        best = (evidences[:, 0, span].mean(axis=0) + np.log(weights[span])).argmax()
        view = diagnosis.contrasts[best].view or diagnosis.view
        pvalues = alone.pvalue, sidak(adjusted.pvalue, share)
        finding = finding_of(run, diagnosis, view, features[diagnosis.feature], *pvalues)
        ranked.append((adjusted.pvalue, -score[:, 0].mean(), adjusted.mcse / share, finding))
    # Many findings tie at the smallest p-value when the misfit is gross.
    ranked.sort(key=lambda entry: (entry[0], entry[3].small, entry[1]))
    spread = np.average(np.minimum(spreads, _MOST_DISAGREEMENT), weights=weights)
    return [entry[3] for entry in ranked], ranked[0][2], float(spread)


def _tested(
    run: Run, diagnosis: Diagnosis, contrast: Contrast, features: dict[str, Array]
) -> tuple[Array, float]:
    """Return a contrast's statistic by anchor and set, and how far the anchors disagree on it."""
    projected = project(features[contrast.feature or diagnosis.feature], contrast.matrix)
    if diagnosis.studentised_by:
        own = np.array([sample.features[diagnosis.studentised_by] for sample in run.samples])
        # Never below the usual variance, lest a nearly constant set stand out.
        projected /= np.sqrt(np.maximum(own, np.median(own, axis=1, keepdims=True) + 1e-12))
    statistic = contrast.statistic(projected)
    if contrast.form in ("up", "down"):
        projected = statistic[..., None]
    variance = np.vecdot(projected[:, 1:], projected[:, 1:]).mean(axis=1, keepdims=True)
    return statistic, disagreement(projected[:, 0] / np.sqrt(np.maximum(variance, 1e-24)))
