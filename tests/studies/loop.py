"""Whether pasting each repair into a Bambi model leads to the true model.

    python -m tests.studies.loop [RUNS [BASE ...]]      # 60 for each base: about 15 CPU minutes

A run draws one or two faults, and applies the first cause's repair until the check passes, at most
three times. It succeeds if it ends on a pass, with the true terms and family and no others.
"""

import logging
import sys
import warnings
import zlib
from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

import modelcheck as mc
from tests.fits import normal_approximation

MOST_REPAIRS = 3


class Base(NamedTuple):
    """A first model, its number of rows, and the faults that its data may have."""

    formula: str
    family: str
    n: int
    faults: tuple[str, ...]


BASES = {
    "normal": Base(
        "y ~ x + w + dose + arm",
        "gaussian",
        300,
        ("square", "log", "product", "product with a factor", "spread", "tails"),
    ),
    "Poisson": Base(
        "y ~ x + w + arm", "poisson", 400, ("square", "product", "overdispersion", "zeros")
    ),
    "logistic": Base(
        "y ~ x + w + arm", "bernoulli", 1500, ("square", "product", "product with a factor")
    ),
    "grouped": Base("y ~ x + w", "gaussian", 300, ("intercepts", "slopes", "product", "square")),
}
# The terms that each fault adds to the true model, and those that it takes away.
TERMS = {
    "square": ({"I(x ** 2)"}, set()),
    "log": ({"np.log(dose)"}, {"dose"}),
    "product": ({"w:x"}, set()),
    "product with a factor": ({"arm:w"}, set()),
    "spread": ({"sigma ~ w"}, set()),
    "intercepts": ({"1|subject"}, set()),
    "slopes": ({"1|subject", "x|subject"}, set()),
}
FAMILIES = {
    frozenset({"tails"}): "t",
    frozenset({"overdispersion"}): "negativebinomial",
    frozenset({"zeros"}): "zero_inflated_poisson",
    frozenset({"overdispersion", "zeros"}): "zero_inflated_negativebinomial",
}


def simulate(base, faults, rng):
    n, has = base.n, lambda fault: float(fault in faults)
    x, w = rng.normal(size=(2, n))
    dose, treated, subject = rng.lognormal(0, 0.8, n), rng.random(n) < 0.5, np.arange(n) % 30
    level, slope = rng.normal(size=(2, 30))[:, subject]
    eta = 0.6 * x + 0.4 * w + 0.4 * has("square") * (x**2 - 1) + 0.5 * has("product") * x * w
    eta += has("product with a factor") * treated * w + 0.7 * has("slopes") * slope * x
    eta += max(has("intercepts"), has("slopes")) * level + 0.5 * treated * ("arm" in base.formula)
    eta += (1.5 * np.log(dose) if has("log") else 0.5 * dose) * ("dose" in base.formula)
    if base.family == "gaussian":
        noise = 0.7 * rng.standard_t(3, n) if has("tails") else rng.normal(size=n)
        y = eta + noise * np.exp(0.4 * has("spread") * w)
    elif base.family == "poisson":
        rate = np.exp(1.7 + eta / 2) * (rng.gamma(4, 1 / 4, n) if has("overdispersion") else 1)
        y = rng.poisson(rate) * (rng.random(n) >= 0.2 * has("zeros"))
    else:
        y = 1 * (rng.random(n) < expit(eta))
    columns = {"x": x, "w": w, "dose": dose, "arm": np.where(treated, "drug", "placebo")}
    table = pd.DataFrame({name: v for name, v in columns.items() if name in base.formula})
    if "intercepts" in base.faults:
        table["subject"] = [f"s{i}" for i in subject]
    return table.assign(y=y)


def truth(base, faults):
    terms = set(base.formula.split("~")[1].replace(" ", "").split("+"))
    for added, removed in (TERMS[fault] for fault in faults if fault in TERMS):
        terms = (terms | added) - removed
    return terms, FAMILIES.get(frozenset(faults) - set(TERMS), base.family)


def written(model):
    """Return a model's terms and family, with the two sides of a product in one order."""
    terms = {
        ("" if name == "mu" or name == "p" else f"{name} ~ ") + ":".join(sorted(term.split(":")))
        for name, part in model.conditional_parameters.items()
        for term in part.terms
        if term != "Intercept"
    }
    return terms, model.family.name


def fit(model, rng):
    """Sample a model with latent effects. For the others, the normal approximation does."""
    if "|" in model.formula.main:
        options = {"chains": 2, "cores": 1, "tune": 300, "draws": 500, "progressbar": False}
        return model.fit(inference_method="nutpie", random_seed=int(rng.integers(2**31)), **options)
    model.build()
    backend = model.backend.model
    draws = normal_approximation(backend, rng)["posterior"].to_dataset()
    for rv in backend.free_RVs:
        for i, dim in enumerate(backend.named_vars_to_dims.get(rv.name, ())):
            draws = draws.rename({f"{rv.name}_dim_{i}": dim})
            draws = draws.assign_coords({dim: list(backend.coords[dim])})
    return xr.DataTree.from_dict({"posterior": draws.assign_attrs(modeling_interface="bambi")})


def pasted(repair, arguments):
    """Apply a repair as a user would: run any first lines, and put the last in ``bmb.Model``."""
    *lines, last = repair.splitlines()
    names = {"bmb": bmb, "data": arguments["data"]}
    exec("\n".join(lines), names)
    if last.startswith(("family=", "priors=")):
        return arguments | eval(f"dict({last})", names)
    return arguments | {"formula": eval(last, names) if last.startswith("bmb.") else last}


def run(name, rng):
    base = BASES[name]
    faults = sorted(map(str, rng.choice(base.faults, rng.integers(1, 3), replace=False)))
    arguments = {"formula": base.formula, "data": simulate(base, faults, rng)}
    # Uncentred, Bambi's stored intercept is the one that the approximation draws.
    arguments |= {"family": base.family, "center_predictors": False}
    repairs = []
    while True:
        model = bmb.Model(**arguments)
        result = mc.check(fit(model, rng), model=model, random_seed=rng, progressbar=False)
        if not result.causes or not result.causes[0].repair or len(repairs) == MOST_REPAIRS:
            break
        repairs.append(result.causes[0].repair)
        arguments = pasted(repairs[-1], arguments)
    passed, is_true = not result.causes, written(model) == truth(base, faults)
    if not (passed and is_true):
        print(name, faults, repairs, [cause.title for cause in result.causes], flush=True)
    return name, len(faults), passed and is_true, passed, is_true, len(repairs)


def main(count=60, *names):
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    rows = []
    for name in names or BASES:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        rows += [run(name, rng) for _ in range(int(count))]
    table = pd.DataFrame(rows, columns=["base", "faults", "closed", "passed", "true", "repairs"])
    for key in ("base", "faults"):
        print(table.groupby(key).mean(numeric_only=True).round(2))
    print(table.mean(numeric_only=True).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
