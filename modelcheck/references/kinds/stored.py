"""Replicates that were stored with the fit. Without the model, none can be refitted."""

from dataclasses import dataclass, replace

import numpy as np

from modelcheck.model.inputs.labels import SAMPLE_DIMS
from modelcheck.model.inputs.source import divergence_note
from modelcheck.model.inputs.stored import Draws, StoredSubject
from modelcheck.model.outcome import Outcome
from modelcheck.references.base import Anchor, NoJudge, Reference, Request
from modelcheck.references.judges import RankJudge, n_reference_draws
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array, Params, require_finite
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.importance import leave_one_out_weights
from modelcheck.stats.mixing import FEWEST_DRAWS, WORST_RHAT, disagreement_note, rhat

_FEWEST = 40
_WORST_PARETO_K = 0.7
# So many of a stored variable's columns, and of its draws, show what is wrong with it as a whole.
_SOME_COLUMNS, _SOME_DRAWS = 50, 200
_NO_REFIT = "Stored replicates cannot be refitted. Pass model= for calibration and more power."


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


@dataclass(frozen=True)
class _Scoring:
    """Judges of the replicates and, if it differs, of the data.

    The leave-one-out scores of a ``flexible`` fit depend on each other in a way that no replicate's
    do.
    """

    replicates: RankJudge | None = None
    data: RankJudge | None = None
    flexible: bool = False
    notes: tuple[str, ...] = ()


def stored(request: Request[StoredSubject], kind: str) -> Reference:
    data, outcome, tree = request.subject, request.subject.outcome, request.subject.tree
    group, paired = "prior" if kind == "prior" else "posterior", request.needs.paired
    replicates = _replicates(data, kind, group)
    params = _params(data, group, replicates) if paired else {}
    shuffled, scoring = (
        stream(request.seed, Stream.ANCHORS).permutation(len(replicates)),
        _Scoring(),
    )
    if request.needs.scores:
        size = min(len(replicates) // 2, n_reference_draws(outcome.size, 1000))
        ranked, shuffled = np.sort(shuffled[:size]), shuffled[size:]
        reference = outcome.pick(_read(replicates, ranked))
        if group == "prior":
            scoring = _Scoring(RankJudge(outcome, np.sort(reference, axis=0)))
        else:
            scoring = _posterior_scoring(outcome, data, reference, ranked)
    chosen = np.sort(shuffled[: request.n_replicates])
    anchor = Anchor(
        len(chosen),
        {name: x.take(chosen) for name, x in params.items()},
        data.observed[None],
        _Reader(replicates, params, chosen),
        scoring.replicates or NoJudge(),
        paired=paired,
        observed_judge=scoring.data,
    )
    home = f"{group}_predictive" if f"{group}_predictive" in tree.children else group
    read = f"The replicates of {outcome.name} are {home}[{replicates.array.name!r}]."
    if group == "prior":
        return Reference(group, "exact", [anchor], (read,))
    doubts = [note for note in (divergence_note(tree), _unmixed(data)) if note]
    notes = (_NO_REFIT, read, *scoring.notes, *doubts)
    calibration = "approximate" if scoring.flexible or doubts else "conservative"
    unfitted = Omission("the refit", "there is no model to refit", "model=")
    return Reference(
        group,
        calibration,
        [anchor],
        notes,
        tests_neighbours=not scoring.flexible,
        omissions=(unfitted,),
    )


def _replicates(data: StoredSubject, kind: str, group: str) -> Draws:
    if kind not in ("calibrated", group) or f"{group}_predictive" not in data.replicates:
        raise ValueError(
            f"kind={kind!r} cannot be had from the stored {' and '.join(data.replicates)} alone. "
            "Pass model=."
        )
    replicates = data.replicates[f"{group}_predictive"]
    if len(replicates) < _FEWEST:
        raise ValueError(
            f"There are only {len(replicates)} stored replicates. Store at least {_FEWEST}, or "
            "pass model=."
        )
    if group == "posterior" and _lacks_noise(replicates, data.outcome.name):
        raise ValueError(
            f"The stored {replicates.array.name!r} has no noise of its own, so it holds fitted "
            f"values and not replicates of {data.outcome.name!r}. Store draws from the likelihood, "
            "or pass model=."
        )
    return replicates


def _lacks_noise(replicates: Draws, name: str) -> bool:
    """Recognise fitted means: many columns that move together, as few parameters move them."""
    some = _some_columns(replicates)
    x = some.take(np.arange(min(len(some), _SOME_DRAWS))).astype(float)
    x = x.reshape(len(x), -1)
    if not np.isfinite(x).all():
        return False
    varied = x[:, np.ptp(x, axis=0) > 0]
    if not varied.size:
        # Rare events may never occur in these draws, but then every value is the same.
        return bool(np.ptp(x) > 0)
    if replicates.array.name == name or not (varied % 1).any():
        return False
    spreads = np.linalg.svdvals((varied - varied.mean(axis=0)) / varied.std(axis=0))
    # Noise leaves no direction a thousand times narrower than the widest, but for fixed totals.
    return bool(3 * np.sum(spreads > 1e-3 * spreads[0]) < len(spreads))


def _some_columns(draws: Draws) -> Draws:
    own = [dim for dim in draws.array.dims if dim not in SAMPLE_DIMS]
    each = int(np.ceil(_SOME_COLUMNS ** (1 / max(1, len(own)))))
    return Draws(
        draws.array.isel({d: slice(0, None, -(-draws.array.sizes[d] // each) or 1) for d in own})
    )


def _unmixed(data: StoredSubject) -> str | None:
    """Say so if the chains disagree. With swapped labels they still agree on the likelihood."""

    def worst(draws: Draws) -> float:
        if draws.shape[1] < FEWEST_DRAWS or draws.array.dtype.kind not in "iuf":
            return 1.0
        values = _some_columns(draws).array.values.reshape(*draws.shape[:2], -1)
        values = values[..., np.isfinite(values).all(axis=(0, 1))]
        return float(rhat(values).max()) if values.size else 1.0

    if data.log_likelihood:
        found = {f"the log_likelihood of {data.outcome.name!r}": worst(data.log_likelihood)}
    else:
        found = {repr(name): worst(x) for name, x in data.params.get("posterior", {}).items()}
    on = max(found, key=found.__getitem__, default=None)
    return disagreement_note(found[on], on) if on and found[on] > WORST_RHAT else None


def _params(data: StoredSubject, group: str, replicates: Draws) -> dict[str, Draws]:
    params = data.params.get(group, {})
    if group == "prior" or not params or any(len(x) != len(replicates) for x in params.values()):
        raise ValueError(
            "A statistic f(y, params) needs the posterior draw behind each stored replicate. "
            "Pass model=."
        )
    return params


def _read(replicates: Draws, indices: Array) -> Array:
    values = replicates.take(indices)
    require_finite(
        f"A block of the stored {replicates.array.name!r}", values, "Draw the replicates again."
    )
    return values.astype(np.int64) if values.dtype == bool else values


def _posterior_scoring(
    outcome: Outcome, data: StoredSubject, reference: Array, ranked: Array
) -> _Scoring:
    """Choose how to score among the ``reference`` draws, whose numbers are ``ranked``.

    A fit draws each predictive distribution towards its own observation. Unless it has few
    parameters, the data must be scored leaving each value out, or else by no row's own
    distribution.
    """
    n, order = outcome.size, np.argsort(reference, axis=0)
    plain, few = RankJudge(outcome, np.take_along_axis(reference, order, axis=0)), np.sqrt(n) / 2
    pointwise = data.log_likelihood
    if pointwise and len(pointwise) == len(data.replicates["posterior_predictive"]):
        log_likelihood = outcome.pick(_read(pointwise, ranked))
        if (weights := _loo_weights(log_likelihood)) is not None:
            below = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
            weighted = replace(plain, cumulative=np.vstack([np.zeros(n), below / below[-1]]))
            flexible = bool(np.median(log_likelihood.var(axis=0)) * n > few)
            note = "The data are scored with leave-one-out weights."
            return _Scoring(plain, weighted, flexible, (note,))
    posterior = data.params.get("posterior", {})
    if posterior and sum(np.prod(x.shape[2:]) for x in posterior.values()) <= few:
        return _Scoring(plain)
    shares = (np.arange(len(reference)) + 1) / (len(reference) + 1)
    pooled = np.quantile(reference, shares, method="lower")
    note = "Without a usable log_likelihood, all rows share one scale, which has less power."
    return _Scoring(RankJudge(outcome, np.repeat(pooled[:, None], n, axis=1)), notes=(note,))


def _loo_weights(log_likelihood: Array) -> Array | None:
    """Return Pareto-smoothed weights (draws, n), or None if too many rows' are unreliable."""
    log_weights, shapes = leave_one_out_weights(log_likelihood.T)
    return np.exp(log_weights.T) if np.mean(shapes > _WORST_PARETO_K) <= 0.05 else None
