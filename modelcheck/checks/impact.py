"""Does the misfit matter?"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import psense

from modelcheck.checks.check import examine_all
from modelcheck.checks.consequences.assessment import Assessment
from modelcheck.checks.consequences.units import read_clusters
from modelcheck.checks.setup import set_up
from modelcheck.diagnoses.catalogue import choose_diagnoses
from modelcheck.model.design.design import find_designs
from modelcheck.model.inputs.labels import SAMPLE_DIMS
from modelcheck.model.inputs.source import open_fit
from modelcheck.model.inputs.subject import choose
from modelcheck.model.local.neighbourhood import UnavailableError
from modelcheck.model.local.quantities import Quantity
from modelcheck.results.impact import ImpactResult, consequence_of
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import level
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.progress import showing
from modelcheck.runtime.streams import RandomSeed

# Entries times observations: about ten seconds' work.
_MOST_UNASKED = 5 * 10**6
# Draws times observations, for the likelihood's sensitivity.
_MOST_TERMS = 10**8
# With fewer, ArviZ cannot smooth the tail of the importance weights.
_FEWEST_DRAWS = 50


@showing("Assessing")
@on_one_blas_thread
def impact(
    idata: Any,
    *,
    model: Any = None,
    var_names: Any = None,
    cluster: Any = None,
    diagnoses: Any = None,
    by: Any = None,
    order: Any = None,
    within: Any = None,
    place: Any = None,
    potentials: str = "auto",
    alpha: float = 0.05,
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    extend_inferencedata: bool = False,
) -> ImpactResult:
    """Say how far a model's misfit bears on each of its parameters, without sampling again.

    It runs `check`, and gives each parameter a spread that does not rely on the likelihood being
    right, the shift that a repair of the first cause would bring, the observations or groups that
    sway it most, and its sensitivity to the top-level priors.

    Parameters
    ----------
    idata, model
        The fit, and its PyMC or Bambi model. None means the enclosing ``with model:`` block.
    var_names
        Parameters, Deterministics, or anything else in the posterior. ``"~name"`` leaves one out.
        By default all, but for those with an entry for each observation.
    cluster
        The groups within which observations may depend on each other: a name in the model's data,
        a label for each observation, or False for none. By default the findings and the model's
        groupings decide.
    diagnoses, by, order, within, place, potentials, alpha, n_replicates
        As in `check`.
    random_seed, progressbar, executor
        As in `check`.
    extend_inferencedata
        Also store the result in ``idata``. Read it with ``from_datatree(idata, "impact")``.

    Examples
    --------
    >>> import arviz as az, modelcheck as mc, numpy as np, pymc as pm
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(0, 2, 400)
    >>> with pm.Model() as model:
    ...     _ = pm.Normal("y", pm.Flat("mu"), 1, observed=y)
    >>> idata = az.from_dict({"posterior": {"mu": rng.normal(y.mean(), 1 / 20, (2, 500))}})
    >>> round(mc.impact(idata, model=model, random_seed=0).summary().loc["mu", "ratio"])
    2
    """
    alpha, chosen, tree = level("alpha", alpha), choose_diagnoses(diagnoses), open_fit(idata)
    if tree is None:
        raise ValueError("idata is None. Pass the fit from pm.sample.")
    setup = set_up(
        idata,
        model,
        None,
        kind="calibrated",
        params=None,
        holdout=None,
        potentials=potentials,
        n_replicates=n_replicates,
        random_seed=random_seed,
        progressbar=progressbar,
        executor=executor,
        extend_inferencedata=extend_inferencedata,
    )
    if setup.subjects[0].source.model is None:
        raise ValueError("mc.impact needs the model's log-density. Pass the model as model=.")
    clusters = read_clusters(setup.subjects, cluster)
    designs = find_designs(setup.subjects, by, order, within, place)
    examined = examine_all(setup, designs, chosen, "calibrated", alpha, pictures=False)
    try:
        assessment = Assessment(tree, examined, clusters)
    except UnavailableError as error:
        raise ValueError(
            f"mc.impact has no answer, since {error}. Fit the repaired model, and compare the two."
        ) from None
    usual, left_out = _usual(assessment)
    others = [*assessment.reported.sizes, *assessment.reported.unstored]
    names = choose(var_names, usual, [name for name in others if name not in usual])
    quantities = [assessment.reported[name] for name in names]
    table, influences, omissions = assessment.of(quantities)
    asked = var_names if isinstance(var_names, list | tuple | set) else [var_names]
    is_named = any(name is not None and not str(name).startswith("~") for name in asked)
    main = [x for x in quantities if x.name in assessment.coefficients and not is_named]
    headline = [label for quantity in main or quantities for label in quantity.labels]
    cause = assessment.cause.title if assessment.cause else ""
    result = ImpactResult(
        verdict=consequence_of(
            table.loc[headline], len(examined.result.causes), is_whole=not assessment.units.notes
        ),
        cause=cause,
        summed_within=assessment.units.description,
        headline=tuple(headline),
        table=table.drop(columns="chance"),
        influences=influences,
        sensitivities=_sensitivities(assessment, quantities, omissions),
        not_examined=(*omissions, *([] if is_named else left_out)),
        notes=(*assessment.units.notes, *examined.result.notes),
        random_seed=setup.seed,
    )
    return setup.stored(result)


def _usual(assessment: Assessment) -> tuple[list[str], list[Omission]]:
    """Choose the variables that are assessed unasked: the smallest, as far as time allows."""
    sizes, n, total, left_out = assessment.reported.sizes, assessment.n_terms, 0, []
    for name in sorted(sizes, key=sizes.__getitem__):
        total += sizes[name]
        if name in assessment.coefficients:
            continue
        if sizes[name] >= n:
            left_out.append(Omission(name, "it has an entry for each observation", "var_names="))
        elif total * assessment.cost > _MOST_UNASKED and sizes[name] > 1:
            left_out.append(Omission(name, "it has too many entries", "var_names="))
    return [name for name in sizes if name not in [x.what for x in left_out]], left_out


def _sensitivities(
    assessment: Assessment, quantities: Sequence[Quantity], omissions: list[Omission]
) -> pd.DataFrame:
    """Scale the top-level priors and the likelihood by powers. Priors of effects stay put."""
    near, draws = assessment.near, np.hstack([quantity.draws for quantity in quantities])
    labels = [label for quantity in quantities for label in quantity.labels]
    table = pd.DataFrame(np.nan, labels, ["prior", "likelihood"])
    if len(draws) < _FEWEST_DRAWS:
        omissions.append(Omission("prior sensitivity", f"it needs {_FEWEST_DRAWS} draws"))
        return table
    densities = {"prior": near.top_level_log_prior()}
    if len(draws) * assessment.cost <= _MOST_TERMS:
        densities["likelihood"] = near.log_likelihood()
    else:
        omissions.append(Omission("sensitivity to the likelihood", "the data are too large"))
    varies = np.isfinite(draws).all(axis=0) & (np.ptp(draws, axis=0) > 0)
    posterior = xr.Dataset({"x": ((*SAMPLE_DIMS, "entry"), draws[None, :, varies])})
    for group, values in densities.items():
        # Any power of a flat prior is the same prior.
        table.loc[varies, group] = 0.0
        if np.ptp(values) > 1e-9 and varies.any():
            density = xr.Dataset({"all": ((*SAMPLE_DIMS, "term"), values[None, :, None])})
            fit = xr.DataTree.from_dict({"posterior": posterior, f"log_{group}": density})
            # ArviZ reads the groups in a way that xarray has deprecated, which no user can mend.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                found = psense(fit, group=group, sample_dims=SAMPLE_DIMS)
            table.loc[varies, group] = found["x"].values
    return table
