"""Find the distribution and the value behind a graph that ``pm.logp`` built.

PyMC keeps no record of either. So each of its distributions gives a pattern, which is its own
log-density on blank inputs, and a graph that has the same operations fills in the blanks.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable

from modelcheck.model.graph.families import drawn
from modelcheck.model.internals import Op, made_by, operation_name

type Builder = Callable[..., Variable]

# The distributions of several values, with the dimensions of the data and of each parameter.
_JOINT = (
    *((pm.MvNormal, ndim, (1, 2)) for ndim in (1, 2)),
    *((pm.MvStudentT, ndim, (0, 1, 2)) for ndim in (1, 2)),
    (pm.Multinomial, 2, (0, 1)),
    (pm.Dirichlet, 2, (1,)),
    (pm.DirichletMultinomial, 2, (0, 1)),
    (pm.Categorical, 1, (1,)),
)
# Those that PyMC assembles from others, with the dimensions of each parameter.
_ASSEMBLED: tuple[tuple[Builder, tuple[int, ...]], ...] = (
    (pm.NormalMixture.dist, (1, 1, 1)),
    (pm.ZeroInflatedPoisson.dist, (0, 0)),
    (pm.ZeroInflatedBinomial.dist, (0, 0, 0)),
    (pm.ZeroInflatedNegativeBinomial.dist, (0, 0, 0)),
    (pm.HurdlePoisson.dist, (0, 0)),
    (pm.HurdleNegativeBinomial.dist, (0, 0, 0)),
    (pm.HurdleGamma.dist, (0, 0, 0)),
    (pm.HurdleLogNormal.dist, (0, 0, 0)),
    (lambda mu, sigma, lower: pm.TruncatedNormal.dist(mu, sigma, lower=lower), (0, 0, 0)),
    (lambda mu, sigma, upper: pm.TruncatedNormal.dist(mu, sigma, upper=upper), (0, 0, 0)),
)


@dataclass(frozen=True)
class Reading:
    """A guess that a graph is ``pm.logp(build(*params), value)``, for its numbers to confirm."""

    build: Builder
    params: tuple[Variable, ...]
    value: Variable


def readings(graph: Variable) -> Iterator[Reading]:
    """Yield each distribution whose log-density has the operations of ``graph``."""
    for blanks, pattern in _patterns():
        filled: dict[Variable, Variable] = {}
        if has_form(graph, pattern, partial(_fill, {*blanks.params, blanks.value}, filled)):
            # A blank that the density never reads is the fixed location of a half-normal.
            params = tuple(filled.get(x, pt.zeros(())) for x in blanks.params)
            yield Reading(blanks.build, params, filled[blanks.value])


def has_form(
    graph: Variable, pattern: Variable, takes: Callable[[Variable, Variable], bool | None]
) -> bool:
    """Say whether two graphs do the same operations, whatever their shapes and types.

    ``takes(part, blank)`` decides for a blank of the pattern, and is None for any other part.
    """

    @cache
    def same(part: Variable, blank: Variable) -> bool:
        part, blank = bare(part), bare(blank)
        if (taken := takes(part, blank)) is not None:
            return taken
        if part.owner is None or blank.owner is None:
            return part is blank or isinstance(blank, Constant)
        if operation_name(part.owner) != operation_name(blank.owner):
            return False
        # What follows a check's first input are only its conditions.
        count = 1 if made_by(blank, Op.ASSERT) else None
        own, theirs = part.owner.inputs[:count], blank.owner.inputs[:count]
        return len(own) == len(theirs) and all(map(same, own, theirs))

    return same(graph, pattern)


def bare(graph: Variable) -> Variable:
    """Strip the casts, and whatever broadcasting would do again."""
    while made_by(graph, Op.ALLOC, Op.CAST, Op.SPECIFY_SHAPE) or _adds_leading_axes(graph):
        graph = graph.owner.inputs[0]
    return graph


def _adds_leading_axes(graph: Variable) -> bool:
    if not made_by(graph, Op.TRANSPOSE):
        return False
    kept = graph.owner.inputs[0].ndim
    return tuple(graph.owner.op.new_order) == ("x",) * (graph.ndim - kept) + tuple(range(kept))


def _fill(
    blanks: set[Variable], filled: dict[Variable, Variable], part: Variable, blank: Variable
) -> bool | None:
    if blank not in blanks:
        return None
    filled.setdefault(blank, part)
    return True


@cache
def _patterns() -> list[tuple[Reading, Variable]]:
    found = []
    for build, ndim, cores, batches in _families():
        params = tuple(_blank(core + batch) for core, batch in zip(cores, batches, strict=True))
        dist = build(*params)
        value = _blank(ndim, dist.dtype)
        found.append((Reading(build, params, value), pm.logp(dist, value)))
    return found


def _families() -> Iterator[tuple[Builder, int, tuple[int, ...], tuple[int, ...]]]:
    """List each builder with its dimensions, and which of its parameters vary by row."""
    for family, ndim, cores in _JOINT:
        yield partial(drawn, family.rv_op), ndim, cores, (0,) * len(cores)
    for module in (pm.distributions.continuous, pm.distributions.discrete):
        for family in dict.fromkeys(getattr(module, name) for name in module.__all__):
            if (count := _n_scalar_parameters(family)) and family is not pm.PolyaGamma:
                yield partial(drawn, family.rv_op), 1, (0,) * count, (0,) * count
    # These arrange a vector of weights or of means with other operations than a single one.
    for (build, cores), first, rest in product(_ASSEMBLED, (0, 1), (0, 1)):
        yield build, 1, cores, (first, *[rest] * (len(cores) - 1))


def _n_scalar_parameters(family: type) -> int:
    build = getattr(family, "rv_op", None)
    if inspect.ismethod(build):
        return sum(p.default is p.empty for p in inspect.signature(build).parameters.values())
    cores = getattr(build, "ndims_params", ())
    return 0 if any(cores) else len(cores)


def _blank(ndim: int, dtype: str | None = None) -> Variable:
    return pt.tensor(shape=(None,) * ndim, dtype=dtype)
