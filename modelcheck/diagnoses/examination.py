"""Run the chosen diagnoses on one variable, and rank them together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from modelcheck.diagnoses.base import Context, Description, Measured, Probe, Skipped
from modelcheck.diagnoses.catalogue import Chosen
from modelcheck.diagnoses.custom import Diagnosis
from modelcheck.diagnoses.stability import MOMENTS, anchor_disagreement
from modelcheck.model.design.design import Design
from modelcheck.model.outcome import Outcome
from modelcheck.references.base import Reference, Request, Sets
from modelcheck.references.engine import measured, pilot_sets
from modelcheck.results.finding import Finding
from modelcheck.results.omission import Omission
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.combine import rank


@dataclass(frozen=True)
class Examination:
    """The findings on one variable, worst first, with p-values adjusted among themselves."""

    findings: tuple[Finding, ...]
    mcse: float
    kind: str
    calibration: str
    n_replicates: int
    by_construction: tuple[str, ...]
    not_examined: tuple[Omission, ...]
    notes: tuple[str, ...]


class _Row(NamedTuple):
    diagnosis: str
    probe: Probe
    share: float


def examine(reference: Reference, request: Request, design: Design, chosen: Chosen) -> Examination:
    """Look for misfit in the request's variable."""
    outcome = request.subject.outcome
    rows, omissions = _plan(
        Context(request.subject, design, reference, pilot_sets(reference, request)), chosen
    )
    features = [MOMENTS, *(feature for row in rows for feature in row.probe.features)]
    run = measured(reference, request, partial(_measure, {f.name: f.measure for f in features}))
    seen = Measured(run)
    absorbed = [row for row in rows if run.is_refitted and row.probe.is_absorbed(seen)]
    left = [row for row in rows if not any(row is other for other in absorbed)]
    findings, mcse, constant = _ranked(seen, left)
    omissions += [Omission(_title(row), "it is the same in every data set") for row in constant]
    calibration, notes = run.calibration(anchor_disagreement(seen))
    doubts = [doubt for row in left if (doubt := row.probe.doubt(seen))]
    # A prior that holds the parameters back leaves unfitted what the refit would absorb.
    held_back = any(f.diagnosis == "prior conflict" and f.adjusted_pvalue <= 0.05 for f in findings)
    omissions += [*design.left_out, *run.omissions]
    return Examination(
        findings,
        mcse,
        run.reference.kind,
        weakest(calibration, design.calibration, "conservative" if doubts else "exact"),
        run.n_replicates,
        () if held_back else tuple(map(_title, absorbed)),
        tuple(omission._replace(variable=outcome.name) for omission in omissions),
        (*notes, *doubts, *design.notes),
    )


def _plan(context: Context, chosen: Chosen) -> tuple[list[_Row], list[Omission]]:
    """List the probes with their shares of the level, and what does not apply."""
    rows, restriction = [], context.subject.restriction
    omissions = [Omission(name, "it was not asked for", "diagnoses=") for name in chosen.left_out]
    for diagnosis, share in chosen.shares.items():
        if restriction and not (
            isinstance(diagnosis, Diagnosis) or diagnosis.name in restriction.diagnoses
        ):
            omissions.append(Omission(diagnosis.name, restriction.why))
            continue
        found = list(diagnosis.probes(context))
        probes = [probe for probe in found if isinstance(probe, Probe)]
        total = sum(probe.weight for probe in probes)
        rows += [_Row(diagnosis.name, probe, share * probe.weight / total) for probe in probes]
        omissions += [
            Omission(_named(diagnosis.name, skipped.by), skipped.why, skipped.remedy)
            for skipped in found
            if isinstance(skipped, Skipped)
        ]
    return rows, omissions


def _measure(features: Mapping[str, Callable[[Sets], Array]], sets: Sets) -> dict[str, Array]:
    return {name: measure(sets) for name, measure in features.items()}


def _ranked(seen: Measured, rows: list[_Row]) -> tuple[tuple[Finding, ...], float, list[_Row]]:
    """Return the findings, the Monte Carlo error of the worst, and the rows that never vary."""
    tested, statistics, shares, constant = [], [], [], []
    for row in rows:
        values, weights = row.probe.statistics(seen)
        if np.ptp(values, axis=1).any():
            tested.append(row)
            statistics.append(values)
            shares.append(row.share * weights / weights.sum())
        else:
            constant.append(row)
    if not tested:
        return (), 0.0, constant
    run, sizes = seen.run, [len(x) for x in shares]
    ranking = rank(np.concatenate(statistics, axis=2), np.concatenate(shares), sizes)
    own = np.split(ranking.by_statistic[:, 0].mean(axis=0), np.cumsum(sizes)[:-1])
    found = []
    for i, row in enumerate(tested):
        description = row.probe.describe(seen, int(own[i].argmax()))
        alone, adjusted = ranking.alone(i, run.tail), ranking.adjusted(i, run.tail)
        finding = _finding(
            run.request.subject.outcome, row.diagnosis, description, alone.pvalue, adjusted.pvalue
        )
        # Many findings tie at the smallest p-value when the misfit is gross.
        order = adjusted.pvalue, finding.small, -ranking.by_question[:, 0, i].mean()
        found.append((order, finding, adjusted.mcse))
    found.sort(key=lambda entry: entry[0])
    return tuple(finding for _, finding, _ in found), found[0][2], constant


def _finding(
    outcome: Outcome, diagnosis: str, description: Description, pvalue: float, adjusted: float
) -> Finding:
    by, effect, profile, words = description
    headline, size, advice = words.filled(by, effect)
    return Finding(
        variable=outcome.name,
        diagnosis=diagnosis,
        by=by,
        effect=effect,
        pvalue=pvalue,
        adjusted_pvalue=adjusted,
        small=abs(effect) < words.small,
        headline=headline,
        size=size,
        where=words.where(profile),
        advice=outcome.advice.get(diagnosis, advice),
        profile=profile,
    )


def _title(row: _Row) -> str:
    return _named(row.diagnosis, row.probe.by)


def _named(diagnosis: str, by: str) -> str:
    return f"{diagnosis} by {by}" if by else diagnosis
