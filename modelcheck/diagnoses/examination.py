"""Run the chosen diagnoses on one variable, and rank them together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from modelcheck.diagnoses.base import Context, Description, Explanation, Measured, Probe, Skipped
from modelcheck.diagnoses.catalogue import Chosen
from modelcheck.diagnoses.causes import Candidate, find_causes, working_scores
from modelcheck.diagnoses.custom import Diagnosis
from modelcheck.diagnoses.portraits.painter import Painter
from modelcheck.diagnoses.repairs.code import CodeWriter
from modelcheck.diagnoses.repairs.formula import FormulaWriter
from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.residuals import residuals_of
from modelcheck.diagnoses.stability import MOMENTS, anchor_disagreement
from modelcheck.diagnoses.weighing import Row, Together, Weighed
from modelcheck.model.design.design import Design
from modelcheck.model.design.spelling import spelling_of
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Outcome
from modelcheck.references.base import Reference, Request, Sets
from modelcheck.references.engine import measured, pilot_sets
from modelcheck.results.finding import Finding
from modelcheck.results.omission import Omission
from modelcheck.results.portrait import Portrait
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Working
from modelcheck.stats.ranking.combine import sidak

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

# A first look settles the matter if its p-value is above this, and above this multiple of alpha.
_PLAIN_FIT, _PLAIN_MULTIPLE = 0.15, 3
# From this many rows the later replicates take many seconds, and a gross misfit does without them.
_MANY_ROWS = 100_000


@dataclass(frozen=True)
class Examination:
    """The findings on one variable, worst first, with p-values adjusted among themselves.

    ``guesses`` names any guessed structure behind each finding. ``is_beyond_all`` says that no
    replicate was as extreme as the data, so that only their number limits the p-value.
    """

    findings: tuple[Finding, ...]
    guesses: tuple[str, ...]
    hints: tuple[Finding, ...]
    mcse: float
    is_beyond_all: bool
    kind: str
    calibration: str
    n_replicates: int
    by_construction: tuple[str, ...]
    not_examined: tuple[Omission, ...]
    notes: tuple[str, ...]
    explanations: tuple[Explanation, ...]
    scores: Callable[[], Working]
    writer: Callable[[], Writer]
    paint: Callable[[Sequence[Finding], int], tuple[Portrait | None, tuple[Finding, ...]]]
    portrait: Portrait | None = None

    def explained(self, n_flagged: int) -> "Examination":
        """Give the first findings causes, repairs and pictures. Among ties, causes come first."""
        findings = list(self.findings)
        candidates = [
            Candidate(f.diagnosis, x)
            for f, x in zip(findings[:n_flagged], self.explanations, strict=False)
        ]
        causes = find_causes(candidates, self.scores)
        for i, cause in causes.items():
            title, repair = findings[cause].title * (cause != i), self.explanations[i].repair
            findings[i] = replace(
                findings[i], explained_by=title, repair=repair(self.writer()) if repair else ""
            )
        order = sorted(
            causes, key=lambda i: (findings[i].adjusted_pvalue, causes[i] != i, findings[i].small)
        )
        order += range(n_flagged, len(findings))
        portrait, named = self.paint([findings[i] for i in order], n_flagged)
        return replace(
            self,
            portrait=portrait,
            findings=named,
            guesses=tuple(self.guesses[i] for i in order),
        )


class _Ranked(NamedTuple):
    finding: Finding
    guess: str
    mcse: float
    is_beyond_all: bool
    explanation: Explanation


def examine(
    reference: Reference,
    request: Request,
    design: Design,
    chosen: Chosen,
    others: Sequence[Subject],
    alpha: float,
    pictures: bool,
) -> Examination:
    """Look for misfit in the request's variable. ``others`` holds it and all checked beside it."""
    outcome, pilot = request.subject.outcome, pilot_sets(reference, request)
    context = Context(request.subject, design, reference, pilot, others)
    rows, omissions = _plan(context, chosen)
    features = [MOMENTS, *(feature for row in rows for feature in row.probe.features)]
    painter = Painter(context) if pictures else None
    measure = partial(_measure, {f.name: f.measure for f in features}, painter)
    level, weighed = sidak(alpha, len(others)), lru_cache(1)(partial(Weighed.of, rows))
    run = measured(reference, request, measure, lambda x: _is_plain(weighed(x), alpha, len(others)))
    seen, absorbed, verdict, aside = weighed(run)
    ranked, hints = _described(seen, verdict, level), _described(seen, aside, level)
    omissions += [Omission(_title(row), "it is the same in every data set") for row in verdict.flat]
    left = [*verdict.rows, *aside.rows]
    calibration, notes = run.calibration(anchor_disagreement(seen, verdict))
    doubts = [doubt for row in left if (doubt := row.probe.doubt(seen))]
    findings = tuple(entry.finding for entry in ranked)
    # A prior that holds the parameters back leaves unfitted what the refit would absorb.
    held_back = any(f.diagnosis == "prior conflict" and f.adjusted_pvalue <= 0.05 for f in findings)
    omissions += [*design.left_out, *run.omissions]
    scores = cache(partial(working_scores, context, seen))
    return Examination(
        findings,
        tuple(entry.guess for entry in ranked),
        tuple(entry.finding for entry in hints),
        ranked[0].mcse if ranked else 0.0,
        bool(ranked) and ranked[0].is_beyond_all,
        run.reference.kind,
        weakest(calibration, design.calibration, "conservative" if doubts else "exact"),
        run.n_replicates,
        () if held_back else tuple(_title(row) for row in absorbed if not row.probe.is_hint),
        tuple(omission._replace(variable=outcome.name) for omission in omissions),
        (*notes, *doubts, *design.notes),
        tuple(entry.explanation for entry in ranked),
        scores,
        cache(partial(_writer, context, scores)),
        partial(painter.painted, run) if painter else lambda findings, _: (None, tuple(findings)),
    )


def _is_plain(first: Weighed, alpha: float, n_variables: int) -> bool:
    """Say whether more replicates could hardly change the verdict."""
    if first.least_pvalue > sidak(min(1.0, max(_PLAIN_FIT, _PLAIN_MULTIPLE * alpha)), n_variables):
        return True
    # The look must be able to flag lesser findings too.
    run = first.seen.run
    is_fine = 4 / (run.n_replicates + 1) <= sidak(alpha, n_variables)
    return run.request.subject.outcome.size >= _MANY_ROWS and is_fine and first.is_gross


def _writer(context: Context, scores: Callable[[], Working]) -> Writer:
    subject, design = context.subject, context.design
    if isinstance(subject, StoredSubject) or subject.latent:
        return Writer(subject, design, scores)
    if subject.source.formula:
        return FormulaWriter(subject, design, scores, subject.source.formula)
    per_sd = residuals_of(context).scales[0].per_sd
    return CodeWriter(
        subject, design, scores, spelling_of(cast("ModelledSubject", subject)), per_sd
    )


def _plan(context: Context, chosen: Chosen) -> tuple[list[Row], list[Omission]]:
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
        for probe in probes:
            total = sum(other.weight for other in probes if other.is_hint == probe.is_hint)
            rows.append(Row(diagnosis.name, probe, share * probe.weight / total))
        omissions += [
            Omission(_named(diagnosis.name, skipped.by), skipped.why, skipped.remedy)
            for skipped in found
            if isinstance(skipped, Skipped)
        ]
    return rows, omissions


def _measure(
    features: Mapping[str, Callable[[Sets], Array]], painter: Painter | None, sets: Sets
) -> dict[str, Array]:
    found = {name: measure(sets) for name, measure in features.items()}
    return found | painter.measure(sets) if painter else found


def _described(seen: Measured, together: Together, level: float) -> list[_Ranked]:
    """Describe some rows that were ranked together, worst first."""
    (tested, statistics, ranking, _), run = together, seen.run
    if ranking is None:
        return []
    sizes = [x.shape[2] for x in statistics]
    own = np.split(ranking.by_statistic[:, 0].mean(axis=0), np.cumsum(sizes)[:-1])
    levels, found = np.split(ranking.levels(level), np.cumsum(sizes)[:-1]), []
    # Elsewhere the replicates vary more than the data would, and say nothing of the power.
    shows_power = (
        run.reference.kind in ("calibrated", "frequentist") and not run.reference.multiplied
    )
    for i, row in enumerate(tested):
        description = row.probe.describe(seen, int(own[i].argmax()), levels[i])
        if not shows_power:
            description = description._replace(detectable=np.nan)
        alone, adjusted = ranking.alone(i, run.tail), ranking.adjusted(i, run.tail)
        finding = _finding(
            run.request.subject.outcome, row.diagnosis, description, alone.pvalue, adjusted.pvalue
        )
        if adjusted.pvalue <= level and not finding.profile.outside.any():
            finding = replace(finding, evidence=_evidence(statistics[i][..., own[i].argmax()]))
        evidence = ranking.by_question[:, :1, i]
        is_beyond_all = bool((evidence > ranking.overall[:, 1:]).all())
        # Beyond all replicates the p-value is at its floor, whatever the scale.
        unsure = 0 if is_beyond_all else min(1, ranking.scale_error(i))
        mcse = float(np.hypot(adjusted.mcse, unsure * adjusted.pvalue * (1 - adjusted.pvalue)))
        # Many findings tie at the smallest p-value when the misfit is gross.
        order = adjusted.pvalue, finding.small, -evidence.mean()
        found.append(
            (
                order,
                _Ranked(
                    finding,
                    description.guess,
                    mcse,
                    is_beyond_all,
                    description.explanation,
                ),
            )
        )
    return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]


def _evidence(statistic: Array) -> tuple[float, ...]:
    """Standardise a statistic (anchors, sets), and keep the data's with 400 replicates' or so."""
    null = statistic[:, 1:]
    centre, spread = null.mean(axis=1, keepdims=True), null.std(axis=1, keepdims=True)
    values = (statistic - centre) / np.maximum(spread, 1e-9 * np.abs(statistic).max())
    some = values[:, 1 : 1 + max(1, 400 // len(values))]
    return tuple(np.append(values[:, 0].mean(), some).round(2).tolist())


def _finding(
    outcome: Outcome, diagnosis: str, description: Description, pvalue: float, adjusted: float
) -> Finding:
    by, effect, profile, words, small, *_ = description
    headline, size, advice = words.filled(by, effect)
    detectable = float(description.detectable)
    return Finding(
        variable=outcome.name,
        diagnosis=diagnosis,
        by=by,
        effect=effect,
        pvalue=pvalue,
        adjusted_pvalue=adjusted,
        small=abs(effect) < words.small if small is None else small,
        headline=headline,
        size=size,
        where=words.where(profile),
        advice=outcome.advice.get(diagnosis, advice),
        profile=profile,
        detectable=detectable,
        detectable_size=words.filled(by, detectable)[1] if np.isfinite(detectable) else "",
    )


def _title(row: Row) -> str:
    return _named(row.diagnosis, row.probe.by)


def _named(diagnosis: str, by: str) -> str:
    return f"{diagnosis} by {by}" if by else diagnosis
