"""What the diagnoses need of a likelihood beyond its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm

from modelcheck.model.design.columns import columns_of
from modelcheck.model.forms.categories import Categories
from modelcheck.model.inputs.labels import coords_of
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import CustomDistRV, CustomSymbolicDistRV, is_a
from modelcheck.model.outcome import Outcome
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array, Params

# A longer vector of parameters holds effects or weights, and no constants of a mechanism.
_MOST_ENTRIES = 6


@dataclass(frozen=True)
class Chances:
    """The categories' names, and their chances in each row."""

    labels: tuple[str, ...]
    outcome: Outcome
    function: Callable[..., list[Array]]

    def __call__(self, params: Params, values: Array) -> Array:
        """Return them as (sets, categories, n), with one set if all share them."""
        [chances] = self.function(params, values)
        shape = (len(chances), *[1] * (values.ndim + 1 - chances.ndim), *chances.shape[1:])
        chances = np.moveaxis(chances.reshape(shape), -1, 1)
        whole = np.broadcast_to(chances, (*chances.shape[:2], *values.shape[1:]))
        return self.outcome.pick(whole.reshape(-1, *values.shape[1:])).reshape(*whole.shape[:2], -1)


def chances_of(subject: ModelledSubject) -> Chances | None:
    """Return the chances of a categorical variable's categories."""
    likelihood, model = subject.likelihood, subject.source.model
    if not isinstance(form := likelihood.form, Categories):
        return None
    function = likelihood.function([form.probabilities])
    count = function(likelihood.example, likelihood.observed(likelihood.example))[0].shape[-1]
    coords, name = coords_of(model), subject.outcome.name
    # Bambi names the dimension after the response. Otherwise it is the only one that could be.
    options = [
        x for dim, x in coords.items() if len(x) == count and dim not in subject.outcome.dims
    ]
    options = [coords[f"{name}_dim"]] if len(coords.get(f"{name}_dim", ())) == count else options
    labels = options[0] if len(options) == 1 else range(count)
    return Chances(tuple(map(label_text, labels)), subject.outcome, function)


def is_lifetime(subject: ModelledSubject) -> bool:
    """Say whether the likelihood is a hazard model, or a positive law censored on the right."""
    dist = subject.likelihood.node.dist
    if not is_a(dist, pm.Censored):
        return is_a(dist, pm.Weibull, pm.Exponential)
    law = dist.owner.inputs[0]
    others = pm.LogNormal, pm.Gamma, pm.Wald, pm.Pareto, CustomDistRV, CustomSymbolicDistRV
    if not is_a(law, *others) or subject.outcome.discrete or subject.y.min() <= 0:
        return is_a(law, pm.Weibull, pm.Exponential)
    example = subject.likelihood.example
    [upper] = subject.likelihood.function([dist.owner.inputs[2]])(
        example, subject.likelihood.observed(example)
    )
    return bool(np.isfinite(upper).any())


@dataclass(frozen=True)
class Partner:
    """Another variable on the same rows. ``guessed`` says that only its shape shows that."""

    subject: ModelledSubject
    guessed: bool


def partners_of(subject: ModelledSubject, others: Sequence[ModelledSubject]) -> list[Partner]:
    """Return the variables on the same rows that the model declares before this one.

    A later one may have been drawn given this one's values, and could then not be held fixed.
    """
    outcome, order = subject.outcome, list(subject.likelihood.graph.nodes)
    earlier = order[: order.index(subject.likelihood.node.name)]
    own = {column.values.tobytes() for column in columns_of(subject) if column.role != "unused"}
    found = []
    for other in others:
        theirs = other.outcome
        alike = theirs.shape == outcome.shape and np.array_equal(_places(theirs), _places(outcome))
        usable = other.likelihood.has_scores and not (
            other.latent or other.restriction or subject.latent
        )
        if not (alike and usable and other.likelihood.node.name in earlier):
            continue
        shared = any(c.values.tobytes() in own for c in columns_of(other) if c.role != "unused")
        if theirs.dims == outcome.dims or shared:
            found.append(Partner(other, guessed=False))
        elif "_dim_" in "".join(theirs.dims + outcome.dims) and not _is_sorted(other.y):
            found.append(Partner(other, guessed=True))
    return found


def _places(outcome: Outcome) -> Array:
    return np.arange(outcome.size) if outcome.positions is None else outcome.positions


def has_joint_rows(subject: ModelledSubject) -> bool:
    """Say whether the last axis holds the parts of one draw, such as a multinomial's categories."""
    outcome, op = subject.outcome, subject.likelihood.node.dist.owner.op
    return len(outcome.shape) > 1 and outcome.time_axis is None and getattr(op, "ndim_supp", 0) == 1


def _is_sorted(y: Array) -> bool:
    steps = np.diff(y.astype(float))
    return bool((steps >= 0).all() or (steps <= 0).all())


def sensitivities(subject: ModelledSubject, params: Params, values: Array) -> dict[str, Array]:
    """Return how each row's fitted value moves with each of the few top-level parameters."""
    likelihood, found = subject.likelihood, {}
    if likelihood.fitted_name is None:
        return {}
    hierarchy, point = likelihood.hierarchy(params), {name: x[:1] for name, x in params.items()}
    direct = likelihood.graph.parents(likelihood.node.dist)
    nodes = [
        n
        for n in (*hierarchy.top, *hierarchy.hyper)
        if n in direct and not (n in hierarchy.hyper and n.bijection)
    ]
    here = likelihood.fitted(point, values[:1])
    for node in nodes:
        value = point[node.name]
        if value.size <= _MOST_ENTRIES and node not in hierarchy.costly:
            steps = 1e-5 * (np.abs(value).ravel() + 1e-3)
            moved = value + np.diag(steps).reshape(-1, *value.shape[1:])
            slopes = (likelihood.fitted(point | {node.name: moved}, values[:1]) - here) / steps[
                :, None
            ]
            for i, slope in enumerate(slopes):
                found[node.name if value.size == 1 else f"{node.name}[{i}]"] = slope
    return {name: x for name, x in found.items() if np.isfinite(x).all() and x.any()}
