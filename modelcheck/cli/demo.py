"""Two models of Newcomb's measurements: one that its outliers defeat, and one that fits."""

import sys
from typing import Any

import pymc as pm

from modelcheck.datasets import load_newcomb


def fit_newcomb(seed: int) -> dict[str, tuple[Any, pm.Model]]:
    """Return each model's name, fit and model."""
    fits = {}
    for name in ("normal", "Student's t"):
        print(f"Fitting a {name} to Newcomb's 66 measurements...", file=sys.stderr)
        with pm.Model() as model:
            shared = {
                "mu": pm.Normal("mu", 25, 50),
                "sigma": pm.HalfNormal("sigma", 25),
                "observed": load_newcomb(),
            }
            if name == "normal":
                pm.Normal("time", **shared)
            else:
                pm.StudentT("time", nu=pm.Gamma("nu", 2, 0.1), **shared)
            # Models this small are sampled uncompiled in less time than compiling them would take.
            idata = pm.sample(
                draws=400,
                tune=300,
                chains=2,
                cores=1,
                nuts_sampler="pymc",
                compile_kwargs={"mode": "FAST_COMPILE"},
                random_seed=seed,
                quiet=True,
                compute_convergence_checks=False,
            )
        fits[name] = idata, model
    return fits
