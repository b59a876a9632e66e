"""How the user wrote a likelihood, so that a repair can be written in the same names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

# The parameters that each law takes from PyMC's graph, in the order in which the graph holds them.
_PARAMETERS = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Poisson": ("mu",),
    "NegativeBinomial": ("alpha",),
    "Binomial": ("n", "p"),
    "Exponential": ("scale",),
}


@dataclass(frozen=True)
class Spelling:
    """A likelihood's ``law``, as PyMC calls it, and the names of any of its inputs that have one.

    ``data`` lists the model's ``pm.Data``, and ``positive`` its parameters that cannot be negative.
    """

    law: str
    names: dict[str, str]
    is_scale_free: bool
    data: frozenset[str]
    positive: frozenset[str]


def spelling_of(subject: "ModelledSubject") -> Spelling:
    """Read a variable's spelling from the user's own model."""
    # Imported here, so that stored replicates are checked without loading PyMC.
    import pymc as pm

    from modelcheck.model.internals import Op, is_a, made_by

    model, likelihood = subject.source.model, subject.likelihood
    dist, own = likelihood.node.dist, model.named_vars.get(subject.outcome.name)
    law = next((name for name in _PARAMETERS if is_a(dist, getattr(pm, name))), "")
    parts = dist.owner.inputs[2:] if is_a(dist, pm.Mixture) else []
    if len(parts) == 2 and is_a(parts[0], pm.DiracDelta) and is_a(parts[1], pm.Poisson):
        law = "ZeroInflatedPoisson"
    names = {"observed": "data"}
    if own in model.observed_RVs and hasattr(own.owner.op, "dist_params"):
        # Not every distribution can list its parameters.
        listed = own.owner.op.dist_params(own.owner) if law in _PARAMETERS else ()
        inputs = [model.rvs_to_values[own], *listed]
        for role, variable in zip(("observed", *_PARAMETERS.get(law, ())), inputs, strict=False):
            while not variable.name and made_by(variable, Op.TRANSPOSE, Op.CAST, Op.SPECIFY_SHAPE):
                variable = variable.owner.inputs[0]
            if (
                variable.name in model.named_vars
                and variable.name.isidentifier()
                and variable.name != own.name
            ):
                names[role] = variable.name
    is_scale_free = law == "Normal" and bool(likelihood.graph.parents(dist.owner.inputs[-1]))
    positive = [x.name for x, to in model.rvs_to_transforms.items() if to and to.name == "log"]
    return Spelling(
        law, names, is_scale_free, frozenset(x.name for x in model.data_vars), frozenset(positive)
    )
