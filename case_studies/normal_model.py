"""A normal model with a conjugate prior, so that a fit costs nothing and has no sampler's error.

The precision is Gamma(SHAPE, RATE), and the mean given the precision is Normal(0, 1 / precision).
"""

from collections.abc import Callable, Sequence

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import modelcheck as mc

SHAPE, RATE = 3.0, 3.0

type Noise = Callable[[np.random.Generator, int], np.ndarray]


def build(y: np.ndarray) -> pm.Model:
    """Return the model, with the response in a container that can take new values."""
    with pm.Model() as model:
        sigma = pm.Gamma("precision", SHAPE, RATE) ** -0.5
        response = pm.Data("response", y)
        pm.Normal("y", pm.Normal("mu", 0, sigma), sigma, observed=response, shape=response.shape)
    return model


def fit(y: np.ndarray, rng: np.random.Generator, draws: int = 200) -> xr.DataTree:
    """Draw two chains from the exact posterior."""
    weight = 1 + len(y)
    centre = y.sum() / weight
    rate = RATE + (y @ y - weight * centre**2) / 2
    precision = rng.gamma(SHAPE + len(y) / 2, 1 / rate, (2, draws))
    mu = rng.normal(centre, (weight * precision) ** -0.5)
    return az.from_dict({"posterior": {"mu": mu, "precision": precision}})


def repeated_pvalues(
    noise: Noise,
    statistics: Sequence[str],
    kinds: Sequence[str],
    *,
    n: int,
    n_datasets: int,
    random_seed: int,
) -> pd.DataFrame:
    """Return upper-tail p-values with a row for each data set, and columns (statistic, kind).

    Each data set has its own location and scale from the prior, so standard normal ``noise`` makes
    the model true, prior included. The holdout kind fits one half of the rows and tests the other.
    """
    rng, model, rows = np.random.default_rng(random_seed), build(np.zeros(n)), []
    for _ in range(n_datasets):
        y = rng.gamma(SHAPE, 1 / RATE) ** -0.5 * (rng.normal() + noise(rng, n))
        row = {}
        for kind in kinds:
            seen, unseen = (
                (y[: n // 2], {"response": y[n // 2 :]}) if kind == "holdout" else (y, None)
            )
            pm.set_data({"response": seen}, model=model)
            idata = fit(seen, rng)
            for statistic in statistics:
                row[statistic, kind] = mc.pvalue(
                    idata,
                    statistic,
                    model=model,
                    kind=kind,
                    holdout=unseen,
                    alternative="greater",
                    n_replicates=400,
                    random_seed=rng,
                    progressbar=False,
                ).pvalue
        rows.append(row)
    columns = pd.MultiIndex.from_product([statistics, kinds], names=["statistic", "kind"])
    return pd.DataFrame(rows, columns=columns)
