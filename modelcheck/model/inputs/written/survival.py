"""Read a term as the chance of censored cases, under the distribution of the exact ones.

Such terms are spelt in many ways, and often by hand. So the parameters and the bounds are sought
among the term's own parts, and its numbers decide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise

from modelcheck.model.graph.densities import derived
from modelcheck.model.graph.families import parameters, rebuilt
from modelcheck.model.graph.nodes import function_of, is_discrete, value_ancestors
from modelcheck.model.inputs.written.patterns import bare, has_form
from modelcheck.model.inputs.written.terms import FEWEST_VALUES, Probe, Term, agree
from modelcheck.model.internals import TAIL_FUNCTIONS, Op, made_by
from modelcheck.runtime.arguments import Array

_MOST_GUESSES = 64


@dataclass(frozen=True, eq=False)
class Exact:
    """Values that were observed exactly, and their distribution."""

    law: Variable
    values: Array


@dataclass(frozen=True, eq=False)
class Tail:
    """Cases known only to lie at or beyond ``bounds``: above for a ``side`` of 1, below for -1.

    They follow the family of ``exact``, with ``params``. Each bound stands for ``counts`` cases.
    """

    exact: Exact
    params: tuple[Variable, ...]
    side: int
    bounds: Array
    counts: Array


def tail_of(term: Term, exacts: Sequence[Exact]) -> Tail | None:
    """Return the censored cases whose log-chance the term adds, if it does."""
    probe, parts = term.probe, _parts(term.part)
    if term.part.ndim > 1:
        return None
    weights = np.atleast_1d(term.weights)
    with np.errstate(invalid="ignore"):
        added = np.where(weights != 0, weights * term.values.reshape(len(term.values), -1), 0)
    bounds = list(_bounds(term, parts))
    for exact in exacts if bounds else ():
        guesses = [_counterparts(probe, x, parts) for x, _ in parameters(exact.law) or ()]
        for params in islice(product(*guesses), _MOST_GUESSES) if guesses else ():
            if any(probe(x)[0].size not in (1, len(weights)) for x in params):
                continue
            law, at = rebuilt(exact.law, params, len(weights)), pt.vector(dtype="float64")
            for side, function in ((1, pm.logccdf), (-1, pm.logcdf)):
                if (logp := derived(function, law, at)) is None:
                    continue
                chance = function_of(probe.graph, [logp], probe.data, at)
                for bound in bounds:
                    counts = _counts(added, chance(probe.points, bound[None])[0])
                    if counts is not None:
                        # A count above the bound is at least one more than it.
                        least = bound + (side > 0 and is_discrete(law))
                        return Tail(exact, params, side, least, counts)
    return None


def _parts(graph: Variable) -> list[Variable]:
    tensors = (x for x in value_ancestors([graph]) if isinstance(x.type, pt.TensorType))
    return list(dict.fromkeys(map(bare, tensors)))


def _bounds(term: Term, parts: Sequence[Variable]) -> Iterator[Array]:
    """Yield the data in a term that could be its bounds, or their negative or their log."""
    size = term.weights.size
    # By hand, ``-rate * 20`` may be any number of cases, or a prior.
    plain = any(made_by(x, Op.ASSERT, *TAIL_FUNCTIONS) for x in parts)
    sizes = (size, 1) if plain else (size,) if size >= FEWEST_VALUES else ()
    arrays = [term.probe(x)[0] for x in parts if term.probe.is_data(x) and x.dtype != "bool"]
    arrays = [np.resize(x, size).astype(float) for n in sizes for x in arrays if x.size == n]
    yield from arrays
    yield from (-x for x in arrays)
    yield from (np.exp(x) for x in arrays if x.max() < 100)


def _counterparts(probe: Probe, param: Variable, parts: Sequence[Variable]) -> list[Variable]:
    """List what a parameter of the exact values could be for other rows."""
    param = bare(param)
    if probe(param)[0].size == 1:
        return [param]

    def takes(part: Variable, blank: Variable) -> bool | None:
        return probe.is_data(part) if probe.is_data(blank) else None

    found = [x for x in parts if x.ndim == param.ndim and has_form(x, param, takes)]
    # The term may be computed for all rows, and be cut to the censored ones afterwards.
    if not found and made_by(param, Op.INDEX, Op.SLICE):
        return _counterparts(probe, param.owner.inputs[0], parts)
    if found or param.owner is None or not isinstance(param.owner.op, Elemwise):
        return found
    # The term may skip a step, as when it uses a rate and PyMC a scale.
    inputs = product(*(_counterparts(probe, x, parts) for x in param.owner.inputs))
    alike = (x for x in islice(inputs, _MOST_GUESSES) if _broadcast(probe, x))
    return [param.owner.op(*x) for x in alike]


def _broadcast(probe: Probe, parts: Sequence[Variable]) -> bool:
    return len({probe(x)[0].size for x in parts} - {1}) <= 1


def _counts(added: Array, log_chances: Array) -> Array | None:
    """Return the whole numbers by which the chances must be multiplied, if there are any."""
    if log_chances.shape != added.shape:
        return None
    with np.errstate(all="ignore"):
        ratios = added.sum(axis=0) / log_chances.sum(axis=0)
        counts = np.rint(np.where(added.any(axis=0), ratios, 0))
        fits = agree(np.where(counts > 0, counts * log_chances, 0), added).all()
    # Among several bounds, a count could as well be an exponential's time, and the time its count.
    most = np.inf if len(counts) == 1 else 1
    return counts.astype(int) if fits and counts.min() >= 0 and 0 < counts.max() <= most else None
