"""Put observed variables in the place of the Potentials that stand for them, in a model's copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.replace import graph_replace

from modelcheck.model.batched import Program
from modelcheck.model.graph.families import parameters, rebuilt
from modelcheck.model.graph.nodes import ModelGraph, function_of, graph_of
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.observed import observed_values
from modelcheck.model.inputs.posterior import read_posterior
from modelcheck.model.inputs.potentials import require_observed
from modelcheck.model.inputs.source import Source
from modelcheck.model.inputs.written.patterns import Reading
from modelcheck.model.inputs.written.survival import Exact, Tail, tail_of
from modelcheck.model.inputs.written.terms import Probe, Term, agree
from modelcheck.model.internals import change_dist_size, is_a
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream

_N_POINTS, _JITTER = 3, 0.03
# What a model lists of its variables, and of their labels.
_LISTS = ("free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars")
_TABLES = (
    *("named_vars", "named_vars_to_dims", "values_to_rvs", "rvs_to_values"),
    *("rvs_to_transforms", "rvs_to_initial_values"),
)


@dataclass(frozen=True, eq=False)
class _Observed:
    """A variable to be, and the Potentials that it replaces."""

    titles: tuple[str, ...]
    dist: Variable
    data: Variable


def with_potentials_observed(
    source: Source, var_names: Any = None, declared_prior: bool = False, tails: bool = True
) -> tuple[Source, list[str]]:
    """Return the source with each likelihood as an observed variable, and a note on each.

    Without ``tails``, censored cases stay as they are written.
    """
    graph = graph_of(source.model)
    observed = [] if declared_prior else _recognised(source, graph, var_names, tails)
    if not observed:
        require_observed(graph, declared_prior)
        return source, []
    notes = [
        f"The Potential {title!r} is read as the likelihood of the data in it."
        for title in dict.fromkeys(title for x in observed for title in x.titles)
    ]
    return replace(source, model=_copy_with(source.model, graph, observed)), notes


def _recognised(source: Source, graph: ModelGraph, var_names: Any, tails: bool) -> list[_Observed]:
    several = isinstance(var_names, list | tuple | set)
    named = [getattr(name, "name", name) for name in (var_names if several else [var_names])]
    # What has no parameter in common with the observed variables is none of their concern.
    lineage = {up for node in graph.observed for up in graph.lineage(node.dist)}
    titles = [
        title
        for title, potential in graph.potentials.items()
        if graph.parents(potential)
        and (not graph.observed or title in named or lineage.intersection(graph.lineage(potential)))
    ]
    if not titles:
        return []
    probe = _probe(source, graph)
    roots = {t: Term(probe, graph.potentials[t].sum(), np.ones(())) for t in titles}
    exacts = {term: _exact(term) for root in roots.values() for term in root.densities()}
    laws = [*exacts.values()]
    for node in graph.observed:
        law = node.dist.owner.inputs[0] if is_a(node.dist, pm.Censored) else node.dist
        laws.append(Exact(law, probe.data[node.value]))
    laws = laws if tails else []
    pieces = {title: found for title, root in roots.items() if (found := _pieces(root, laws))}
    for title, root in roots.items():
        if title not in pieces:
            _refuse_missing_log(title, root, laws)
    variables = list(_variables(probe, pieces, exacts))
    unread = {title for x in variables if isinstance(x, tuple) for title in x}
    observed = [x for x in variables if isinstance(x, _Observed)]
    # A Potential is replaced whole or not at all, and so is any other that shares a variable.
    while spoilt := [x for x in observed if unread & set(x.titles)]:
        unread.update(*(x.titles for x in spoilt))
        observed = [x for x in observed if x not in spoilt]
    return observed


def _probe(source: Source, graph: ModelGraph) -> Probe:
    """Scatter points about a posterior draw or, with no fit, about the middle of the prior."""
    data, tree = observed_values(graph), source.tree
    centre: Params = {}
    if tree is not None and "posterior" in tree.children:
        centre = read_posterior(tree, source.model, graph, data).take(slice(-1, None))
    for node in graph.free:
        if node.name not in centre:
            typical = pm.distributions.distribution.support_point(node.dist)
            [centre[node.name]] = function_of(graph, [typical], data)(centre)
    smooth = [node for node in graph.free if not node.discrete]
    space = Objective(graph, data, smooth, [], centre, costly=smooth)
    point = np.nan_to_num(space.pack(centre), posinf=0, neginf=0)
    noise = _JITTER * stream(0, Stream.SHAPES_ONLY).normal(size=(_N_POINTS, space.size))
    # In proportion, since a small coefficient may multiply a large covariate.
    moved = point + noise * np.where(point == 0, 0.1, np.minimum(np.abs(point), 1))
    return Probe(graph, data, space.unpack(moved, centre))


def _exact(term: Term) -> Exact:
    assert term.density is not None
    [values] = term.probe(term.density.value)
    return Exact(term.density.build(*term.density.params), values)


def _pieces(term: Term, laws: Sequence[Exact]) -> list[Term | Tail] | None:
    """Return the densities and tails that make up the whole of a term, or None if any do not."""
    if term.density:
        return [term]
    found = [_pieces(addend, laws) for addend in term.addends or ()]
    if found and all(found):
        return [piece for pieces in found for piece in pieces or ()]
    return [tail] if (tail := tail_of(term, laws)) else None


def _refuse_missing_log(title: str, term: Term, laws: Sequence[Exact]) -> None:
    """Name a common slip, which no rewrite of the same likelihood would mend."""
    if not (term.values > 0).all():
        return
    if (term.values <= 1).all() and tail_of(replace(term, part=pt.log(term.part)), laws):
        raise ValueError(
            f"The Potential {title!r} adds the chance of the censored cases, but a Potential must "
            "be a log: the fit is not the posterior of the censored model. Wrap it in "
            "pm.math.log, and fit again."
        )
    for addend in term.addends or ():
        _refuse_missing_log(title, addend, laws)


def _variables(
    probe: Probe, pieces: dict[str, list[Term | Tail]], exacts: dict[Term, Exact]
) -> Iterator[_Observed | tuple[str, ...]]:
    """Yield a variable for each piece, or just its Potential's name if it can stand for none."""
    tails = {x: title for title, own in pieces.items() for x in own if isinstance(x, Tail)}
    for title, term in ((t, x) for t, own in pieces.items() for x in own if isinstance(x, Term)):
        assert term.density is not None
        exact, weights, data = exacts[term], term.weights, term.density.value
        rows = {x: _own_rows(probe, x, weights) for x in tails if x.exact is exact}
        rows = {x: own for x, own in rows.items() if own.any()}
        if (weights + sum(rows.values()) == 1).all():
            sides = sum(x.side * own for x, own in rows.items())
            dist = _censored(exact.law, exact.values, sides) if rows else exact.law
            yield _Observed((title, *map(tails.pop, rows)), dist, data)
        # One power on all the rows tempers the likelihood, and is no weighting of a sample.
        elif weights.min() < 0 or (np.ptp(weights[weights > 0]) == 0 and weights.max() != 1):
            yield (title,)
        else:
            yield _Observed((title,), _weighted(term.density, weights), data)
    for tail, title in tails.items():
        # A tail at each exact value skews their distribution, and is no further case.
        if np.array_equal(tail.bounds, tail.exact.values):
            yield (title,)
            continue
        cases = np.repeat(np.arange(len(tail.counts)), tail.counts)
        every = (tail.counts == 1).all()
        params = [x if every or probe(x)[0].size == 1 else x[cases] for x in tail.params]
        law, bounds = rebuilt(tail.exact.law, params, len(cases)), tail.bounds[cases]
        yield _Observed((title,), _censored(law, bounds, tail.side), pt.constant(bounds))


def _own_rows(probe: Probe, tail: Tail, weights: Array) -> Array:
    """Mark the rows of a density that a tail fills in, as in ``switch(event, logp, logccdf)``."""
    values, none = tail.exact.values, np.zeros(weights.shape, bool)
    if values.shape != weights.shape or tail.counts.shape not in (values.shape, (1,)):
        return none
    rows = (weights == 0) & (tail.counts > 0) & np.isclose(tail.bounds, values, 1e-6, 0)
    pairs = zip(tail.params, parameters(tail.exact.law) or (), strict=True)
    for own, (theirs, _) in pairs:
        rows &= agree(*(probe(x + np.zeros(values.shape)) for x in (own, theirs))).all(axis=0)
    return rows if rows.sum() == tail.counts.sum() else none


def _censored(law: Variable, values: Array, sides: Any) -> Variable:
    lower, upper = (
        np.where(sides == sign, values, sign * np.inf) if np.any(sides == sign) else None
        for sign in (-1, 1)
    )
    return pm.Censored.dist(law, lower=lower, upper=upper)


def _weighted(reading: Reading, weights: Array) -> Variable:
    """Write weights as Bambi does, so that they are checked as frequencies or as a survey's."""
    return pm.CustomDist.dist(
        *reading.params,
        dist=lambda *args: change_dist_size(reading.build(*args[:-1]), weights.shape),
        logp=lambda value, *params: weights * pm.logp(reading.build(*params), value),
        size=weights.shape,
    )


def _copy_with(model: Any, graph: ModelGraph, observed: Sequence[_Observed]) -> Any:
    """Copy the model's lists but not its variables, which PyMC's own copy would rebuild."""
    copy = pm.Model(model=None)
    for dim, length in model.dim_lengths.items():
        copy.add_coord(dim, model.coords[dim], length=length)
    copy.dim_lengths.update(model.dim_lengths)
    gone = {title for x in observed for title in x.titles}
    for name in _LISTS:
        getattr(copy, name).extend(x for x in getattr(model, name) if x.name not in gone)
    for name in _TABLES:
        getattr(copy, name).update({k: x for k, x in getattr(model, name).items() if k not in gone})
    originals = {node.value: _tensor(model[n]) for n, node in graph.nodes.items()}
    for variable in observed:
        title = name = variable.titles[0]
        while name in copy.named_vars:
            name += "'"
        data, dist = variable.data, variable.dist
        shape = Program([], [data])()[0].shape[1:]
        size = tuple(data.shape if hasattr(data, "get_value") else shape)
        dist = change_dist_size(dist, size[: len(shape) - dist.owner.op.ndim_supp])
        known = (model.named_vars_to_dims.get(x) or () for x in (title, data.name))
        dims = next((x for x in known if len(x) == len(shape) and all(x)), None)
        rv = graph_replace(dist, originals, strict=False)
        copy.register_rv(rv, name, observed=data, dims=dims)
    return copy


def _tensor(rv: Variable) -> Variable:
    return rv.values if hasattr(rv.type, "dims") else rv
