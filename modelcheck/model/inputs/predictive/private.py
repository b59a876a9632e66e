"""Find the latent values that bear on just one fold: a row's own effect, or a group's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm

from modelcheck.model.graph.densities import logp_graph
from modelcheck.model.graph.nodes import Node, function_of
from modelcheck.model.graph.prior import ImproperPriorError, Prior
from modelcheck.model.inputs.posterior import Posterior
from modelcheck.model.inputs.predictive.joint import Terms
from modelcheck.model.internals import is_a
from modelcheck.model.likelihood import Likelihood
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.streams import Stream, stream

# The cost of an integral grows with the square of its continuous values, and with the product of
# the numbers of levels of its discrete ones.
_MOST_VALUES, _MOST_LEVELS = 10, 32
_UNREAD, _SEVERAL = -1, -2


@dataclass(frozen=True, eq=False)
class Private:
    """A free variable, with the fold that owns each entry and each term of its prior, or -1.

    The entries are those on the unconstrained scale. A discrete one has a number of ``levels``.
    """

    node: Node
    owners: Array
    prior: Terms
    prior_owners: Array
    levels: int

    @property
    def width(self) -> int:
        """The most entries that one fold owns."""
        return int(np.bincount(self.owners[self.owners >= 0]).max())


def private_values(
    likelihood: Likelihood, terms: Terms, folds: Array, posterior: Posterior
) -> list[Private]:
    """List the variables that give most folds values of their own, parents first.

    ``folds`` holds the fold of each of the likelihood's ``terms``, or -1.
    """
    graph, found = likelihood.graph, dict[Node, Private]()
    for node in reversed(graph.lineage(likelihood.node.dist)):
        if 2 * likelihood.example[node.name].size <= folds.max():
            continue
        others = [n for n in graph.nodes.values() if n.name != likelihood.node.name]
        children = [other for other in others if node in graph.parents(other.dist)]
        tied = any(node in graph.parents(x) for x in graph.potentials.values())
        if tied or not set(children) <= set(found) or not _has_plain_prior(likelihood, node):
            continue
        readers = [(terms, folds), *((found[x].prior, found[x].prior_owners) for x in children)]
        private = _private(likelihood, node, readers, posterior)
        if private and _is_affordable([*found.values(), private]):
            found[node] = private
    return list(reversed(found.values()))


def _is_affordable(privates: Sequence[Private]) -> bool:
    levels = math.prod(x.levels**x.width for x in privates if x.levels)
    return levels <= _MOST_LEVELS and sum(x.width for x in privates if not x.levels) <= _MOST_VALUES


def _has_plain_prior(likelihood: Likelihood, node: Node) -> bool:
    """Say whether the variable's own density is its whole prior, and integrates to one."""
    if node.discrete:
        return is_a(node.dist, pm.Bernoulli, pm.Categorical)
    if node.is_trees or logp_graph(likelihood.graph, node) is None:
        return False
    prior = Prior(likelihood.graph, [node], likelihood.data)
    try:
        drawn = prior.draw(likelihood.example, 16, stream(0, Stream.SHAPES_ONLY))
    except ImproperPriorError:
        return False
    return not any((x < 0).any() for x in prior.log_acceptance(drawn).values())


def _private(
    likelihood: Likelihood, node: Node, readers: Sequence[tuple[Terms, Array]], posterior: Posterior
) -> Private | None:
    graph, point = likelihood.graph, posterior.take(slice(1))
    logp = logp_graph(graph, node)
    density = function_of(graph, [logp], likelihood.data)
    levels = _levels(likelihood, node) if node.discrete else 0
    value, n_folds = point[node.name][0], readers[0][1].max() + 1
    other = (value + 1) % levels if levels else posterior.draws[node.name][len(posterior) // 2]
    batch = density(point)[0].shape[1:]

    free = value
    if node.bijection:
        [[free]] = function_of(graph, [node.bijection.forward], likelihood.data)(point)

    def prior(params: Params) -> Array:
        [found] = density(params)
        return found.reshape(len(found), -1)

    # A transform that ties all the draws together leaves none of them private.
    if node.bijection and node.bijection.log_jacobian.ndim < len(batch):
        return None
    for parts in _partitions(batch):
        changed = _changes(point, node.name, _widened(parts, value.shape), other)
        own = _part_read(prior(changed))
        if not ((own == parts.ravel()) | (own == _UNREAD)).all():
            continue
        read = np.concatenate([_part_read(terms(changed)) for terms, _ in readers])
        owners = _owners(read, np.concatenate([folds for _, folds in readers]), parts.max() + 1)
        if 2 * len(np.unique(owners[owners >= 0])) >= n_folds:
            entries = _widened(owners[parts], free.shape).ravel()
            return Private(node, entries, prior, owners[parts].ravel(), levels)
    return None


def _widened(labels: Array, shape: tuple[int, ...]) -> Array:
    """Give each entry the label of the draw that it is part of."""
    return np.broadcast_to(np.expand_dims(labels, tuple(range(labels.ndim, len(shape)))), shape)


def _levels(likelihood: Likelihood, node: Node) -> int:
    if is_a(node.dist, pm.Bernoulli):
        return 2
    chances = node.dist.owner.op.dist_params(node.dist.owner)
    return function_of(likelihood.graph, chances, likelihood.data)(likelihood.example)[0].shape[-1]


def _partitions(shape: tuple[int, ...]) -> Iterator[Array]:
    """Number the independent draws of a variable one by one, and then along each axis."""
    if shape:
        yield np.arange(np.prod(shape)).reshape(shape)
    yield from np.indices(shape) if len(shape) > 1 else ()


def _changes(point: Params, name: str, labels: Array, other: Array) -> Params:
    """Return a point, then for each bit of the labels a change where it is set, and where not."""
    bits = [(labels >> bit) % 2 for bit in range(max(1, int(labels.max()).bit_length()))]
    masks = [np.zeros(labels.shape, bool), *(bit == on for on in (1, 0) for bit in bits)]
    return point | {name: np.where(masks, other, point[name]).astype(point[name].dtype)}


def _part_read(terms: Array) -> Array:
    """Spell out the one part that each term reads, from the `_changes` that moved it."""
    moved = ~np.isclose(terms[1:], terms[0], rtol=1e-10, atol=1e-10)
    where_set, where_not = np.split(moved, 2)
    label = 2 ** np.arange(len(where_set)) @ where_set
    single = (where_set != where_not).all(axis=0)
    return np.where(single, label, np.where(moved.any(axis=0), _SEVERAL, _UNREAD))


def _owners(read: Array, folds: Array, n_parts: int) -> Array:
    """Return the one fold that reads each part, or -1."""
    lowest, highest = np.full(n_parts, folds.max() + 1), np.full(n_parts, -1)
    if (read != _SEVERAL).all():
        np.minimum.at(lowest, read[read >= 0], folds[read >= 0])
        np.maximum.at(highest, read[read >= 0], folds[read >= 0])
    return np.where(lowest == highest, highest, -1)
