"""Recognise draws that cannot serve as anchors."""

import numpy as np

from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array
from modelcheck.stats.mixing import FEWEST_DRAWS, WORST_RHAT, disagreement_note, rhat

_MOST_DRAWS = 200
_MOST_COLUMNS = 2000


def require_mixed(likelihood: Likelihood, posterior: Posterior) -> None:
    """Raise unless the chains agree on what the likelihood depends on."""
    names = [node.name for node in likelihood.graph.lineage(likelihood.node.dist)]
    if not names:
        return
    if posterior.n_draws < FEWEST_DRAWS or all(
        (posterior.draws[name] == posterior.draws[name][0]).all() for name in names
    ):
        raise ValueError(
            f"The posterior has too few distinct draws ({posterior.n_draws} per chain), as from "
            "find_MAP, and the calibrated reference needs real ones. Fit with pm.sample, or use "
            'kind="plugin" with params=.'
        )
    # Chains of trees never agree, so no length of run would end a refusal. They get a doubt.
    if not likelihood.trees and (note := _unmixed(likelihood, posterior)):
        raise ValueError(note)


def doubts_about(likelihood: Likelihood, posterior: Posterior) -> tuple[str, ...]:
    """Give the reasons why the draws may not follow the posterior."""
    trees = [
        f"The trees of {name} cannot be refitted, and their sampler only approximates the "
        "posterior. The data are judged against a few draws of them, which hide faults of the mean."
        for name in likelihood.trees
    ]
    return tuple(filter(None, (*trees, posterior.doubt, _unmixed(likelihood, posterior))))


def _unmixed(likelihood: Likelihood, posterior: Posterior) -> str | None:
    lineage = likelihood.graph.lineage(likelihood.node.dist)
    names = [node.name for node in lineage if node.name in posterior.draws and not node.is_trees]
    if not names or posterior.n_draws < FEWEST_DRAWS:
        return None
    every = np.arange(len(posterior)).reshape(posterior.n_chains, -1)
    kept = every[:, :: -(-posterior.n_draws // _MOST_DRAWS)]
    if _worst({name: posterior.draws[name][kept] for name in names})[1] <= WORST_RHAT:
        return None
    name, worst = _worst({name: posterior.draws[name][every] for name in names}, None)
    # Held-out rows may have effects of their own, of which the fit has no draws.
    if worst > WORST_RHAT and likelihood.logp_graph is not None and len(names) == len(lineage):
        # Chains that swap a mixture's labels disagree on parameters, but not on the likelihood.
        pointwise = []
        for rows in np.array_split(kept.ravel(), -(-kept.size * likelihood.template.size // 2**20)):
            params = posterior.take(rows)
            logp = likelihood.logp(params, likelihood.observed(params))
            pointwise.append(
                _some_columns(
                    np.broadcast_to(logp, (len(rows), *logp.shape[1:])).reshape(len(rows), -1),
                    _MOST_COLUMNS,
                )
            )
        worst = min(worst, rhat(np.concatenate(pointwise).reshape(*kept.shape, -1)).max())
    on = f"the likelihood of {likelihood.outcome.name!r}, worst through {name!r}"
    return disagreement_note(worst, on) if worst > WORST_RHAT else None


def _worst(draws: dict[str, Array], limit: int | None = _MOST_COLUMNS) -> tuple[str, float]:
    found = {
        name: rhat(_some_columns(x.reshape(*x.shape[:2], -1), limit)).max(initial=1.0)
        for name, x in draws.items()
        if x.size
    }
    name = max(found, key=found.__getitem__)
    return name, found[name]


def _some_columns(x: Array, limit: int | None) -> Array:
    return x if limit is None else x[..., :: -(-x.shape[-1] // limit)]
