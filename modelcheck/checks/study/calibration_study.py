"""Measure checks on the user's own model, by simulating data sets and refitting each."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.arrays.resampling.inputs import read_ci_prob
from modelcheck.checks.check import check
from modelcheck.checks.kernel.ksd_check import ksd_check
from modelcheck.checks.kernel.mmd_check import mmd_check
from modelcheck.checks.study.folder import Folder, Record
from modelcheck.checks.study.trial import SOURCES, STAGES, Trial
from modelcheck.model.twin.sampling import LOCK, Sampler, choose_sampler, twin_of
from modelcheck.model.twin.simulation import Twin, read_blueprint
from modelcheck.results.study import CalibrationStudy
from modelcheck.runtime.arguments import count, level, one_of
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.digest import digest
from modelcheck.runtime.executors import require_executor
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import RandomSeed, resolve_seed, stream
from modelcheck.version import __version__

MOST_DATASETS = 100_000
MOST_DRAWS = 100_000
# A check that fails on this many sets in a row from the start is taken to fail on all.
_HOPELESS = 20
_NAMED: dict[str, Callable[..., Any]] = {f.__name__: f for f in (check, mmd_check, ksd_check)}

type Records = dict[tuple[str, int], Record]


@keeping_warnings()
def calibration_study(
    model: Any = None,
    *,
    n_datasets: int,
    idata: Any = None,
    params: Any = None,
    checks: Any = "check",
    generator: Callable[..., Any] | None = None,
    potentials: str = "auto",
    alpha: float = 0.05,
    ci_prob: float | None = None,
    sampler: str = "auto",
    draws: int = 500,
    tune: int = 500,
    chains: int = 2,
    target_accept: float | None = None,
    folder: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> CalibrationStudy:
    """Measure how often checks reject a model when it is right, and when it is wrong.

    Data sets are simulated at the model's own covariates, each is fitted by MCMC, and every check
    is applied to each fit. The real data go through the same steps, and their p-value is ranked
    among the others: ``(1 + #{p(simulated) <= p(observed)}) / (1 + N)``. This is the doubly
    simulated p-value of Hjort, Dahl and Steinbakk (2006), which is uniform under the prior however
    conservative the check itself is. The model is never changed.

    Parameters
    ----------
    model
        A PyMC or Bambi model. None means the enclosing ``with model:`` block.
    n_datasets
        The number of data sets from the model, and again from ``generator``.
    idata
        A fit. Each data set is then simulated at one of its draws instead of one from the prior.
    params
        Values at which to simulate instead, on the constrained scale. Free variables that are left
        out, such as group effects, are drawn for each set from their prior given these.
    checks
        ``"check"``, ``"mmd_check"``, ``"ksd_check"``, a function, a list of these, or a mapping
        from names to them. A function takes the fit, and whichever of the keywords ``model``,
        ``random_seed`` and ``progressbar`` it has, and returns a p-value or a result with one.
        ``functools.partial(mc.pvalue, statistic="max")`` is such a function.
    generator
        ``f(rng)`` or ``f(rng, params)``, returning a data set that the checks should reject: an
        array like the observed one, or a mapping from observed variables' names to arrays.
    potentials
        As in `check`.
    alpha, ci_prob
        The level at which a check rejects, and the probability of the binomial bounds on each
        rate (by default ArviZ's setting).
    sampler
        ``"nutpie"``, which compiles once in each process, or ``"pymc"``. ``"auto"`` is nutpie if it
        is installed and every free variable has a gradient.
    draws, tune, chains, target_accept
        The sampler's settings. A fit whose chains disagree is repeated once at four times the
        length, and then counts as failed.
    folder
        Where each finished data set is recorded. The same call resumes from it, and may ask for
        more data sets. A folder that holds a different study is refused.
    random_seed
        An integer or a Generator. None takes the seed of the study in ``folder``, if there is one.
    progressbar, executor
        As in `check`. Each data set is one task.

    Examples
    --------
    A real study needs some hundreds of data sets.

    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     study = mc.calibration_study(n_datasets=3, random_seed=0, progressbar=False)
    >>> study.n_failed
    0
    """
    n_datasets = count("n_datasets", n_datasets, most=MOST_DATASETS)
    alpha, ci_prob, named = level("alpha", alpha), read_ci_prob(ci_prob), _read_checks(checks)
    settings = (
        count("draws", draws, least=20, most=MOST_DRAWS),
        count("tune", tune, most=MOST_DRAWS),
        count("chains", chains, least=2, most=64),
        None if target_accept is None else level("target_accept", target_accept),
    )
    if generator is not None and not callable(generator):
        raise TypeError(f"generator must be a function f(rng), not {type(generator).__name__}.")
    require_executor(executor)
    store = None if folder is None else Folder(folder)
    if random_seed is None and store and store.description:
        random_seed = store.description["random_seed"]
    seed = resolve_seed(random_seed)
    with LOCK:
        blueprint, truth = read_blueprint(model, idata, params, potentials)
        fitting = Sampler(choose_sampler(blueprint, sampler), *settings)
        # A flat prior is refused here, before any work is handed out.
        drawn = sorted(set(twin_of(blueprint).parameters(truth, stream(seed))) - set(truth.draws))
    trial = Trial(blueprint, truth, fitting, named, generator, potentials, seed)
    description = _description(trial) if store else {}
    if generator:
        trial.data("generator", 0)  # A faulty generator, too, is refused before the work starts.
    if store:
        store.claim(description)
    sources = SOURCES[1:] if generator else SOURCES[1:2]
    tasks = [("observed", 0), *((source, i) for i in range(n_datasets) for source in sources)]
    records = _run(trial, tasks, store, executor=executor, progressbar=progressbar)
    notes = blueprint.notes
    if truth.kind == "params" and drawn:
        notes += (f"params leaves out {', '.join(drawn)}, drawn from the prior for each set.",)
    failures = [(*task, *failure) for task in tasks for failure in records[task].failures.items()]
    types = {"data": str, "dataset": int, "stage": str, "reason": str}
    return CalibrationStudy(
        null_pvalues=_pvalues(records, "model", n_datasets, named),
        generator_pvalues=_pvalues(records, "generator", n_datasets, named) if generator else None,
        observed_pvalues=_pvalues(records, "observed", 1, named).isel(dataset=0),
        failures=pd.DataFrame(failures, columns=list(types)).astype(types),
        n_divergent=sum(record.divergences > 0 for record in records.values()),
        kind=truth.kind,
        calibration="exact" if truth.kind == "prior" and not notes else "approximate",
        sampler=fitting.name,
        alpha=alpha,
        ci_prob=ci_prob,
        notes=notes,
        random_seed=seed,
    )


def _read_checks(checks: Any) -> dict[str, Callable[..., Any]]:
    if not isinstance(checks, Mapping):
        listed = list(checks) if isinstance(checks, list | tuple) else [checks]
        checks = {_name_of(item): item for item in listed}
        if len(checks) < len(listed):
            raise ValueError("checks has several of one name. Pass a mapping from names to checks.")
    found = {
        str(name): item if callable(item) else _NAMED[one_of("checks", item, _NAMED)]
        for name, item in checks.items()
    }
    if not found or set(found) & set(STAGES):
        raise ValueError(f"checks has the names {list(found)}. Give some, and none of {STAGES}.")
    for name, function in found.items():
        signature = inspect.signature(function)
        offered = [
            key for key in ("model", "random_seed", "progressbar") if key in signature.parameters
        ]
        try:
            signature.bind(None, **dict.fromkeys(offered))
        except TypeError as error:
            raise TypeError(
                f"checks[{name!r}] cannot be called with a fit ({error}). Write it as "
                "f(idata, model, random_seed), or fix its other arguments with functools.partial."
            ) from error
    return found


def _name_of(item: Any) -> str:
    function = getattr(item, "func", item)
    return item if isinstance(item, str) else getattr(function, "__name__", "check").strip("<>")


def _description(trial: Trial) -> dict[str, Any]:
    """Return all that a data set's record depends on."""
    with LOCK:
        model = Twin(trial.blueprint).fingerprint()
    return {
        "library_version": __version__,
        "model and data": model,
        "idata or params": digest(trial.truth),
        "checks": {name: digest(function) for name, function in trial.checks.items()},
        "generator": digest(trial.generator),
        "potentials": trial.potentials,
        "sampler settings": asdict(trial.sampler),
        "random_seed": trial.seed,
    }


def _run(trial: Trial, tasks: list[tuple[str, int]], store: Folder | None, **work: Any) -> Records:
    records = {task: found for task in tasks if store and (found := store.read(*task))}
    first = [task for task in tasks if task[0] == "model"][:_HOPELESS]

    def keep(record: Record) -> None:
        records[record.data, record.number] = record
        if store:
            store.save(record)
        _require_hope([records.get(task) for task in first], list(trial.checks))

    _require_hope([records.get(task) for task in first], list(trial.checks))
    run_blocks(
        trial,
        [task for task in tasks if task not in records],
        seed=trial.seed,
        description="Refitting",
        threads=False,
        on_result=keep,
        **work,
    )
    return records


def _require_hope(first: Sequence[Record | None], names: Sequence[str]) -> None:
    for name in names:
        if all(record and name not in record.pvalues for record in first):
            assert first[0] is not None
            stage = name if name in first[0].failures else next(iter(first[0].failures))
            raise ValueError(
                f"checks[{name!r}] gave no p-value for any of the first {len(first)} data sets. "
                f"The first failed at {stage}: {first[0].failures[stage]}"
            )


def _pvalues(records: Records, source: str, size: int, checks: Mapping[str, Any]) -> xr.DataArray:
    rows = [[records[source, i].pvalues.get(name, np.nan) for name in checks] for i in range(size)]
    return xr.DataArray(rows, dims=("dataset", "check"), coords={"check": list(checks)})
