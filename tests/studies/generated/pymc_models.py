"""Write a recipe in PyMC, and draw its parameters and its data with PyMC's own sampler."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tests.studies.generated.likelihoods import LIKELIHOODS, LINKS
from tests.studies.generated.recipes import UNITS, Recipe, Rows
from tests.zoo import as_fit, scale

# Enough copies of the one draw for a fit to be read as a posterior.
N_COPIES = 40


def pymc_case(recipe: Recipe, rows: Rows, rng: np.random.Generator) -> dict:
    """Return the arguments of a check of data from the model, with their true parameters."""
    generator = build(recipe, rows, {})
    draws = pm.draw(generator.free_RVs, random_seed=rng, mode="FAST_COMPILE")
    truth = {rv.name: draw for rv, draw in zip(generator.free_RVs, draws, strict=True)}
    data = {name: truth.pop(name) for name in ("y", "other") if name in truth}
    options = {}
    if recipe.missing == "some":
        missing = rng.random(data["y"].shape) < 0.12
        missing.flat[-2] = True
        truth["y_unobserved"], data["y"] = data["y"][missing], np.ma.array(data["y"], mask=missing)
    if recipe.kind == "holdout":
        cut = 3 * len(data["y"]) // 5
        later = rows.part(slice(cut, None)).columns | {"response": data["y"][cut:]}
        rows, data = rows.part(slice(cut)), {"y": data["y"][:cut]}
    model = build(recipe, rows, data)
    if recipe.kind == "holdout":
        options = {"kind": "holdout", "holdout": {v.name: later[v.name] for v in model.data_vars}}
    fit = as_fit({name: np.repeat(np.asarray(x)[None], N_COPIES, 0) for name, x in truth.items()})
    return {"idata": fit, "model": model, **options}


def build(recipe: Recipe, rows: Rows, data: dict) -> pm.Model:
    """Return the model. A response that is not in ``data`` is left free."""
    law, dims = LIKELIHOODS[recipe.likelihood], tuple(rows.coords)

    @cache
    def column(name):
        values = rows.columns[name]
        values = pm.floatX(values) if values.dtype == float else values
        if recipe.arrays == "NumPy":
            return pt.as_tensor(values)
        return pm.Data(name, values, dims=(*dims, "term")[: values.ndim])

    groups = {"group": [f"g{i}" for i in range(rows.n_groups)], "part": list("abc")}
    with pm.Model(coords=rows.coords | groups | {"term": list("pqr")}) as model:
        # A column that the likelihood does not read is still in the model's data.
        for name in _shown(recipe):
            column(name)
        mu = (
            LINKS[law.scale][recipe.link](_predictor(recipe, rows, column))
            if law.reads_predictor
            else None
        )
        family, arguments = law.make(mu, column)
        family, arguments = _censored(recipe, family, arguments, column)
        own, y = (*dims, "part") if law.width else dims, data.get("y")
        if y is not None and recipe.arrays == "pm.Data" and recipe.missing == "none":
            y = pm.Data("response", y, dims=own)
        family("y", *arguments.pop("given", ()), **arguments, dims=own, observed=y)
        if recipe.outcomes == "two":
            centre = pm.Normal("level") + (0 if mu is None else 0.3 * pt.tanh(mu))
            pm.Normal("other", centre, scale("noise"), dims=dims, observed=data.get("other"))
    return model


def _shown(recipe: Recipe) -> list[str]:
    by_layout = {
        "panel": ["subject", "time"],
        "shuffled panel": ["subject", "time"],
        "places": ["longitude", "latitude"],
    }
    return [*by_layout.get(recipe.layout, []), *(x for x in recipe.covariates if x == "unread")]


def _predictor(recipe: Recipe, rows: Rows, column):
    lengths = [pm.modelcontext(None).dim_lengths[dim] for dim in rows.coords]
    total = pt.full(lengths, pm.Normal("a", -2 if recipe.level == "low" else 0, 0.3))
    for name in recipe.covariates:
        if name == "factor":
            total += pm.Normal("b_factor", 0, 0.3, dims="part")[column(name)]
        elif name == "matrix":
            total += column(name) @ pm.Normal("b_matrix", 0, 0.3, dims="term")
        elif name != "unread":
            unit = UNITS.get(name, 1) if recipe.units == "extreme" else 1
            total += pm.Normal(f"b_{name}", 0, 0.25 / unit) * column(name)
    if "panel" in recipe.layout:
        total += pm.Normal("b_time", 0, 0.3) * column("time")
    return total + _effects(recipe, rows, column)


def _effects(recipe: Recipe, rows: Rows, column):
    if (kind := recipe.effects) == "none":
        return 0
    tau, n = scale("tau", 0.45), int(np.prod(rows.shape))

    def standard(name, **shape):
        return pm.Normal(name, **(shape or {"dims": "group"}))

    def inputs():
        names = ["longitude", "latitude"] if recipe.layout == "places" else ["dose"]
        return pt.stack([column(name).ravel() for name in names], axis=1), len(names)

    match kind:
        case "centred":
            return pm.Normal("u", 0, tau, dims="group")[column("subject")]
        case "not centred":
            return (tau * standard("z"))[column("subject")]
        case "slopes":
            slopes = scale("tau_dose", 0.4) * standard("z_dose")
            return (tau * standard("z"))[column("subject")] + slopes[column("subject")] * column(
                "dose"
            )
        case "crossed":
            items = pm.Normal("v", 0, scale("tau_item", 0.3), shape=5)
            return (tau * standard("z"))[column("subject")] + items[column("item")]
        case "discrete classes":
            return 2 * tau * (pm.Bernoulli("class", 0.5, dims="group")[column("subject")] - 0.5)
        case "each row":
            return tau * standard("z", dims=tuple(rows.coords))
        case "change point":
            after = np.arange(n).reshape(rows.shape) >= pm.DiscreteUniform("change", 5, n - 5)
            return 2 * tau * (after - 0.5)
        case "latent AR":
            return pm.AR(
                "path", [0.7], 0.7 * tau, init_dist=pm.Normal.dist(0, 0.4), dims=tuple(rows.coords)
            )
    x, width = inputs()
    cov = tau**2 * pm.gp.cov.Matern52(width, scale("smoothness", 0.4))
    if kind == "HSGP":
        process = pm.gp.HSGP(m=[12] if width == 1 else [5, 5], L=[2.0] * width, cov_func=cov)
    else:
        process = pm.gp.Latent(cov_func=cov)
    return process.prior("f", x).reshape(rows.shape)


def _censored(recipe: Recipe, family: type, arguments: dict, column) -> tuple[type, dict]:
    if recipe.censoring == "none":
        return family, arguments
    lower, upper = LIKELIHOODS[recipe.likelihood].bounds
    if recipe.censoring == "by row":
        whole, upper = isinstance(upper, int), upper * column("reach")
        upper = pt.round(upper) if whole else upper
    bounds = {
        "lower": lower if recipe.censoring in ("left", "both", "truncated") else None,
        "upper": upper if recipe.censoring in ("right", "both", "by row") else None,
    }
    wrapper = pm.Truncated if recipe.censoring == "truncated" else pm.Censored
    return wrapper, {"given": (family.dist(**arguments),), **bounds}
