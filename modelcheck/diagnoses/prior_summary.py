"""Speak of the prior: its range on the data's scale, and which part is too wide or too narrow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from modelcheck.diagnoses.catalogue import Chosen
from modelcheck.diagnoses.custom import Diagnosis
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Support
from modelcheck.results.check import CheckResult
from modelcheck.results.prior_summary import CENTRAL, OUTSIDE, PriorSummary, Shortfall
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.prior_width import Implied, data_scale, excess, piled_share, quantiles

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

# The draws and the rows that are kept: shares are then known to a percent or two.
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_ROWS, _CELLS = 1000, 200, 2000, 500_000
# The limits of a prior lie further out, and need more, but no data sets.
_PARAMETER_DRAWS, _PARAMETER_CELLS = 4000, 2_000_000
# A prior from near zero whose upper limit is this many times the value needed misses it by being
# wide. Its lower limit is then no narrowness to mend.
_SPAN = 100
# With fewer rows, a data set's share of ones is often 0 or 1 by chance.
_FEWEST_FOR_SHARES = 10
# Rank correlations over stored draws: one that is no accident, and one that leaves room for no
# other cause.
_RELATED, _DECISIVE = 0.3, 0.8


class _Blame(NamedTuple):
    wide: Sequence[str] = ()
    shortfalls: Sequence[Shortfall] = ()
    unnamed: str = ""


class _Drawn(NamedTuple):
    """Replicates, which of them are impossible, and the search for the priors responsible.

    ``blame`` takes the measure of width if the prior is too wide, and whether it was rejected.
    ``sprawling`` names the priors that are too wide on their own scale.
    """

    implied: Implied
    impossible: Array
    blame: Callable[[Callable[[Implied], float] | None, bool], _Blame]
    sprawling: Sequence[str] = ()


def with_priors(result: CheckResult, subjects: Sequence[Subject], chosen: Chosen) -> CheckResult:
    """Add the summaries to a check of the prior, and their advice to its built-in findings."""
    # With no parameter there is no prior to blame, and the findings speak for themselves.
    if result.kind != "prior" or not any(map(_has_parameters, subjects)):
        return result
    own = {diagnosis.name for diagnosis in chosen.shares if isinstance(diagnosis, Diagnosis)}
    rejected, priors = {finding.variable for finding in result.flagged}, {}
    for i, subject in enumerate(subjects):
        name, rng = subject.outcome.name, stream(result.random_seed, Stream.PRIOR_SUMMARY, i)
        priors[name] = summarise_prior(subject, name in rejected, rng)
    findings = [
        f if f.diagnosis in own else replace(f, advice=priors[f.variable].advice, repair="")
        for f in result.findings
    ]
    return replace(result, priors=tuple(priors.values()), findings=tuple(findings))


def _has_parameters(subject: Subject) -> bool:
    if isinstance(subject, StoredSubject):
        return True
    likelihood = cast("ModelledSubject", subject).likelihood
    return bool(likelihood.graph.lineage(likelihood.node.dist))


def summarise_prior(subject: Subject, is_rejected: bool, rng: np.random.Generator) -> PriorSummary:
    """Describe the prior of one variable from a few draws of its own."""
    n, y = subject.outcome.size, subject.y.astype(float)
    rows = np.sort(rng.permutation(n)[:_MOST_ROWS])
    size = int(np.clip(_CELLS // n, _FEWEST_DRAWS, _MOST_DRAWS))
    if isinstance(subject, StoredSubject):
        drawn = _from_stored(subject, rows, size, rng)
    else:
        drawn = _from_model(cast("ModelledSubject", subject), rows, size, rng)
    values = drawn.implied.values
    support = subject.outcome.support or Support.of_replicates(
        np.append(values[np.isfinite(values)], y)
    )
    category, shown, data = None, values.ravel(), (y.min(), y.max())
    if support in (Support.BINARY, Support.ORDERED, Support.NOMINAL):
        labels, counts = np.unique(y, return_counts=True)
        category = 1 if support is Support.BINARY else int(labels[counts.argmax()])
        shown, data = (values == category).mean(axis=1), ((y == category).mean(),) * 2
    width = partial(_excess, support, data_scale(y, support is not Support.CONTINUOUS))
    is_too_wide = width(drawn.implied) >= 1
    blame = _Blame(drawn.sprawling)
    if is_too_wide or is_rejected:
        blame = drawn.blame(width if is_too_wide else None, is_rejected)
    low, high = quantiles(shown, [(1 - CENTRAL) / 2, (1 + CENTRAL) / 2])
    side = int(y.max() > 0) - int(y.min() < 0)
    chances = _with_chances(support, drawn.implied).chances
    return PriorSummary(
        variable=subject.outcome.name,
        low=low,
        high=high,
        data_low=data[0],
        data_high=data[1],
        category=category,
        impossible=drawn.impossible.mean(),
        wrong_side=np.mean(np.sign(values) * side < 0),
        piled=None if chances is None else piled_share(chances),
        is_too_wide=is_too_wide or bool(blame.wide),
        too_wide=tuple(blame.wide),
        is_rejected=is_rejected,
        shortfalls=tuple(blame.shortfalls),
        unnamed=blame.unnamed,
    )


def _excess(support: Support, scale: float, implied: Implied) -> float:
    return excess(_with_chances(support, implied), scale)


def _with_chances(support: Support, implied: Implied) -> Implied:
    """Let each set's share of ones stand in for chances that are not known."""
    values, chances = implied
    if chances is not None or support is not Support.BINARY or values.shape[1] < _FEWEST_FOR_SHARES:
        return implied
    return Implied(values, _either_way(values.mean(axis=1, keepdims=True)))


def _either_way(chance: Array) -> Array:
    return np.stack([1 - chance, chance], axis=-1)


def _from_model(
    subject: "ModelledSubject", rows: Array, size: int, rng: np.random.Generator
) -> _Drawn:
    # Stored replicates need no PyMC, which is slow to import.
    from modelcheck.model.priors.blame import sprawling_priors, widest_priors
    from modelcheck.model.priors.limits import fit_within_limits, roles_of
    from modelcheck.model.priors.simulation import PriorPredictive

    likelihood = subject.likelihood
    predictive = PriorPredictive(likelihood, rows)
    params = predictive.prior.draw_constrained(size, rng)
    sprawling = sprawling_priors(likelihood, params)

    def blame(width: Callable[[Implied], float] | None, is_rejected: bool) -> _Blame:
        if not likelihood.graph.lineage(likelihood.node.dist):
            return _Blame(unnamed=f"The likelihood of {subject.outcome.name} has no parameter.")
        cells = sum(likelihood.example[node.name].size for node in predictive.prior.nodes)
        count = int(np.clip(_PARAMETER_CELLS // cells, _FEWEST_DRAWS, _PARAMETER_DRAWS))
        draws = predictive.prior.draw_constrained(count, rng)
        roles = roles_of(likelihood, draws)
        fit = fit_within_limits(likelihood, roles, draws)
        wide = []
        if width:
            wide = widest_priors(predictive, roles, draws, fit and fit.params, width, rng)
        wide += [name for name in sprawling if name not in wide]
        if not is_rejected:
            return _Blame(wide)
        if fit is None:
            why = "No prior can be named as too narrow, since the model cannot be optimised."
            return _Blame(wide, unnamed=why)
        wide += [x.name for x in fit.shortfalls if x.name not in wide and _misses_by_width(x)]
        return _Blame(wide, [x for x in fit.shortfalls if x.name not in wide])

    return _Drawn(*predictive.implied(params, size, rng), blame, sprawling)


def _misses_by_width(x: Shortfall) -> bool:
    return x.needed is not None and 0 < x.needed < x.low and x.high > _SPAN * x.low


def _from_stored(
    subject: StoredSubject, rows: Array, size: int, rng: np.random.Generator
) -> _Drawn:
    replicates, outcome = subject.replicates["prior_predictive"], subject.outcome
    chosen = np.sort(rng.permutation(len(replicates))[:size])
    sets = outcome.pick(replicates.take(chosen))
    values, chances, params = sets[:, rows].astype(float), None, {}
    for name, stored in subject.params.get("prior", {}).items():
        if len(stored) != len(replicates) or stored.array.dtype.kind not in "iuf":
            continue
        x = stored.take(chosen)
        # What has a value for each row is a predictor, and has no prior of its own.
        if stored.shape[2:] != outcome.shape:
            params[name] = x.reshape(len(x), -1)
        elif _are_chances(p := outcome.pick(x)[:, rows], values):
            chances = _either_way(p)
    blame = partial(_blame_stored, params, Implied(values, chances), subject.y[rows])
    return _Drawn(Implied(values, chances), ~np.isfinite(sets).all(axis=1), blame)


def _are_chances(p: Array, values: Array) -> bool:
    """Say whether binary replicates were drawn with the chances ``p``, in every tenth of them."""
    if not (np.isin(values, (0, 1)).all() and ((p >= 0) & (p <= 1)).all()):
        return False
    tenth = np.rint(10 * p).astype(int).ravel()
    errors, variances = (np.bincount(tenth, x.ravel()) for x in (values - p, p * (1 - p)))
    return bool((np.abs(errors) <= 5 * np.sqrt(variances) + 1).all())


def _blame_stored(
    params: Params,
    implied: Implied,
    y: Array,
    width: Callable[[Implied], float] | None,
    is_rejected: bool,
) -> _Blame:
    """Name the parameters that move with the fault. Without the model, none can be changed."""
    values, wide, shortfalls = np.nan_to_num(implied.values, posinf=1e100, neginf=-1e100), [], []
    if width:
        reach = np.abs(values - y.mean()).mean(axis=1)
        if implied.chances is not None:
            reach = implied.chances.max(axis=-1).mean(axis=1)
        elif np.isin(values, (0, 1)).all():
            reach = np.abs(values.mean(axis=1) - 0.5)
        related = {
            name: max(_related(np.abs(x).max(axis=1), reach), _related(x.mean(axis=1), reach))
            for name, x in params.items()
        }
        # A lesser prior moves with the fault a little too.
        least = max(_RELATED, max(related.values(), default=0) / 2)
        wide = sorted((name for name, x in related.items() if x > least), key=lambda n: -related[n])
    finite = np.isfinite(implied.values).all(axis=1)
    means, tails = values[finite].mean(axis=1), [OUTSIDE / 2, 1 - OUTSIDE / 2]
    if is_rejected and len(means) and not OUTSIDE / 2 < np.mean(means < y.mean()) < tails[1]:
        for name, x in params.items():
            if name not in wide and x.shape[1] == 1 and _related(x[finite, 0], means) > _DECISIVE:
                first, last = quantiles(x[:, 0], tails).tolist()
                shortfalls.append(Shortfall(name, "", first, last, None))
    why = "Stored replicates show only what moves with a fault. Pass model= to test each prior."
    return _Blame(wide, shortfalls, why)


def _related(a: Array, b: Array) -> float:
    """Return the size of a rank correlation, and zero where either is constant."""
    from scipy.stats import spearmanr

    varies = (a != a[0]).any() and (b != b[0]).any()
    return float(np.nan_to_num(abs(spearmanr(a, b).statistic))) if varies else 0.0
