"""Write a recipe as a Bambi formula, and draw its data with Bambi's own ``predict``."""

import bambi
import numpy as np
import pandas as pd
import xarray as xr

from tests.studies.generated.pymc_models import N_COPIES
from tests.studies.generated.recipes import FAMILIES, Recipe, Rows

_EFFECTS = {
    "none": [],
    "centred": ["(1|subject)"],
    "not centred": ["(1|subject)"],
    "slopes": ["(dose|subject)"],
    "crossed": ["(1|subject)", "(1|item)"],
}
_LEVELS = ["low", "middle", "top"]
# The usual size of each parameter that is positive.
_POSITIVE = {"sigma": 1.0, "nu": 6.0, "alpha": 3.0, "kappa": 25.0}


def bambi_case(recipe: Recipe, rows: Rows, rng: np.random.Generator) -> dict:
    """Return the arguments of a check of data from the model, with their true parameters."""
    names = [*recipe.covariates, "dose", "subject", "item"]
    names += {"places": ["longitude", "latitude"], "rows": []}.get(recipe.layout, ["time"])
    table = pd.DataFrame({name: rows.columns[name] for name in names})
    for name in {"factor", "subject", "item"}.intersection(names):
        table[name] = [f"{name}{code}" for code in table[name]]
    # Any values of the right sort serve to build the model that the data are then drawn from.
    codes = np.arange(len(table)) % 3
    generator = _model(recipe, table.assign(y=_response(recipe, codes, placeholder=True)))
    fit = _truth(generator, rng)
    drawn = generator.predict(fit.isel(draw=[0]), kind="response", inplace=False, random_seed=rng)
    table["y"] = _response(recipe, drawn["posterior_predictive"]["y"].values[0, 0])
    if recipe.missing == "some":
        # The fit has effects for every group, so each keeps a row.
        missing = (rng.random(len(table)) < 0.1) & table.duplicated("subject")
        table["y"] = table["y"].mask(missing)
    return {"idata": fit, "model": _model(recipe, table)}


def _response(recipe: Recipe, values: np.ndarray, placeholder: bool = False):
    if recipe.likelihood in ("ordinal", "nominal"):
        return pd.Categorical.from_codes(values, _LEVELS, ordered=True)
    if not placeholder or recipe.likelihood in ("Poisson", "negative binomial"):
        return values
    return values % 2 if recipe.likelihood == "Bernoulli" else (values + 1) / 4


def _model(recipe: Recipe, table: pd.DataFrame) -> bambi.Model:
    terms = [name for name in recipe.covariates if name != "unread"]
    terms += ["time"] * ("panel" in recipe.layout) + _EFFECTS[recipe.effects]
    model = bambi.Model(
        f"y ~ {' + '.join(terms or ['dose'])}",
        table,
        family=FAMILIES[recipe.likelihood],
        link="log" if recipe.likelihood == "gamma" else None,
        noncentered=recipe.effects != "centred",
        dropna=True,
    )
    model.build()
    return model


def _truth(model: bambi.Model, rng: np.random.Generator) -> xr.DataTree:
    """Draw parameters, and store them as Bambi does: the effects, and not their offsets."""
    backend, values = model.backend.model, {}
    for rv in backend.free_RVs:
        name = rv.name.removesuffix("_offset")
        dims = backend.named_vars_to_dims.get(rv.name, ())
        coords = {dim: list(backend.coords[dim]) for dim in dims}
        noise = xr.DataArray(rng.normal(size=[len(x) for x in coords.values()]), coords, dims)
        if name in _POSITIVE or name.endswith("_sigma"):
            values[name] = _POSITIVE.get(name, 0.4) * np.exp(0.3 * noise)
        elif name == "threshold":
            values[name] = np.array([-0.7, 0.7]) + 0.15 * noise
        else:
            values[name] = noise * values.get(f"{name}_sigma", 0.25)
    draws = xr.Dataset(values, attrs={"modeling_interface": "bambi"})
    return xr.DataTree.from_dict({"posterior": draws.expand_dims(chain=[0], draw=range(N_COPIES))})
