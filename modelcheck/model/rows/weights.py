"""A likelihood whose terms are multiplied by weights.

The counts of a frequency table stand for repeated rows, and are checked as such. Any other weights
are taken for survey weights, which multiply every sum and the refit.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from modelcheck.model.design.columns import Column
from modelcheck.model.forms import form_of
from modelcheck.model.graph.densities import derived, logp_graph
from modelcheck.model.graph.families import parameters, rebuilt
from modelcheck.model.graph.nodes import ModelGraph, Node, operations
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.subject import Restriction
from modelcheck.model.internals import (
    CheckParameterValue,
    CustomDistRV,
    CustomSymbolicDistRV,
    Op,
    is_a,
    made_by,
)
from modelcheck.model.likelihood import Likelihood
from modelcheck.model.rows.at_risk import followed_in_time
from modelcheck.model.rows.restrictions import SUMS_OF_SCORES, candidates, restricted, same_groups
from modelcheck.model.rows.surgery import (
    known,
    observed_as,
    only_rows,
    two_points,
    with_variable,
)
from modelcheck.runtime.arguments import Array
from modelcheck.stats.stopping import is_monotone

# Repeated rows cost what the long data would. Beyond this many, that is too much to do unasked.
MOST_ROWS = 2_000_000
# In a table, at least this share of the rows have covariates that another row has too.
_SHARING = 0.2
# Tabulated values lie on a grid, with at most this many steps for each distinct value.
_STEPS_PER_VALUE = 10


def weighted(subject: ModelledSubject, rng: np.random.Generator) -> ModelledSubject | None:
    """Return the subject with its weights taken out of the likelihood, or None if it has none."""
    old = subject.likelihood
    if not is_a(old.node.dist, CustomDistRV, CustomSymbolicDistRV) or old.logp_graph is None:
        return None
    graph, node = old.graph.once(("unweighted", old.node), lambda: _unweighted(old))
    weights = None if node is old.node else _weights(old, graph, node)
    if weights is None:
        _refuse_without_law(old)
        return None
    name = subject.outcome.name
    if old.template.ndim != 1 or subject.outcome.positions is not None or weights.min() < 0:
        raise ValueError(
            f"The weights of {name!r} can be checked only as one non-negative number for each row "
            "of a vector with no missing values. Flatten the data, and drop the missing rows."
        )
    support = form_of(node.dist).support(partial(known, old))
    outcome = replace(
        subject.outcome, support=support, discrete=node.discrete, advice=form_of(node.dist).advice
    )
    subject = with_variable(subject, graph, node, outcome, old.template.astype(node.value.dtype))
    counts = np.rint(weights).astype(int)
    whole = np.allclose(weights, counts, rtol=1e-6, atol=0)
    if whole and (counts == 1).all():
        return followed_in_time(subject, rng)
    columns = candidates(subject)
    if whole and counts.max() == 1:
        return _repeated(subject, counts, [])
    if whole and (classes := _classification(subject, counts, columns)) is not None:
        return _repeated(subject, counts, [c for c in columns if c not in classes])
    return _surveyed(followed_in_time(subject, rng), weights)


def _unweighted(likelihood: Likelihood) -> tuple[ModelGraph, Node]:
    """Return the distribution that a CustomDist draws from, or its own node if it names none."""
    node, owner = likelihood.node, likelihood.node.dist.owner
    if not is_a(node.dist, CustomSymbolicDistRV) or owner.op.inline_logprob:
        return likelihood.graph, node
    inputs = dict(zip(owner.op.inner_inputs, owner.inputs, strict=True))
    law = _thawed(owner.op.inner_outputs[0], inputs)
    if not _is_distribution(law):
        return likelihood.graph, node
    node = observed_as(node, law, node.value.type.shape)
    return likelihood.graph.with_nodes(node), node


def _is_distribution(variable: Variable) -> bool:
    return variable.owner is not None and hasattr(variable.owner.op, "ndim_supp")


def _thawed(output: Variable, inputs: dict[Variable, Variable]) -> Variable:
    """Copy an operation's inner graph onto its outer inputs."""
    made = dict(inputs)
    for step in toposort([output], blockers=inputs):
        copy = step.op.make_node(*(made.get(x, x) for x in step.inputs))
        made.update(zip(step.outputs, copy.outputs, strict=True))
    return made[output]


def _weights(old: Likelihood, graph: ModelGraph, node: Node) -> Array | None:
    """Return the ratio of the written log-density to the plain one, if no parameter changes it."""
    plain = logp_graph(graph, node)
    if plain is None:
        return None
    points, values = two_points(old), old.template[None]
    written = old.logp(points, values)
    usual = replace(old, graph=graph, node=node).logp(points, values.astype(node.value.dtype))
    if written.shape != usual.shape or written.shape[1:] != old.template.shape:
        return None
    with np.errstate(all="ignore"):
        weights = (written * usual).sum(axis=0) / (usual * usual).sum(axis=0)
        weights = np.where(usual.any(axis=0), weights, 1.0)
        return weights if np.allclose(written, weights * usual, rtol=1e-5) else None


def _refuse_without_law(likelihood: Likelihood) -> None:
    node = likelihood.node
    logp = likelihood.graph.once(("written", node), lambda: derived(pm.logp, node.dist, node.value))
    if logp is None or not made_by(logp, Op.MULTIPLY):
        return
    factors = [known(likelihood, factor) for factor in logp.owner.inputs]
    wraps = any(isinstance(op, CheckParameterValue) for op in operations(logp))
    if wraps and any(x is not None and (x != 1).any() for x in factors):
        raise ValueError(
            f"The logp of {node.name!r} multiplies a log-density by weights, but does not say "
            "which distribution is weighted. Give the CustomDist a dist= function beside its "
            "logp=, or use Bambi's weighted(y, w)."
        )


def _classification(
    subject: ModelledSubject, counts: Array, columns: Sequence[Column]
) -> list[Column] | None:
    """Return the columns that classify a frequency table, or None for a survey's whole weights.

    A table lists each value once for each pattern of covariates, and a survey lists some twice.
    """
    y, levels = subject.y, np.unique(subject.y)
    if len(levels) < 2:
        return None
    steps = np.ptp(levels) / np.diff(levels).min()
    if not subject.outcome.discrete and steps > _STEPS_PER_VALUE * len(levels):
        return None
    read = [c for c in columns if c.role != "unused"]
    # The table may also be classified by factors that the model leaves out.
    factors = [
        c
        for c in columns
        if 2 * len(np.unique(c.numbers)) <= len(y)
        and not any(same_groups(c.numbers, x) for x in (y, counts))
    ]
    for classes in (read, read + factors):
        table = pd.DataFrame(np.column_stack([y, np.zeros(len(y)), *(c.numbers for c in classes)]))
        sharing = table.iloc[:, 1:].duplicated(keep=False).mean()
        if sharing >= _SHARING and not table.duplicated().any():
            return classes
    return None


def _repeated(
    subject: ModelledSubject, counts: Array, summaries: Sequence[Column]
) -> ModelledSubject:
    """Repeat each row. ``summaries`` are the columns that describe a cell, as its count does."""
    name, total = subject.outcome.name, counts.sum()
    if total > MOST_ROWS:
        raise ValueError(
            f"The frequencies of {name!r} stand for {total:,} rows, and the limit is "
            f"{MOST_ROWS:,}. Write them as counts, with a binomial or multinomial likelihood."
        )
    note = f"The weights of {name} are frequencies, so it is checked as {total:,} repeated rows."
    rows = np.repeat(np.arange(len(counts)), counts)
    cells = tuple(column.numbers[rows] for column in summaries)
    return replace(_on_rows(subject, rows), derived=cells, notes=(*subject.notes, note))


def _surveyed(subject: ModelledSubject, weights: Array) -> ModelledSubject:
    [weights] = subject.outcome.pick(weights[None])
    subject, weights = only_rows(subject, weights > 0), weights[weights > 0]
    outcome = replace(subject.outcome, weights=weights / weights.mean())
    subject = replace(
        subject, outcome=outcome, likelihood=replace(subject.likelihood, outcome=outcome)
    )
    # Weights undo a selection on the response, so a sum along them would bring it back. Those
    # that follow a covariate of the model select on nothing else.
    columns = candidates(subject)
    alike = [
        c for c in columns if is_monotone(c.numbers, weights) and is_monotone(weights, c.numbers)
    ]
    plain = [c for c in alike if c.role != "unused" and not np.allclose(c.numbers, weights)]
    note = (
        f"The weights of {outcome.name} are taken as survey weights. They multiply every sum and "
        "the refit, and any strata or clusters of the survey are ignored."
    )
    restriction = Restriction(
        "survey weights may depend on the response", SUMS_OF_SCORES | {"zeros"}, fitted=True
    )
    return restricted(subject, restriction, note, [] if plain else alike)


def _on_rows(subject: ModelledSubject, rows: Array) -> ModelledSubject:
    """Return the subject on some of its rows, each drawn anew however often it is repeated."""
    old = subject.likelihood
    dist = _taken(old.node.dist, rows, subject.outcome.name)
    node, outcome = (
        observed_as(old.node, dist, rows.shape),
        replace(subject.outcome, positions=rows),
    )
    return with_variable(subject, old.graph.with_nodes(node), node, outcome, old.template[rows])


def _taken(dist: Variable, rows: Array, name: str) -> Variable:
    params = parameters(dist)
    if params is None or any(core and _is_distribution(x) for x, core in params):
        raise ValueError(
            f"The rows of the weighted {name!r} cannot be repeated for its distribution. Fit the "
            "model to the long data, with each row as often as its weight says."
        )

    def take(x: Variable, core: int) -> Variable:
        if _is_distribution(x):
            return _taken(x, rows, name)
        if x.ndim == core or x.broadcastable[0]:
            return x
        # Within one operation, the index cannot be mistaken for a covariate.
        inner = x.type()
        return OpFromGraph([inner], [inner[rows]])(x)

    return rebuilt(dist, [take(*param) for param in params], len(rows))
