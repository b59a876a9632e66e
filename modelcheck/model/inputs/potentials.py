"""Decide whether a Potential belongs to the prior, which a posterior check may condition on."""

from dataclasses import replace

import numpy as np
from pytensor.graph import Variable

from modelcheck.model.graph.nodes import function_of, held_value, value_ancestors
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.internals import TAIL_FUNCTIONS, operation_name
from modelcheck.runtime.arguments import Array


def judge_potentials(subject: ModelledSubject, declared_prior: bool) -> ModelledSubject:
    """Refuse a Potential that may change how the subject is distributed, and note the others."""
    likelihood = subject.likelihood
    graph, node, name = likelihood.graph, likelihood.node, subject.outcome.name
    lineage = set(graph.lineage(node.dist))
    for title, potential in graph.potentials.items():
        parents = graph.parents(potential)
        if node in parents or _reads_copy(potential, subject):
            raise ValueError(
                f"The Potential {title!r} depends on {name!r}, so replicates that ignore it do not "
                "come from the model. Write both as one pm.CustomDist(logp=...), or use "
                "pm.Censored or pm.Truncated."
            )
        if declared_prior or not lineage.intersection(parents):
            note = f"The Potential {title!r} counts as part of the prior, and is not checked."
        elif _is_constraint(potential, subject):
            note = f"The Potential {title!r} is a constraint on the prior, which the draws obey."
        elif _looks_like_likelihood(potential):
            raise ValueError(
                f"The Potential {title!r} looks like part of the likelihood of {name!r}, such as a "
                "term for censoring or truncation, which replicates would ignore. Write it with "
                f"pm.Censored, pm.Truncated or pm.CustomDist. If it is a prior, or the likelihood "
                'of other data, pass potentials="prior".'
            )
        else:
            note = (
                f"The Potential {title!r} is taken as part of the prior; if it is a term of the "
                'likelihood, the p-value is wrong. Confirm with potentials="prior".'
            )
            subject = replace(subject, calibration="approximate")
        subject = replace(subject, notes=(*subject.notes, note))
    return subject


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
