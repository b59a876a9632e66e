"""Which model predicts best, and does any of them fit?"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from modelcheck.checks.check import check
from modelcheck.checks.compare.covariates import factor_of, own_covariates, with_rivals_covariates
from modelcheck.checks.compare.distance import Entry, closeness, common_kernel, distances
from modelcheck.checks.compare.loo import leave_one_out, no_ranking, ranking, relative_efficiency
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.inputs.pointwise import Pointwise, pointwise_of
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.inputs.shared_rows import shared_rows
from modelcheck.model.inputs.source import NO_MODEL
from modelcheck.model.inputs.subject import only
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import Comparison, ComparisonWarning
from modelcheck.runtime.arguments import Array, require_finite
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import RandomSeed, Stream, resolve_seed, stream

MOST_OBSERVATIONS = 200_000
_FEWEST_UNITS = 5
_LOO_VALUES = 40_000_000
_KERNEL_VALUES = 2_000_000
_BLOCK_VALUES = 2**20


@keeping_warnings()
def compare(
    models: Mapping[str, Any],
    *,
    var_name: str | None = None,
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

    The ranking is ArviZ's, by Pareto-smoothed leave-one-out cross-validation. Each model also gets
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
    by
        Covariates besides those found in the models, for the checks and for the kernel.
    order, potentials, alpha, n_replicates, random_seed, progressbar, executor
        As in `check`.

    Examples
    --------
    >>> result = mc.compare({"normal": (fit, model), "robust": other_fit})  # doctest: +SKIP
    >>> result.summary()[["elpd_diff", "dse", "pvalue", "worst_finding"]]  # doctest: +SKIP
    """
    fits, seed = _read_models(models), resolve_seed(random_seed)
    work = {"executor": executor, "progressbar": progressbar}
    readers, covariates = {}, {}
    for name, (idata, model) in fits.items():
        with _blaming(name):
            found = read_subjects(idata, model, var_name, seed=seed, potentials=potentials)
            readers[name] = pointwise_of(only(found))
            covariates[name] = own_covariates(readers[name].subject, by)
    rows = shared_rows({name: reader.subject for name, reader in readers.items()})
    units = _coarsest_units(readers, rows)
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
    fields: dict[str, Any] = {}
    if units.max() + 1 < _FEWEST_UNITS:
        table = no_ranking(sorted(checks, key=lambda name: -checks[name].pvalue))
        notes = [
            f"The likelihood has fewer than {_FEWEST_UNITS} independent terms, as in a time series "
            "or a marginal Gaussian process, so none can be left out. Models are ordered by "
            "p-value."
        ]
    else:
        table, notes, fields = _measure(readers, rows, units, covariates, seed, work)
    notes += _doubts(readers, checks)
    for note in notes:
        warnings.warn(note, ComparisonWarning, stacklevel=3)
    fields.setdefault("closeness", closeness({}))
    blank = {name: np.nan for name in ("mmd", "mmd_se", "ksd", "ksd_se") if name not in table}
    return Comparison(
        table=table.assign(**blank).rename_axis("model"),
        checks={name: checks[name] for name in table.index},
        alpha=float(alpha),
        n_observations=len(units),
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


def _coarsest_units(readers: Mapping[str, Pointwise], rows: Mapping[str, Array]) -> Array:
    """Number the parts of the data that every model's likelihood can leave out, such as rows."""
    n = len(next(iter(rows.values())))
    if n > MOST_OBSERVATIONS:
        raise ValueError(
            f"The models have {n:,} observations, and compare takes at most "
            f"{MOST_OBSERVATIONS:,}. Use check on each model, or fit a subsample."
        )
    each = [
        np.unique(readers[name].units[own], return_inverse=True)[1] for name, own in rows.items()
    ]
    return min(each, key=np.max)


def _measure(
    readers: Mapping[str, Pointwise],
    rows: Mapping[str, Array],
    units: Array,
    covariates: Mapping[str, tuple[Covariate, ...]],
    seed: int,
    work: dict[str, Any],
) -> tuple[pd.DataFrame, list[str], dict[str, Any]]:
    """Return the table of LOO, MMD and KSD, warnings about it, and the result's other fields."""
    loos, entries, n = {}, {}, len(units)
    for i, (name, reader) in enumerate(readers.items()):
        draws = _spread(reader.n_draws, _LOO_VALUES // n)
        with _blaming(name):
            values = _log_likelihood(reader, draws, rows[name], units)
            efficiency = relative_efficiency(reader.parameters())
            if len(draws) < reader.n_draws:
                efficiency = min(1.0, efficiency * reader.n_draws / len(draws))
            loos[name] = leave_one_out(values, efficiency, seed=seed, **work)
            kept = _spread(len(draws), int(np.clip(_KERNEL_VALUES // n, 100, 1000)))
            if reader.can_sample:
                sample = partial(reader.replicates, rng=stream(seed, Stream.COMPARISON, i))
                replicates = _in_blocks(sample, draws[kept], n)[:, rows[name]]
                require_finite("The replicates", replicates, "Draw them again.")
                entries[name] = Entry(reader, rows[name], draws[kept], replicates, values[kept])
    table, notes = ranking(loos)
    if not entries:
        return table, notes, {}
    factors = [factor_of(c, rows[name]) for name, own in covariates.items() for c in own]
    kernel = common_kernel(entries, factors)
    names = tuple(dict.fromkeys(c.name for own in covariates.values() for c in own))
    found = run_blocks(
        partial(distances, kernel, units),
        list(entries.values()),
        seed=seed,
        progressbar=work["progressbar"],
        description="Measuring distances",
        threads=False,
    )
    mmds, ksds = (dict(zip(entries, column, strict=True)) for column in zip(*found, strict=True))
    for label, estimates in (("mmd", mmds), ("ksd", ksds)):
        ordered = [estimates.get(name) for name in table.index]
        table[label] = [x.value if x else np.nan for x in ordered]
        table[f"{label}_se"] = [x.standard_error if x else np.nan for x in ordered]
    fields = {"closeness": closeness(mmds), "bandwidth": kernel.bandwidth, "covariates": names}
    return table, notes, fields


def _log_likelihood(reader: Pointwise, draws: Array, rows: Array, units: Array) -> Array:
    """Return the log-likelihood of each unit, (draws, units)."""
    terms, first = np.unique(reader.units[rows], return_index=True)
    summer = csr_array((np.ones(len(terms)), (units[first], np.arange(len(terms)))))

    def summed(block: Array) -> Array:
        values = reader.log_likelihood(block)[:, terms]
        require_finite("The log-likelihood", values, "Check that the model allows all the data.")
        return (summer @ values.T).T

    return _in_blocks(summed, draws, len(units))


def _in_blocks(function: Callable[[Array], Array], draws: Array, n: int) -> Array:
    size = max(1, _BLOCK_VALUES // n)
    return np.concatenate([function(draws[i : i + size]) for i in range(0, len(draws), size)])


def _spread(total: int, most: int) -> Array:
    count = min(total, most)
    return np.arange(count) * total // count


def _doubts(readers: Mapping[str, Pointwise], checks: Mapping[str, CheckResult]) -> list[str]:
    notes = []
    if len({reader.subject.outcome.discrete for reader in readers.values()}) > 1:
        notes.append(
            "Some models are discrete and some continuous. LOO sets probabilities against "
            "densities, which is sound only where a density changes little within one unit."
        )
    flagged = (finding for result in checks.values() for finding in result.flagged)
    if any(finding.diagnosis == "serial dependence" for finding in flagged):
        notes.append(
            "Neighbouring observations depend on each other, so the standard errors of LOO, MMD "
            "and KSD, and the test of which model is closer, may overstate the evidence."
        )
    return notes
