import numpy as np
import pymc as pm

import modelcheck as mc
from modelcheck.model.inputs.reading import read_subjects
from tests.packages.spellings import around


def quick(fit, model, **options):
    return mc.check(fit, model=model, **{"n_replicates": 99, "random_seed": 0} | options)


def subject_of(fit, model):
    return read_subjects(fit, model, None, seed=0)[0]


def likelihood_at(model, point):
    params = {name: np.asarray(x, float)[None] for name, x in point.items()}
    return subject_of(around(point), model).likelihood, params


def packages_logp(likelihood, params):
    """Evaluate the package's own density of the data. Compiling it would take many seconds."""
    node = likelihood.node
    density = likelihood.function([pm.logp(node.written, node.value, warn_rvs=False)])
    return density(params, likelihood.template[None])[0][0]
