"""The PyMC model inside one of pymc-marketing's."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from modelcheck.runtime.arguments import Array


def unwrapped(wrapper: Any) -> tuple[Any, dict[str, Any]]:
    """Return the PyMC model, and the columns of any table of customers."""
    model, table = getattr(wrapper, "model", None), vars(wrapper).get("data")
    if not isinstance(model, pm.Model):
        raise ValueError(
            f"The {type(wrapper).__name__} holds no PyMC model. Call its fit or build_model first."
        )
    if not isinstance(table, pd.DataFrame):
        return model, {}
    if any(kind.__name__ == "GammaGammaModel" for kind in type(wrapper).__mro__):
        model = _mean_spend(wrapper, table)
    return model, {str(name): column for name, column in table.items()}


def _mean_spend(wrapper: Any, table: pd.DataFrame) -> Any:
    """Write the gamma-gamma model's Potential as the distribution of which it is the density."""
    with pm.Model(coords={"customer_id": table["customer_id"]}, model=None) as model:
        p, q, v = (wrapper.model_config[name].create_variable(name) for name in "pqv")
        count = pm.Data("frequency", table["frequency"].to_numpy(float), dims="customer_id")
        pm.CustomDist(
            "monetary_value",
            *(p * count, q, v / count),
            logp=_logp,
            logcdf=_logcdf,
            random=_random,
            observed=table["monetary_value"].to_numpy(float),
            dims="customer_id",
        )
    return model


# A ratio of two gamma variables, times a scale. Its share of itself plus the scale is beta.
def _logp(value: Variable, a: Variable, b: Variable, scale: Variable) -> Variable:
    share = value / (value + scale)
    return pm.logp(pm.Beta.dist(a, b), share) + pt.log(scale) - 2 * pt.log(value + scale)


def _logcdf(value: Variable, a: Variable, b: Variable, scale: Variable) -> Variable:
    return pm.logcdf(pm.Beta.dist(a, b), value / (value + scale))


def _random(a: Array, b: Array, scale: Array, rng: np.random.Generator, size: Any) -> Array:
    return scale * rng.gamma(a, size=size) / rng.gamma(b, size=size)
