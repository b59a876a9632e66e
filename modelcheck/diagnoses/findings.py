"""Turn a ranked diagnosis into a finding: its effect size, its profile and its words."""

import numpy as np

from modelcheck.diagnoses.base import Diagnosis, View, project
from modelcheck.diagnoses.conflict import Conflict
from modelcheck.diagnoses.wording import describe, locate
from modelcheck.references.engine import Run
from modelcheck.results.finding import Finding, Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.combine import simultaneous_band

BAND_PROB = 0.95
_N_WORST = 10
_N_FOR_BAND = 500


def finding_of(
    run: Run,
    diagnosis: Diagnosis,
    view: View | None,
    features: Array,
    pvalue: float,
    adjusted: float,
) -> Finding:
    """Describe a diagnosis from its centred features, with shape (anchors, sets, k)."""
    observed, null = features[:, 0].mean(axis=0), features[:, 1:].reshape(-1, features.shape[2])
    null = null[:: -(-len(null) // _N_FOR_BAND)]
    if view is None:
        profile = _worst_observations(run)
    else:
        profile = profile_of(project(observed, view.matrix), project(null, view.matrix), view)
    effect = float(diagnosis.effect(observed, null))
    if diagnosis.name == "mean" and diagnosis.studentised_by:
        # Discrete and shrunken scores vary less than a standard normal does.
        effect /= np.sqrt(run.samples[0].features[diagnosis.studentised_by][1:].mean())
    name = run.request.subject.outcome.name
    return worded(
        name, diagnosis.name, diagnosis.by, effect, profile, pvalue, adjusted, diagnosis.role
    )


def conflict_finding(run: Run, conflict: Conflict, adjusted: float) -> Finding:
    names = run.reference.pulled
    labels = [
        name if names.count(name) == 1 else f"{name}[{i - names.index(name)}]"
        for i, name in enumerate(names)
    ]
    view = View(np.ones(1), "parameter", "pull of the data, in sd", labels=tuple(labels))
    profile, name = (
        profile_of(conflict.pulls, conflict.null_pulls, view),
        run.request.subject.outcome.name,
    )
    return worded(
        name,
        "prior conflict",
        conflict.parameter,
        conflict.distance,
        profile,
        conflict.pvalue,
        adjusted,
    )


def worded(
    variable: str,
    diagnosis: str,
    by: str,
    effect: float,
    profile: Profile,
    pvalue: float,
    adjusted: float,
    role: str = "",
) -> Finding:
    return Finding(
        variable=variable,
        diagnosis=diagnosis,
        by=by,
        effect=effect,
        pvalue=pvalue,
        adjusted_pvalue=adjusted,
        where=locate(diagnosis, profile),
        profile=profile,
        **describe(diagnosis, by, effect, role),
    )


def profile_of(values: Array, null: Array, view: View) -> Profile:
    """Return a curve with the band of its ``null`` curves."""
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
