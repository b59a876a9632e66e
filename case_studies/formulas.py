"""Fit and check Bambi models, for the notebooks that follow the printed advice."""

import warnings

import bambi as bmb
import pandas as pd
import xarray as xr

import modelcheck as mc
from modelcheck.results.check import CheckResult


def fitted(formula: str, data: pd.DataFrame, **options: str) -> tuple[xr.DataTree, bmb.Model]:
    """Return a fit with Bambi's default priors, and its model."""
    model = bmb.Model(formula, data, **options)
    sampling = {"draws": 1000, "tune": 1000, "chains": 2, "cores": 1}
    # Bambi warns of its own use of xarray, and the sampler of overflows while it tunes.
    with warnings.catch_warnings(action="ignore"):
        return model.fit(random_seed=1, quiet=True, **sampling), model


def checked(fit: tuple[xr.DataTree, bmb.Model], **options: str) -> CheckResult:
    """Print and return the check of a fit."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        result = mc.check(fit[0], model=fit[1], random_seed=1, **options)
    print(result)
    return result
