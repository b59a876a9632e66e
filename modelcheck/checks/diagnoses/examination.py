"""Run every diagnosis on one variable, and rank them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from modelcheck.checks.conflict import Conflict, prior_conflict
from modelcheck.checks.diagnoses.base import Diagnosis, Probe, View, project
from modelcheck.checks.diagnoses.distribution import DistributionProbe
from modelcheck.checks.diagnoses.serial import SerialProbe
from modelcheck.checks.diagnoses.trends import TrendProbe
from modelcheck.checks.diagnoses.wording import describe, locate
from modelcheck.model.covariates import find_covariates
from modelcheck.model.ordering import find_ordering
from modelcheck.references.base import Request, Sets, replicates
from modelcheck.references.engine import Run, disagreement, measured, prepare
from modelcheck.results.finding import Finding, Profile
from modelcheck.results.pvalue import weakest
from modelcheck.stats.arguments import Array
from modelcheck.stats.blocks import stream
from modelcheck.stats.combine import evidence, sidak, simultaneous_band, strongest

BAND_PROB = 0.95
# Prior conflict varies with the draw by nature, so it gets a small share of the level.
_CONFLICT_SHARE = 0.08
_N_WORST = 10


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
    features = {
        name: np.array([s.adjusted(name) for s in run.samples]) for name in run.samples[0].features
    }
    before = measure(pilot) if run.samples[0].fit else {}
    kept, absorbed = [], []
    for diagnosis in (d for probe in probes for d in probe.diagnoses(run.samples[0].observed)):
        if _is_absorbed(diagnosis, before.get(diagnosis.feature), features[diagnosis.feature]):
            absorbed.append(
                f"{diagnosis.name} by {diagnosis.by}" if diagnosis.by else diagnosis.name
            )
        elif np.ptp(features[diagnosis.feature], axis=1).any():
            kept.append(diagnosis)
    conflict = prior_conflict(run)
    findings, mcse, spread = _rank(run, kept, features, 1 - _CONFLICT_SHARE if conflict else 1.0)
    calibration, notes = run.calibration(spread)
    if conflict:
        finding = _conflict_finding(run, conflict)
        if not findings or finding.adjusted_pvalue < findings[0].adjusted_pvalue:
            mcse = conflict.mcse / _CONFLICT_SHARE * (1 - finding.adjusted_pvalue)
        findings.append(finding)
        absorbed = absorbed if finding.adjusted_pvalue > 0.05 else []
    return Examination(
        tuple(findings),
        mcse,
        run.reference.kind,
        weakest(calibration, "approximate" if covariates.leaky else "exact"),
        sum(anchor.size for anchor in run.reference.anchors),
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
    statistics, spreads = [], []
    for diagnosis in diagnoses:
        for contrast in diagnosis.contrasts:
            projected = project(features[contrast.feature or diagnosis.feature], contrast.matrix)
            if diagnosis.studentised_by:
                own = np.array([s.features[diagnosis.studentised_by] for s in run.samples])
                # Never below the usual variance, lest a nearly constant set stand out.
                projected /= np.sqrt(np.maximum(own, np.median(own, axis=1, keepdims=True) + 1e-12))
            statistics.append([contrast.statistic(x) for x in projected])
            if contrast.form in ("up", "down"):
                projected = projected.sum(axis=2, keepdims=True)
            scale = np.sqrt(
                np.mean(np.vecdot(projected[:, 1:], projected[:, 1:]), axis=1, keepdims=True)
            )
            spreads.append(disagreement(projected[:, 0] / np.maximum(scale, 1e-12)))
    weights = np.array([contrast.weight for d in diagnoses for contrast in d.contrasts])
    evidences = np.array([evidence(x) for x in np.transpose(statistics, (1, 2, 0))])
    overall = strongest(evidences, weights)
    ranked, start = [], 0
    for diagnosis in diagnoses:
        span = slice(start, start := start + len(diagnosis.contrasts))
        score = strongest(evidences[..., span], weights[span])
        alone, adjusted = (run.tail(score[:, :1], null[:, 1:]) for null in (score, overall))
        winner = diagnosis.contrasts[
            (evidences[:, 0, span].mean(axis=0) + np.log(weights[span])).argmax()
        ]
        finding = _finding(
            run, diagnosis, winner.view or diagnosis.view, features[diagnosis.feature]
        )
        finding = finding(pvalue=alone.pvalue, adjusted_pvalue=sidak(adjusted.pvalue, share))
        ranked.append((adjusted.pvalue, -score[:, 0].mean(), adjusted.mcse / share, finding))
    ranked.sort(key=lambda entry: entry[:2])
    return [entry[3] for entry in ranked], ranked[0][2], float(np.average(spreads, weights=weights))


def _finding(
    run: Run, diagnosis: Diagnosis, view: View | None, features: Array
) -> partial[Finding]:
    null = features[:, 1:].reshape(-1, features.shape[2])
    observed = features[:, 0].mean(axis=0)
    if view is None:
        profile = _worst_observations(run)
    else:
        profile = _profile(
            project(observed, view.matrix),
            project(null[:: -(-len(null) // 500)], view.matrix),
            view,
        )
    effect = float(diagnosis.effect(observed, null[:: -(-len(null) // 500)]))
    return partial(_worded, run, diagnosis.name, diagnosis.by, effect, profile)


def _worded(
    run: Run, name: str, by: str, effect: float, profile: Profile, **pvalues: float
) -> Finding:
    return Finding(
        variable=run.request.subject.outcome.name,
        diagnosis=name,
        by=by,
        effect=effect,
        where=locate(name, profile),
        profile=profile,
        **pvalues,
        **describe(name, by, effect),
    )


def _profile(values: Array, null: Array, view: View) -> Profile:
    scale, multiple = simultaneous_band(null, BAND_PROB)
    return Profile(
        axis=view.axis,
        quantity=view.quantity,
        values=values,
        band=scale * multiple,
        positions=view.positions,
        labels=view.labels,
    )


def _worst_observations(run: Run) -> Profile:
    outcome = run.request.subject.outcome
    scores = np.mean([sample.observed.scores.surprise[0] for sample in run.samples], axis=0)
    worst = np.argsort(-np.abs(scores))[:_N_WORST]
    largest = np.concatenate([sample.features["extreme"][1:, 0] for sample in run.samples])
    return Profile(
        axis="observation",
        quantity="normal score",
        values=scores[worst],
        band=np.full(len(worst), np.quantile(largest, BAND_PROB)),
        labels=tuple(outcome.label(int(i)) for i in worst),
    )


def _conflict_finding(run: Run, conflict: Conflict) -> Finding:
    names = run.reference.pulled
    labels = [
        name if names.count(name) == 1 else f"{name}[{i - names.index(name)}]"
        for i, name in enumerate(names)
    ]
    view = View(np.ones(1), "parameter", "pull of the data, in sd", labels=tuple(labels))
    return _worded(
        run,
        "prior conflict",
        conflict.parameter,
        conflict.distance,
        _profile(conflict.pulls, conflict.null_pulls, view),
        pvalue=conflict.pvalue,
        adjusted_pvalue=sidak(conflict.pvalue, _CONFLICT_SHARE),
    )
