"""Replicates that were stored with the fit. Without the model, none can be refitted."""

from dataclasses import dataclass

import numpy as np

from modelcheck.model.outcome import Outcome
from modelcheck.model.stored import Draws, Stored
from modelcheck.references.base import Anchor, Params, Reference, Request
from modelcheck.references.judges import RankJudge, n_reference_draws
from modelcheck.stats.arguments import Array, require_finite
from modelcheck.stats.blocks import stream

_FEWEST = 40
_WORST_PARETO_K = 0.7


@dataclass(frozen=True)
class _Reader:
    replicates: Draws
    params: dict[str, Draws]
    chosen: Array

    def __call__(self, rows: range, rng: np.random.Generator) -> tuple[Params, Array]:
        indices = self.chosen[rows.start : rows.stop]
        return {name: x.take(indices) for name, x in self.params.items()}, _read(
            self.replicates, indices
        )


def stored(request: Request, kind: str) -> Reference:
    data, outcome = request.subject.stored, request.subject.outcome
    assert data is not None
    group = "prior" if kind == "prior" else "posterior"
    if kind not in ("calibrated", group) or f"{group}_predictive" not in data.replicates:
        raise ValueError(
            f"kind={kind!r} cannot be had from the stored {' and '.join(data.replicates)} alone. "
            "Pass model=."
        )
    replicates, paired = data.replicates[f"{group}_predictive"], request.uses == "params"
    if len(replicates) < _FEWEST:
        raise ValueError(
            f"There are only {len(replicates)} stored replicates. Store at least {_FEWEST}, or "
            "pass model=."
        )
    params = data.params.get(group, {}) if paired else {}
    if paired and (
        group == "prior"
        or not params
        or any(x.array.shape[:2] != replicates.array.shape[:2] for x in params.values())
    ):
        raise ValueError(
            "A statistic f(y, params) needs the posterior draw behind each stored replicate. "
            "Pass model=."
        )
    shuffled = stream(request.seed, 10).permutation(len(replicates))
    n_ranked = (
        min(len(replicates) // 2, n_reference_draws(outcome.size, 1000))
        if request.uses == "scores"
        else 0
    )
    ranked, chosen = (
        np.sort(shuffled[:n_ranked]),
        np.sort(shuffled[n_ranked:][: request.n_replicates]),
    )
    own = {name: x.take(chosen) for name, x in params.items()}
    calibration, notes, flexible = "exact", [], False
    judges: tuple[RankJudge | None, RankJudge | None] = None, None
    if group == "posterior":
        calibration = "conservative"
        notes.append(
            "Stored replicates cannot be refitted. Pass model= for a calibrated p-value and more "
            "power."
        )
    if n_ranked:
        reference = outcome.pick(_read(replicates, ranked))
        if group == "prior":
            judges = RankJudge(outcome, np.sort(reference, axis=0)), None
        else:
            judges, flexible, note = _posterior_judges(outcome, data, reference, ranked)
            notes += [note] if note else []
            calibration = "approximate" if flexible else calibration
    anchor = Anchor(
        len(chosen),
        own,
        data.observed[None],
        _Reader(replicates, params, chosen),
        judges[0],
        paired=paired,
        observed_judge=judges[1],
    )
    return Reference(group, calibration, [anchor], tuple(notes), tests_neighbours=not flexible)


def _read(replicates: Draws, indices: Array) -> Array:
    values = replicates.take(indices)
    require_finite(
        f"A block of the stored {replicates.array.name!r}", values, "Draw the replicates again."
    )
    return values.astype(np.int64) if values.dtype == bool else values


def _posterior_judges(
    outcome: Outcome, data: Stored, reference: Array, ranked: Array
) -> tuple[tuple[RankJudge, RankJudge | None], bool, str]:
    """Return judges for the replicates and for the data, whether the fit is flexible, and a note.

    A fit draws each predictive distribution towards its own observation. Unless it has few
    parameters, the data must be scored leaving each value out, or else by no row's own
    distribution.
    """
    n, order = outcome.size, np.argsort(reference, axis=0)
    plain, few = RankJudge(outcome, np.take_along_axis(reference, order, axis=0)), np.sqrt(n) / 2
    if (
        data.log_likelihood
        and data.log_likelihood.array.shape[:2]
        == data.replicates["posterior_predictive"].array.shape[:2]
    ):
        from arviz_stats.base import array_stats

        log_likelihood = outcome.pick(_read(data.log_likelihood, ranked))
        flat = np.ptp(log_likelihood, axis=0) < 1e-9
        log_weights, shapes = np.zeros_like(log_likelihood), np.zeros(n)
        if not flat.all():
            smoothed, shapes[~flat] = array_stats.psislw(log_likelihood[:, ~flat].T, axis=-1)
            log_weights[:, ~flat] = smoothed.T
        if np.mean(shapes > _WORST_PARETO_K) <= 0.05:
            weights = np.take_along_axis(
                np.exp(log_weights - log_weights.max(axis=0)), order, axis=0
            ).cumsum(axis=0)
            cumulative = np.vstack([np.zeros(n), weights / weights[-1]])
            flexible = np.median(log_likelihood.var(axis=0)) * n > few
            return (
                (plain, RankJudge(outcome, plain.ordered, cumulative)),
                flexible,
                "The data are scored with leave-one-out weights.",
            )
    posterior = data.params.get("posterior", {})
    if posterior and sum(int(np.prod(x.array.shape[2:])) for x in posterior.values()) <= few:
        return (plain, None), False, ""
    pooled = np.quantile(
        reference, (np.arange(len(reference)) + 1) / (len(reference) + 1), method="lower"
    )
    note = "Without a usable log_likelihood, all rows share one scale, which has less power."
    return (RankJudge(outcome, np.repeat(pooled[:, None], n, axis=1)), None), False, note
