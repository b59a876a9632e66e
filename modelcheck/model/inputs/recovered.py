"""Draw marginalised variables back, where the values cannot be scored without them.

Given the parameters and the data, pymc-extras knows their exact distribution. A draw from it beside
each posterior draw makes a posterior of the model as it was first written.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.model.graph.nodes import graph_of
from modelcheck.model.graph.prior import Prior
from modelcheck.model.inputs.labels import SAMPLE_DIMS, dims_of
from modelcheck.model.inputs.observed import observed_values
from modelcheck.model.inputs.posterior import read_posterior
from modelcheck.model.inputs.source import Source
from modelcheck.model.internals import Foreign, is_foreign
from modelcheck.model.restated.marginal import hidden_in

_DRAWS_AT_ONCE = 100


def with_recovered(source: Source, rng: np.random.Generator) -> Source:
    """Return the source with no marginalised variable left, unless all can stay summed out."""
    model, tree = source.model, source.tree
    marginal = [rv for rv in model.basic_RVs if is_foreign(rv, Foreign.MARGINAL)]
    if all(rv in model.observed_RVs and hidden_in(rv) for rv in marginal):
        return source
    from pymc_extras.marginal import unmarginalize

    for rv in marginal:
        if is_foreign(rv, Foreign.LAPLACE_MARGINAL):
            raise ValueError(
                f"{rv.owner.op.marginalized_name!r} was integrated out of {rv.name!r} by a Laplace "
                "approximation, so the fit has no draws of it. Fit and check the model as it was "
                "before marginalize."
            )
    whole = unmarginalize(model)
    names = [rv.name for rv in whole.free_RVs if rv.name not in model.named_vars]
    if tree is None or "posterior" not in tree.children:
        return replace(source, model=whole)
    drawn = _drawn(tree, model, names, rng)
    if any(rv.owner.op.n_dependent_rvs > 1 for rv in marginal):
        # The package books the joint density of several variables to the first of them.
        tree = tree.drop_nodes("log_likelihood", errors="ignore")
    tree = tree.copy()
    tree["posterior"] = tree["posterior"].to_dataset().assign(drawn)
    note = (
        f"What was marginalised ({', '.join(names)}) is drawn back given the data and each "
        "posterior draw. Its own distribution is checked only if var_names= names it."
    )
    return replace(source, model=whole, tree=tree, notes=(*source.notes, note))


def _drawn(
    tree: xr.DataTree, model: Any, names: list[str], rng: np.random.Generator
) -> dict[str, xr.Variable]:
    from pymc_extras.marginal import conditional

    graph = graph_of(model)
    posterior = read_posterior(tree, model, graph, observed_values(graph))
    model = conditional(model)
    graph = graph_of(model)
    law = Prior(graph, [graph.nodes[name] for name in names], observed_values(graph))
    every = np.arange(len(posterior))
    blocks = np.array_split(every, -(-len(every) // _DRAWS_AT_ONCE))
    parts = [law.draw(posterior.take(rows), len(rows), rng) for rows in blocks]
    found = {}
    for name in names:
        values = np.concatenate([part[name] for part in parts])
        found[name] = xr.Variable(
            (*SAMPLE_DIMS, *dims_of(model, name, values.ndim - 1)),
            values.reshape(posterior.n_chains, -1, *values.shape[1:]),
        )
    return found
