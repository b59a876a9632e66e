"""Decide whether a Potential belongs to the prior, which a posterior check may condition on."""

import re
from dataclasses import replace

import numpy as np
from pytensor.graph import Variable

from modelcheck.model.graph.nodes import ModelGraph, function_of, held_value, value_ancestors
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import TAIL_FUNCTIONS, operation_name
from modelcheck.runtime.arguments import Array


def judge_potentials(subject: ModelledSubject, declared_prior: bool) -> ModelledSubject:
    """Refuse a Potential that may change how the subject is distributed, and note the others."""
    likelihood = subject.likelihood
    graph, node, name = likelihood.graph, likelihood.node, subject.outcome.name
    lineage = set(graph.lineage(node.dist))
    for title, potential in graph.potentials.items():
        parents, sure = graph.parents(potential), True
        if node in parents or _reads_copy(potential, subject):
            raise ValueError(
                f"The Potential {title!r} depends on {name!r}, so replicates that ignore it do not "
                f"come from the model. {_joint_rewrites(name, graph, node.dist, potential)}"
            )
        if not lineage.intersection(parents):
            note = f"The Potential {title!r} counts as part of the prior, and is not checked."
            if _looks_like_likelihood(potential):
                note += f" If it is pm.logp of other data, check them with var_names={title!r}."
        elif _is_constraint(potential, subject):
            note = f"The Potential {title!r} is a constraint on the prior, which the draws obey."
        elif _looks_like_likelihood(potential):
            if not declared_prior:
                raise ValueError(
                    f"The Potential {title!r} looks like part of the likelihood of {name!r}, which "
                    "replicates would ignore, and was not read as a log-density or as censored "
                    f"cases. {_joint_rewrites(name, graph, node.dist, potential)}\n"
                    'If it is a prior, or the likelihood of other data, pass potentials="prior".'
                )
            sure = False
            note = (
                f"The Potential {title!r} is taken as part of the prior, as asked, but looks like "
                f"a likelihood. If it is a term for {name}, as for censoring, the p-value is wrong."
            )
        elif declared_prior:
            note = f"The Potential {title!r} counts as part of the prior, and is not checked."
        else:
            sure = False
            note = (
                f"The Potential {title!r} is taken as part of the prior; if it is a term of the "
                'likelihood, the p-value is wrong. Confirm with potentials="prior".'
            )
        calibration = subject.calibration if sure else "approximate"
        subject = replace(subject, calibration=calibration, notes=(*subject.notes, note))
    return subject


def require_observed(graph: ModelGraph, declared_prior: bool) -> None:
    """Refuse a model whose only likelihood is a Potential that stands for no known variable."""
    if graph.observed or not graph.potentials:
        return
    start = f"The model's only likelihood is the Potential {list(graph.potentials)}"
    if declared_prior:
        raise ValueError(f'{start}, which potentials="prior" rules out. Leave that argument out.')
    raise ValueError(
        f"{start}, which is not a sum of pm.logp(dist, data) and of its tails, so no data can be "
        "replicated. Write the same likelihood as one of these, and pass that model with the same "
        "fit:\n"
        '  pm.Normal("y", mu, sigma, observed=data)  # or whichever distribution it spells out\n'
        '  pm.Censored("y", dist, upper=np.where(event, np.inf, data), observed=data)\n'
        '  pm.Truncated("y", dist, lower=..., upper=..., observed=data)\n'
        '  pm.Mixture("y", weights, dists, observed=data)\n'
        '  pm.MvNormal("y", mean, cov, observed=data)  # a sparse GP, with its approximate cov\n'
        f"  {_custom('y', graph, *graph.potentials.values())}"
    )


def _joint_rewrites(name: str, graph: ModelGraph, *parts: Variable) -> str:
    return (
        "Write both as one of these, and pass that model with the same fit:\n"
        f'  pm.Censored("{name}", dist, upper=np.where(censored, data, np.inf), observed=data)\n'
        f'  pm.Truncated("{name}", dist, lower=..., upper=..., observed=data)\n'
        f"  {_custom(name, graph, *parts)}"
    )


def _custom(name: str, graph: ModelGraph, *parts: Variable) -> str:
    free = (node.name for part in parts for node in graph.parents(part) if node.data is None)
    inputs = ", ".join(dict.fromkeys(re.sub(r"\W", "_", x) for x in free))
    return (
        f'pm.CustomDist("{name}", {inputs}, logp=lambda data, {inputs}: ..., observed=data)'
        "  # with a term for each row"
    )


def _arrays(potential: Variable) -> list[Array]:
    return [x for x in map(held_value, value_ancestors([potential])) if x is not None]


def _reads_copy(potential: Variable, subject: ModelledSubject) -> bool:
    y = subject.y
    return len(y) > 2 and any(np.array_equal(x.ravel(), y) for x in _arrays(potential))


def _is_constraint(potential: Variable, subject: ModelledSubject) -> bool:
    likelihood, posterior = subject.likelihood, subject.posterior
    if posterior is None or len(posterior) < 2:
        return False
    draws = posterior.take(slice(None, None, -(-len(posterior) // 50)))
    [values] = function_of(likelihood.graph, [potential.sum()], likelihood.data)(draws)
    return bool(np.ptp(values) == 0)


def _looks_like_likelihood(potential: Variable) -> bool:
    names = {operation_name(v.owner) for v in value_ancestors([potential]) if v.owner}
    return bool(names & TAIL_FUNCTIONS) or any(x.size > 2 for x in _arrays(potential))
