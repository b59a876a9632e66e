"""Replicates at several θ: exact if the statistic's law is the same at all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.convergence import doubts_about
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.references.anchors import anchors_at
from modelcheck.references.base import Anchor, AtAnchor, Reference, Request, rows_of
from modelcheck.references.kinds.plugin import given_point
from modelcheck.references.refitting import refitting_for
from modelcheck.runtime.arguments import Params
from modelcheck.runtime.streams import Stream, stream

_N_FAR, _STRETCH = 4, 3.0
_N_COVERING = 12
_SAME_LAW = 0.001


def frequentist(request: Request[ModelledSubject]) -> Reference:
    rng, posterior = stream(request.seed, Stream.ANCHORS), request.subject.posterior
    given = _given(request, rng)
    covering = _covering(request, _N_COVERING, 1.0, rng) if posterior or not given else []
    if given:
        far = given if len(given) > 1 else _around(request, given[0])
    else:
        far = _covering(request, _N_FAR, _STRETCH, rng)

    def worst_case(samples: Sequence[AtAnchor]) -> Reference | None:
        if _same_law(samples):
            return None
        points, where = (covering, "that cover the posterior") if covering else (given, "in params")
        note = (
            f"The statistic's law depends on the parameters, so each tail is the largest over the "
            f"{len(points)} values {where}."
        )
        # Each point's tail stands alone, so it needs a fair share of replicates of its own.
        more = replace(request, n_replicates=request.n_replicates * max(1, len(points) // _N_FAR))
        anchors = _anchors(more, points, points)
        doubts = doubts_about(request.subject.likelihood, posterior) if posterior else ()
        return Reference("frequentist", "approximate", anchors, (note, *doubts), worst_case=True)

    note = f"The statistic has the same law at {len(far)} parameter values far apart."
    anchors = _anchors(request, far, covering or far)
    return Reference("frequentist", "exact", anchors, (note,), fallback=worst_case)


def _anchors(
    request: Request[ModelledSubject], points: Sequence[Params], typical: Sequence[Params]
) -> list[Anchor]:
    anchors = anchors_at(request, points)
    if request.needs.params:
        # At each set's own estimate, a function of the parameters is one of the data alone.
        hierarchy = request.subject.likelihood.hierarchy(points[0])
        draws = {name: np.concatenate([point[name] for point in typical]) for name in points[0]}
        if refitting := refitting_for(request, hierarchy, draws):
            anchors = refitting.attach(anchors, tight=True)
    return anchors


def _given(request: Request[ModelledSubject], rng: np.random.Generator) -> list[Params]:
    params = request.params
    if params is None:
        return []
    if not isinstance(params, Sequence) or isinstance(params, str):
        params = _rows(request, params)
    return [given_point(request, one, rng, redraw=False) for one in params]


def _rows(request: Request[ModelledSubject], params: object) -> list[object]:
    """Split a mapping whose values all have one extra leading axis into its points."""
    nodes = request.subject.likelihood.graph.nodes
    if not isinstance(params, Mapping):
        return [params]
    longer = {
        name: x
        for name, x in params.items()
        if name in nodes and np.ndim(x) > nodes[name].value.ndim
    }
    lengths = {len(x) for x in longer.values()}
    if len(lengths) != 1:
        return [params]
    return [
        {**params, **{name: np.asarray(x)[i] for name, x in longer.items()}}
        for i in range(lengths.pop())
    ]


def _space(request: Request[ModelledSubject], example: Params) -> Objective:
    likelihood = request.subject.likelihood
    nodes = [node for node in likelihood.graph.lineage(likelihood.node.dist) if not node.discrete]
    return Objective(likelihood.graph, likelihood.data, nodes, [], example)


def _covering(
    request: Request[ModelledSubject], count: int, stretch: float, rng: np.random.Generator
) -> list[Params]:
    """Pick the most central draw, then each time the draw farthest from all those picked."""
    posterior = request.subject.fit
    draws = posterior.take(posterior.spread(200, rng))
    space = _space(request, draws)
    if not space.size:
        return [rows_of(draws, [i]) for i in range(count)]
    points = space.pack(draws)
    centre, spread = np.median(points, axis=0), points.std(axis=0)
    if not spread.any():
        return _around(request, rows_of(draws, [0]))
    scaled = (points - centre) / np.where(spread > 0, spread, 1)
    picked, distance = [int(np.argmin(np.square(scaled).sum(axis=1)))], np.inf
    while len(picked) < count:
        distance = np.minimum(distance, np.square(scaled - scaled[picked[-1]]).sum(axis=1))
        picked.append(int(np.argmax(distance)))
    return [
        space.unpack(centre + stretch * (points[[i]] - centre), rows_of(draws, [i])) for i in picked
    ]


def _around(request: Request[ModelledSubject], point: Params) -> list[Params]:
    space = _space(request, point)
    centre = space.pack(point)
    signs = np.resize([1.0, -1.0], space.size)
    return [space.unpack(centre + shift, point) for shift in (0.0, 1.0, -1.0, signs)]


def _same_law(samples: Sequence[AtAnchor]) -> bool:
    """Test that the features have one law at all anchors, and the observed ones one value."""
    from scipy.stats import kruskal, rankdata

    features = np.array([np.hstack(list(sample.features.values())) for sample in samples])
    if features.shape[2] > 1:
        centred = features - features[:, 1:].mean(axis=(0, 1))
        features = (
            np.square(centred / np.maximum(centred[:, 1:].std(axis=(0, 1)), 1e-3))
            .clip(max=25)
            .sum(axis=2)
        )
    values = features.reshape(features.shape[:2])
    ranks = rankdata(values).reshape(values.shape) / values.size
    observed, null = ranks[:, 0], ranks[:, 1:]
    if np.ptp(observed) > 0.02:
        return False
    aspects = [x for x in (null, np.abs(null - 0.5)) if np.ptp(x) > 0]
    return all(kruskal(*x).pvalue > _SAME_LAW for x in aspects)
