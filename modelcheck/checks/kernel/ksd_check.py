"""The kernel Stein discrepancy between a fitted model and its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from modelcheck.checks.kernel.discrepancy import Discrepancy, kernel_check
from modelcheck.checks.setup import require_valid, set_up
from modelcheck.model.design.design import find_design
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.stein_law import SteinLaw
from modelcheck.references.base import (
    BLOCK_CELLS,
    Anchor,
    AtAnchor,
    Needs,
    NoJudge,
    Reference,
    Sets,
)
from modelcheck.references.judges import FixedJudge
from modelcheck.references.kinds import prepare
from modelcheck.results.kernel_check import KernelCheckResult
from modelcheck.runtime.arguments import Array, Params
from modelcheck.runtime.blocks import block_sizes
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.streams import RandomSeed, Stream, stream
from modelcheck.stats.kernels.products import KSD
from modelcheck.stats.scores.grid_terms import Terms
from modelcheck.stats.stein.frame import SteinFrame, support_of


@on_one_blas_thread
def ksd_check(
    idata: Any,
    *,
    model: Any = None,
    var_name: str | None = None,
    by: Any = None,
    kind: str = "calibrated",
    params: Any = None,
    holdout: Any = None,
    potentials: str = "auto",
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    extend_inferencedata: bool = False,
) -> KernelCheckResult:
    """Compare the data with the gradient of the model's log-density in the response.

    Each observation's Stein operator, ``T_i f = f' + f ∂ log p(y_i | θ) / ∂y``, has mean zero under
    the model. It is tapered at bounds, and takes differences for integers. For inverse multiquadric
    kernels k on the standardised response z, and a kernel l on the covariates x,

    ``KSD² = |(1/n) Σ_i T_i k(z_i, ·) l(x_i, ·)|²``.

    The kernels' p-values are combined, and the combination is ranked among whole replicated data
    sets. A ``CustomDist`` that has only a ``logp`` gets a multiplier bootstrap instead, which is
    labelled approximate and exists for the default kind alone.

    Parameters
    ----------
    idata, model, kind, params, holdout, potentials
        As in `check`, except that the model is needed.
    var_name, by
        As in `mmd_check`.
    n_replicates, random_seed, progressbar, executor, extend_inferencedata
        As in `check`.

    Returns
    -------
    KernelCheckResult
        Its ``score_witness`` is the Stein witness, positive where the model has too little mass.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.ksd_check(None, kind="plugin", params={"mu": 0}, random_seed=0)
    >>> result.pvalue < 0.05
    True
    """
    setup = set_up(
        idata,
        model,
        var_name,
        kind=kind,
        params=params,
        holdout=holdout,
        potentials=potentials,
        n_replicates=n_replicates,
        random_seed=random_seed,
        progressbar=progressbar,
        executor=executor,
        extend_inferencedata=extend_inferencedata,
    )
    needs = Needs(params=True, summed=True, close_fit=True, takes_multipliers=True)
    request = setup.request(needs)
    if not isinstance(request.subject, ModelledSubject):
        raise ValueError(
            "ksd_check needs the model's log-density, which stored replicates do not give. Pass "
            "model=, or use mc.mmd_check."
        )
    require_valid(request.subject, "ksd_check")
    law = SteinLaw(request.subject.likelihood)
    design = find_design(request.subject, by, unasked=False)
    reference = prepare(kind, request)
    if not reference.multiplied:
        reference = _with_operators(law, setup.seed, reference)
    return setup.stored(kernel_check(_DISCREPANCY, reference, request, design))


class _SteinJudge(Protocol):
    """A judge that applies each observation's Stein operator. The multipliers are one."""

    def terms(self, sets: Sets) -> Terms: ...
    def places(self, sets: Sets) -> Array: ...


_DISCREPANCY = Discrepancy(
    "KSD",
    KSD,
    "standardised value",
    lambda sets: cast(_SteinJudge, sets.judge).terms(sets),
    lambda sets: cast(_SteinJudge, sets.judge).places(sets),
)


@dataclass(frozen=True)
class _Operator(NoJudge):
    """The Stein operators at one anchor. With ``fixed``, all sets are judged at that θ."""

    law: SteinLaw
    frame: SteinFrame
    integer: bool
    fixed: Params | None
    rescale: bool

    def places(self, sets: Sets) -> Array:
        at = self.fixed or sets.params, sets.values
        z = self.frame.place(self.law.points(*at), self.law.mean(*at))
        return z / self._factor(z)

    def terms(self, sets: Sets) -> Terms:
        law, at = self.law, (self.fixed or sets.params, sets.values)
        y = law.points(*at)
        z = self.frame.place(y, law.mean(*at))
        if self.integer:
            terms = self.frame.integer(y, z, law.density(*at))
        else:
            terms = self.frame.continuous(y, z, law.slope(*at), self._factor(z))
        return terms if sets.outcome.weights is None else terms.times(sets.outcome.weights)

    def _factor(self, z: Array) -> Array | float:
        """Let the kernels follow a refitted scale, and so forget the anchor's."""
        return self.frame.spread(z) if self.rescale else 1.0


def _with_operators(law: SteinLaw, seed: int, reference: Reference) -> Reference:
    """Make each anchor's judge its Stein operator, in any fallback too."""
    anchors = [replace(a, judge=_operator(law, seed, a)) for a in reference.anchors]
    notes, original = reference.notes, reference.fallback
    if law.point_masses:
        notes += (
            f"The KSD examines the density between the point masses of {law.point_masses}. "
            "mc.mmd_check examines their size too.",
        )

    def fallback(samples: Sequence[AtAnchor]) -> Reference | None:
        other = original(samples) if original else None
        return other and _with_operators(law, seed, other)

    return replace(reference, anchors=anchors, notes=notes, fallback=fallback)


def _operator(law: SteinLaw, seed: int, anchor: Anchor) -> _Operator:
    """Learn each observation's scale and bounds from extra sets, which never see the data."""
    fixed = anchor.judge.params if isinstance(anchor.judge, FixedJudge) else None
    # One stream for all anchors, so that their scales differ by the parameters alone.
    rng, n = stream(seed, Stream.STEIN_FRAME), law.likelihood.outcome.size
    count = int(np.clip(min(500_000 // n, anchor.size), 32, 192))
    points, means = [], []
    for size in block_sizes(count, min(anchor.size, 8 * BLOCK_CELLS // n)):
        params, values = anchor.draw(range(size), rng)
        points.append(law.points(fixed or params, values))
        means.append(np.broadcast_to(law.mean(fixed or params, values), points[-1].shape))
    draws = np.concatenate(points)
    integer, bounds = bool((draws == np.rint(draws)).all()) and not law.point_masses, None
    if not integer and law.width == 1:
        own = fixed or anchor.params
        # Replicates at other parameters may lie outside the support at these.
        drawn = law.likelihood.sample(own, 5, rng)
        inside, density = law.points(own, drawn), law.density(own, drawn[:1])
        reach = 30 * (np.ptp(draws, axis=0) + np.median(np.ptp(draws, axis=0)))
        bounds = support_of(density, np.median(inside, axis=0), reach)
    frame = SteinFrame.of(draws, np.concatenate(means), bounds, integer=integer, random=True)
    return _Operator(law, frame, integer, fixed, rescale=bool(anchor.refitter) and not integer)
