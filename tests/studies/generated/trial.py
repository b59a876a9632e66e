"""One generated model's check, and the figures for many.

The value of θ that the data were drawn at is an exact draw from their posterior. With it as the
only anchor, the data are exchangeable with the replicates, and the p-value must be uniform. So any
departure is a leak or an asymmetry in the check itself, and no MCMC is needed to find it. What this
cannot show is the effect of pooling several anchors, which the power study measures.
"""

import time
import traceback
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytensor
from scipy import stats

import modelcheck as mc
from tests.studies.generated.pymc_models import pymc_case
from tests.studies.generated.recipes import Recipe, recipe_of, rows_of

N_REPLICATES = 199
LEVELS = (0.05, 0.01)


def case_of(seed: int) -> tuple[Recipe, dict]:
    """Return a seed's recipe, and the arguments of its check."""
    rng = np.random.default_rng([seed, 1])
    recipe = recipe_of(rng)
    make = pymc_case
    if recipe.interface == "Bambi":
        from tests.studies.generated.bambi_models import bambi_case as make
    with warnings.catch_warnings(action="ignore"), _in_precision(recipe):
        return recipe, make(recipe, rows_of(recipe, rng), rng)


def _in_precision(recipe: Recipe):
    return pytensor.config.change_flags(
        floatX="float32" if recipe.precision == "single" else "float64"
    )


def checked(recipe: Recipe, arguments: dict, seed: int):
    """Run the default check, with the fit's one distinct draw as its anchor."""
    # Copies of a draw have no variance, so whether effects are weakly informed must be told.
    share = 0.0 if recipe.anchor == "effects redrawn" else np.inf
    with (
        _in_precision(recipe),
        patch("modelcheck.references.kinds.calibrated.require_mixed"),
        patch("modelcheck.references.kinds.calibrated.N_ANCHORS", 1),
        patch("modelcheck.references.anchors._WEAKLY_INFORMED", share),
    ):
        return mc.check(**arguments, n_replicates=N_REPLICATES, random_seed=seed, progressbar=False)


def trial(seed: int) -> dict:
    """Return what became of one seed's check. Every recipe is one that the docs say is checked."""
    start = time.process_time()
    recipe, arguments = case_of(seed)
    record = {"seed": seed, "ingredients": recipe.ingredients}
    try:
        with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as seen:
            result = checked(recipe, arguments, seed)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        ours = Path(mc.__file__).parent in Path(last.filename).parents
        ending = "refusal" if ours and last.line.startswith("raise") else "crash"
        record |= {"ending": ending, "detail": f"{type(error).__name__}: {error}"[:300]}
    else:
        worst = [f"{f.diagnosis} {f.by}".strip() for f in result.findings[:1]]
        record |= {"ending": "checked", "detail": "".join(worst), "pvalue": result.pvalue}
        record |= {
            "label": result.calibration,
            "warnings": sorted({str(w.message) for w in seen if w.category is RuntimeWarning}),
        }
    return record | {"seconds": round(time.process_time() - start, 2)}


def uniformity(pvalues) -> float:
    """Return the p-value of a Kolmogorov–Smirnov test, with each rank spread over its own step."""
    spread = np.random.default_rng(0).random(len(pvalues)) / (N_REPLICATES + 1)
    return float(stats.kstest(np.asarray(pvalues) - spread, "uniform").pvalue)


def summary(records: list[dict]) -> pd.DataFrame:
    """Count failures and false alarms, overall and for each ingredient, with 95% bounds."""
    table = pd.DataFrame(records).reindex(columns=["ingredients", "ending", "pvalue"])
    parts = {"all": table, **dict(list(table.explode("ingredients").groupby("ingredients")))}
    return pd.DataFrame.from_dict({name: _figures(x) for name, x in parts.items()}, orient="index")


def _figures(table: pd.DataFrame) -> dict:
    pvalues = table.pvalue.dropna().to_numpy()
    row = {"models": len(table), "crashes": (table.ending == "crash").sum()}
    row["refusals"] = (table.ending == "refusal").sum()
    if not len(pvalues):
        return row | {"uniformity p": np.nan}
    for level in LEVELS:
        test = stats.binomtest(int(np.sum(pvalues <= level + 1e-12)), len(pvalues), level)
        low, high = test.proportion_ci()
        row[f"at {level}"] = f"{test.statistic:.3f} ({low:.3f} to {high:.3f})"
    return row | {"uniformity p": round(uniformity(pvalues), 4)}
