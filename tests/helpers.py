import numpy as np
import pymc as pm

import modelcheck as mc
from tests.fits import grid_fit
from tests.zoo import as_fit


def quick(idata, model, rng, **options):
    return mc.check(idata, model=model, n_replicates=400, random_seed=rng, **options)


def first(result):
    return result.findings[0].diagnosis, result.findings[0].by


def grouped_fit(y, group, rng):
    """Draw the exact posterior of random intercepts, with unit noise and a flat prior on tau."""
    sizes = np.bincount(group)
    means = np.bincount(group, y) / sizes

    def log_density(tau):
        total = tau[:, None] ** 2 + 1 / sizes
        return -0.5 * (np.log(total) + means**2 / total).sum(axis=1)

    tau = grid_fit(log_density, {"tau": np.arange(0.02, 12, 0.02)}, rng)["tau"]
    precision = sizes + tau[:, None] ** -2.0
    return as_fit({"tau": tau, "effect": rng.normal(sizes * means / precision, precision**-0.5)})


def grouped_model(group):
    with pm.Model(coords={"county": [f"c{i}" for i in range(group.max() + 1)]}) as model:
        effect = pm.Normal("effect", 0, pm.HalfFlat("tau"), dims="county")
        pm.Normal(
            "y", effect[pm.Data("group", group)], 1, observed=pm.Data("response", 0.0 * group)
        )
    return model
