"""Find the distribution and the value behind a graph that ``pm.logp`` built.

PyMC keeps no record of either. So each of its distributions gives a pattern, which is its own
log-density on blank inputs, and a graph that has the same operations fills in the blanks.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product, starmap

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors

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
)
# An infinite bound leaves its term out of the graph.
_ONE_SIDED: tuple[Builder, ...] = (
    lambda mu, sigma, lower: pm.TruncatedNormal.dist(mu, sigma, lower=lower),
    lambda mu, sigma, upper: pm.TruncatedNormal.dist(mu, sigma, upper=upper),
)


@dataclass(frozen=True)
class Reading:
    """A guess that a graph is ``pm.logp(build(*params), value)``, for its numbers to confirm."""

    build: Builder
    params: tuple[Variable, ...]
    value: Variable


def readings(graph: Variable) -> Iterator[Reading]:
    """Yield each distribution whose log-density has the operations of ``graph``."""
    # Patterns are slow to build, so most graphs are ruled out first. Every density checks its
    # parameters, and one that is assembled from others ends in a further check.
    if not (checks := sum(made_by(x, Op.ASSERT) for x in ancestors([graph]))):
        return
    assembled = checks > 1 and made_by(bare(graph), Op.ASSERT)
    for blanks, pattern in starmap(_pattern, _families(False) + _families(True) * assembled):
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
def _pattern(build: Builder, ndim: int, ndims: tuple[int, ...]) -> tuple[Reading, Variable]:
    params = tuple(map(_blank, ndims))
    dist = build(*params)
    value = _blank(ndim, dist.dtype)
    return Reading(build, params, value), pm.logp(dist, value)


@cache
def _families(assembled: bool) -> list[tuple[Builder, int, tuple[int, ...]]]:
    """List each builder, with the dimensions of its data and of its parameters."""
    if assembled:
        # A vector of weights or of means is arranged by other operations than a single one.
        return [
            (build, 1, (cores[0] + first, *(core + rest for core in cores[1:])))
            for (build, cores), first, rest in product(_ASSEMBLED, (0, 1), (0, 1))
        ]
    modules = pm.distributions.continuous, pm.distributions.discrete
    plain = dict.fromkeys(getattr(module, name) for module in modules for name in module.__all__)
    counts = {
        family: _n_scalar_parameters(family) for family in plain if family is not pm.PolyaGamma
    }
    found = [*((family, 1, (0,) * count) for family, count in counts.items() if count), *_JOINT]
    return [
        *((partial(drawn, family.rv_op), ndim, ndims) for family, ndim, ndims in found),
        *((build, 1, (batch,) * 3) for build in _ONE_SIDED for batch in (0, 1)),
    ]


def _n_scalar_parameters(family: type) -> int:
    build = getattr(family, "rv_op", None)
    if inspect.ismethod(build):
        return sum(p.default is p.empty for p in inspect.signature(build).parameters.values())
    cores = getattr(build, "ndims_params", ())
    return 0 if any(cores) else len(cores)


def _blank(ndim: int, dtype: str | None = None) -> Variable:
    return pt.tensor(shape=(None,) * ndim, dtype=dtype)
