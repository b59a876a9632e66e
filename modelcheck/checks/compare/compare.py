"""Which model predicts best, and does any of them fit?"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelcheck.checks.check import check
from modelcheck.checks.compare.covariates import factor_of, own_covariates, with_rivals_covariates
from modelcheck.checks.compare.distance import Entry, closeness, common_kernel, distances
from modelcheck.checks.compare.loo import no_ranking, ranking
from modelcheck.checks.compare.plan import FEWEST_FOLDS, Plan, Readers, Rows, plan_of
from modelcheck.checks.compare.scores import in_blocks, score_of, spread
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.inputs.pointwise import pointwise_of
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.inputs.shared_rows import shared_rows
from modelcheck.model.inputs.source import NO_MODEL
from modelcheck.model.inputs.subject import only
from modelcheck.model.rows.recognition import with_parts_joined
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import CRITERIA, Comparison, ComparisonWarning, lead_holds
from modelcheck.runtime.arguments import Array, require_finite
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.progress import showing
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import RandomSeed, Stream, resolve_seed, stream

MOST_OBSERVATIONS = 200_000
_KERNEL_VALUES = 2_000_000
_NO_DISTANCES = pd.DataFrame(columns=["mmd", "mmd_se", "ksd", "ksd_se"], dtype=float)
# Tells the random stream of a model's refits from that of its replicates.
_REFITS = 1


@showing("Comparing")
@keeping_warnings()
def compare(
    models: Mapping[str, Any],
    *,
    var_name: str | None = None,
    leave_out: Any = None,
    min_observations: int | None = None,
    by: Any = None,
    order: Any = None,
    potentials: str = "auto",
    alpha: float = 0.05,
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Comparison:
    """Rank models of the same observations, and test whether each one fits.

    The ranking is ArviZ's, by Pareto-smoothed cross-validation. Each model also gets
    a `check` on the covariates of all the models, and its squared MMD and KSD on a kernel common
    to all: the posterior mean of ``Σ_{i≠j} <r_i, r_j> / (n (n - 1))``, where r_i is row i's
    residual in the kernel's features. Each pair of models is tested for lying equally far from the
    data in MMD. Standard errors allow for the fit, and assume that observations are independent
    given the covariates.

    Parameters
    ----------
    models
        Maps each name to ``(idata, model)``, or to an ``idata`` alone that holds the groups
        ``posterior_predictive`` and ``log_likelihood``. A path may stand for an ``idata``. A
        missing log-likelihood is computed from the model. Nothing passed in is changed.
    var_name
        The observed variable, if the models have several.
    leave_out
        What each model must predict without having seen it: ``"observation"``, ``"future"``, or a
        grouping, by its name in any model's data or as a label for each observation. By default it
        is the future if a model is a time series, and otherwise an observation. Latent values that
        belong only to what is left out are integrated over.
    min_observations
        How many steps are given before the future is first left out. By default it is a fifth of
        them, or all but the last 1000.
    by
        Covariates besides those found in the models, for the checks and for the kernel.
    order, potentials, alpha, n_replicates, random_seed, progressbar, executor
        As in `check`.

    Examples
    --------
    >>> import arviz as az, modelcheck as mc, numpy as np, pymc as pm
    >>> rng, fits = np.random.default_rng(0), {}
    >>> y = rng.normal(0, 3, 100)
    >>> for name, sigma in {"narrow": 2, "wide": 3}.items():
    ...     with pm.Model() as model:
    ...         _ = pm.Normal("y", pm.Flat("mu"), sigma, observed=y)
    ...     exact = {"mu": rng.normal(y.mean(), sigma / 10, (2, 500))}
    ...     fits[name] = az.from_dict({"posterior": exact}), model
    >>> mc.compare(fits, n_replicates=200, random_seed=0).best
    'wide'
    """
    fits, seed = _read_models(models), resolve_seed(random_seed)
    work = {"executor": executor, "progressbar": progressbar}
    readers, covariates = {}, {}
    for name, (idata, model) in fits.items():
        with _blaming(name):
            found = read_subjects(idata, model, var_name, seed=seed, potentials=potentials)
            readers[name] = pointwise_of(only(with_parts_joined(found, stream(seed, Stream.ROWS))))
            covariates[name] = own_covariates(readers[name].subject, by)
    rows = shared_rows({name: reader.subject for name, reader in readers.items()})
    _require_few_enough(len(next(iter(rows.values()))))
    plan = plan_of(readers, rows, leave_out, min_observations, order)
    options = {"order": order, "potentials": potentials, "alpha": alpha} | work
    checks = {}
    for name, (idata, model) in fits.items():
        with _blaming(name):
            checks[name] = check(
                idata,
                model=model,
                var_names=var_name,
                by=with_rivals_covariates(name, readers[name].subject, by, covariates, rows),
                n_replicates=n_replicates,
                random_seed=seed,
                **options,
            )
    fields: dict[str, Any] = {"closeness": closeness({})}
    measured = _NO_DISTANCES
    if plan.folds.max() + 1 < FEWEST_FOLDS:
        table = no_ranking(sorted(checks, key=lambda name: -checks[name].pvalue))
        notes = [
            f"The likelihood has fewer than {FEWEST_FOLDS} terms that can be told apart, so none "
            "can be left out. Models are ordered by p-value."
        ]
    else:
        table, notes, about = _rank(readers, rows, plan, seed, work)
        fields |= about
        # Their standard errors need parts of the data that are independent.
        if plan.method in ("loo", "logo"):
            measured, about = _measure(readers, rows, plan.folds, covariates, seed, progressbar)
            fields |= about
    notes += _doubts(readers, checks, plan)
    for note in notes:
        warnings.warn(note, ComparisonWarning, stacklevel=4)
    return Comparison(
        table=table.join(measured).rename_axis("model"),
        checks={name: checks[name] for name in table.index},
        alpha=float(alpha),
        n_observations=len(plan.folds),
        notes=tuple(notes),
        random_seed=seed,
        **fields,
    )


def _read_models(models: Any) -> dict[str, tuple[Any, Any]]:
    form = "{'a': (idata, model), 'b': other_idata}"
    if not isinstance(models, Mapping) or hasattr(models, "children"):
        raise TypeError(f"models must be a mapping such as {form}, not {type(models).__name__}.")
    fits = {
        str(name): tuple(value) if isinstance(value, tuple | list) else (value, None)
        for name, value in models.items()
    }
    if len(fits) < max(2, len(models)):
        raise ValueError(
            f"models has the names {list(models)}. Give two or more different ones, or use check."
        )
    for name, pair in fits.items():
        if len(pair) != 2:
            raise ValueError(f"models[{name!r}] has {len(pair)} items. Write it as in {form}.")
    # An enclosing model could belong to only one of the fits.
    return {
        name: (fit, NO_MODEL if model is None else model) for name, (fit, model) in fits.items()
    }


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Model {name!r}: {error}") from error


def _require_few_enough(n: int) -> None:
    if n > MOST_OBSERVATIONS:
        raise ValueError(
            f"The models have {n:,} observations, and compare takes at most "
            f"{MOST_OBSERVATIONS:,}. Use check on each model, or fit a subsample."
        )


def _rank(
    readers: Readers, rows: Rows, plan: Plan, seed: int, work: dict[str, Any]
) -> tuple[pd.DataFrame, list[str], dict[str, Any]]:
    """Return ArviZ's table, warnings about it, and the result's fields on how it was made."""
    scores = {}
    for i, (name, reader) in enumerate(readers.items()):
        with _blaming(name):
            rng = stream(seed, Stream.COMPARISON, i, _REFITS)
            scores[name] = score_of(reader, rows[name], plan, rng, work | {"seed": seed})
    table, notes = ranking({name: score.estimate for name, score in scores.items()})
    notes += [
        f"The {CRITERIA[plan.method]} estimate of {name} is unreliable: {doubt}."
        for name in table.index
        for doubt in scores[name].doubts
    ]
    scoring = [plan.text] * bool(plan.text) + [
        f"In {name}, the values of {', '.join(score.integrated)} that belong to what is left out "
        "are integrated over."
        for name, score in scores.items()
        if score.integrated
    ]
    least_leads = [scores[table.index[0]].floor - scores[name].ceiling for name in table.index[1:]]
    fields = {"method": plan.method, "scoring": tuple(scoring)}
    return table, notes, fields | {"lead_holds": lead_holds(table, least_leads)}


def _measure(
    readers: Readers,
    rows: Rows,
    units: Array,
    covariates: Mapping[str, tuple[Covariate, ...]],
    seed: int,
    progressbar: bool,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the models' MMD and KSD, and the result's fields about them."""
    entries, n = {}, len(units)
    for i, (name, reader) in enumerate(readers.items()):
        if not reader.can_sample:
            continue
        draws = spread(reader.n_draws, int(np.clip(_KERNEL_VALUES // n, 100, 1000)))
        sample = partial(reader.replicates, rng=stream(seed, Stream.COMPARISON, i))
        summed = partial(reader.summed, folds=reader.of_terms(rows[name], units))
        with _blaming(name):
            replicates = in_blocks(sample, draws, n)[:, rows[name]]
            require_finite("The replicates", replicates, "Draw them again.")
        entries[name] = Entry(reader, rows[name], draws, replicates, in_blocks(summed, draws, n))
    if not entries:
        return _NO_DISTANCES, {}
    factors = [factor_of(c, rows[name]) for name, own in covariates.items() for c in own]
    kernel = common_kernel(entries, factors)
    names = tuple(dict.fromkeys(c.name for own in covariates.values() for c in own))
    found = run_blocks(
        partial(distances, kernel, units),
        list(entries.values()),
        seed=seed,
        progressbar=progressbar,
        description="Measuring distances",
        threads=False,
    )
    numbers = [
        [number for x in pair for number in ((x.value, x.standard_error) if x else (np.nan,) * 2)]
        for pair in found
    ]
    mmds = {name: mmd for name, (mmd, _) in zip(entries, found, strict=True)}
    fields = {"closeness": closeness(mmds), "bandwidth": kernel.bandwidth, "covariates": names}
    return pd.DataFrame(numbers, list(entries), _NO_DISTANCES.columns), fields


def _doubts(readers: Readers, checks: Mapping[str, CheckResult], plan: Plan) -> list[str]:
    notes = []
    if len({reader.subject.outcome.discrete for reader in readers.values()}) > 1:
        notes.append(
            "Some models are discrete and some continuous. LOO sets probabilities against "
            "densities, which is sound only where a density changes little within one unit."
        )
    flagged = (finding for result in checks.values() for finding in result.flagged)
    if plan.method == "loo" and any(x.diagnosis == "serial dependence" for x in flagged):
        notes.append(
            "Neighbouring observations depend on each other, so the standard errors of LOO, MMD "
            "and KSD, and the test of which model is closer, may overstate the evidence. "
            'Try leave_out="future", or a grouping.'
        )
    return notes
