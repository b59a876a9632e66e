"""The predictive p-value of one statistic."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.checks.setup import require_valid, set_up
from modelcheck.model.inputs.subject import Subject
from modelcheck.references.adjustment import adjusted_for_fit, is_fitted_by_construction
from modelcheck.references.base import Needs, Sets
from modelcheck.references.conflict import NOTABLE_LEVEL, prior_conflict
from modelcheck.references.engine import measured
from modelcheck.references.kinds import prepare
from modelcheck.results.pvalue import ModelPValueResult
from modelcheck.runtime.arguments import Array, one_of
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.streams import RandomSeed, Stream, stream
from modelcheck.stats.ranking.tail import ALTERNATIVES, Tail
from modelcheck.stats.statistics import named_statistic

_FEATURE = "statistic"
# A row of average weight is repeated this often, which rounds each weight to a tenth of that.
_COPIES = 10
# Enough that a statistic of the order is most unlikely to come out the same in all of them.
_SHUFFLES = 20


@on_one_blas_thread
def pvalue(
    idata: Any,
    statistic: str | float | Callable[..., float],
    *,
    model: Any = None,
    var_name: str | None = None,
    kind: str = "calibrated",
    alternative: str = "two-sided",
    params: Any = None,
    holdout: Any = None,
    potentials: str = "auto",
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    extend_inferencedata: bool = False,
) -> ModelPValueResult:
    """Rank one statistic of the data among those of replicated data sets.

    Parameters
    ----------
    idata, model, kind, params, holdout, potentials
        As in `check`.
    statistic
        ``"mean"``, ``"median"``, ``"std"``, ``"var"``, ``"min"``, ``"max"``, ``"iqr"``, ``"mad"``,
        ``"skewness"``, ``"kurtosis"``, ``"zeros"``, ``"autocorrelation"`` or ``"gap_ratio"``; a
        number between 0 and 1 for a quantile; a function ``f(y)`` of one data set; or a function
        ``f(y, params)``, where ``params`` maps each free variable's name to its value.
    var_name
        The variable to check, if the model has several.
    alternative
        ``"greater"`` is P(T(replicate) >= T(observed)), ``"less"`` the other tail, and
        ``"two-sided"`` twice the smaller.
    n_replicates, random_seed, progressbar, executor, extend_inferencedata
        As in `check`, but with 4000 replicates for up to 250 observations.

    Returns
    -------
    ModelPValueResult
        For the calibrated kind, ``null_distribution`` holds the replicates' statistics after each
        has been moved to the observed data's fitted parameters.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.pvalue(None, "min", kind="prior", alternative="less", random_seed=0)
    >>> result.pvalue < 0.001
    True
    """
    one_of("alternative", alternative, ALTERNATIVES)
    measure = _measure_for(statistic)
    setup = set_up(
        idata,
        model,
        var_name,
        kind=kind,
        params=params,
        holdout=holdout,
        potentials=potentials,
        n_replicates=n_replicates,
        random_seed=random_seed,
        progressbar=progressbar,
        executor=executor,
        extend_inferencedata=extend_inferencedata,
    )
    request = setup.request(Needs(params=measure.reads_params, close_fit=True), most=4000)
    measure = _suited_to(request.subject, measure, setup.seed)
    run, subject = measured(prepare(kind, request), request, measure), request.subject
    values = np.array([sample.features[_FEATURE][:, 0] for sample in run.samples])
    split = run.samples[0].n_observed
    observed, null = values[:, :split], values[:, split:]
    tail = run.tail(observed, null, alternative)
    calibration, notes = run.calibration(np.inf)
    absorbed = False
    if run.reference.kind == "calibrated" and not is_fitted_by_construction(run, _FEATURE):
        adjusted = adjusted_for_fit(run, _FEATURE)
        tail = run.tail(adjusted.ranked[:, :1], adjusted.ranked[:, 1:], alternative)
        null, (calibration, notes) = adjusted.null, run.calibration(adjusted.disagreement)
    elif run.reference.kind == "calibrated":
        conflict = prior_conflict(run)
        if conflict and conflict.pvalue <= NOTABLE_LEVEL:
            notes += (
                "The likelihood alone would fit this statistic, but the prior on "
                f"{conflict.parameter} holds it back, so it is ranked without a refit.",
            )
        else:
            tail, absorbed = Tail(1.0, 0.0), True
            notes += ("The model fits this statistic by construction, so it cannot criticise it.",)
    result = ModelPValueResult(
        name=f"{measure.name} of {subject.outcome.name}",
        variable=subject.outcome.name,
        pvalue=tail.pvalue,
        mcse=tail.mcse,
        **_labelled(observed, null),
        kind=run.reference.kind,
        calibration=calibration,
        alternative=alternative,
        notes=notes,
        random_seed=setup.seed,
        point=run.reference.point,
        by_construction=absorbed,
    )
    return setup.stored(result)


@dataclass(frozen=True)
class _Statistic:
    name: str
    function: Callable[..., Any]
    vectorised: bool = False
    reads_params: bool = False
    # The rows that it is given, where each must appear in proportion to a weight.
    rows: Array | None = None

    def __call__(self, sets: Sets) -> dict[str, Array]:
        data = sets.outcome.as_data(sets.values) if self.rows is None else sets.y[:, self.rows]
        return {_FEATURE: self.of(data, sets.params)[:, None]}

    def of(self, data: Array, params: dict[str, Array]) -> Array:
        """Return the statistic of each data set."""
        if self.vectorised:
            found = self.function(data.reshape(len(data), -1))
        else:
            # The function gets copies, since it may well sort its arguments in place.
            found = [self._of_one(y, params, i) for i, y in enumerate(data.copy())]
        return np.asarray(found, dtype=float)

    def _of_one(self, y: Array, params: dict[str, Array], row: int) -> Any:
        if self.reads_params:
            value = self.function(y, {name: x[row % len(x)].copy() for name, x in params.items()})
        else:
            value = self.function(y)
        if value is None or np.size(value) != 1:
            found = "None" if value is None else f"shape {np.shape(value)}"
            raise ValueError(f"statistic returned {found}. Make it return one number a data set.")
        return np.ravel(value)[0]


def _measure_for(statistic: Any) -> _Statistic:
    if not callable(statistic):
        return _Statistic(*named_statistic(statistic), vectorised=True)
    try:
        arguments = list(inspect.signature(statistic).parameters.values())
    except ValueError:  # Built-in functions such as max have no signature.
        arguments = []
    positional = [a for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    required = [a for a in positional if a.default is a.empty or a.name == "params"]
    if len(required) > 2:
        raise TypeError(
            f"statistic takes {len(required)} arguments. Write it as f(y) or f(y, params)."
        )
    name = getattr(statistic, "__name__", "<lambda>").replace("<lambda>", "statistic")
    return _Statistic(name, statistic, reads_params=len(required) == 2)


def _suited_to(subject: Subject, measure: _Statistic, seed: int) -> _Statistic:
    """Where the rows depend on the response, admit only a statistic of the pooled values.

    Those are sums over rows, or functions of such sums, whose null distribution fixed rows keep.
    """
    require_valid(subject, "pvalue")
    if subject.restriction is None:
        return measure
    outcome, rng = subject.outcome, stream(seed, Stream.SHAPES_ONLY)
    if outcome.weights is not None:
        ends = _COPIES * outcome.weights.cumsum()
        measure = replace(measure, rows=np.searchsorted(ends, np.arange(0.5, ends[-1])))
    y = subject.y if measure.rows is None else subject.y[measure.rows]
    whole = measure.rows is None and outcome.present is None
    shuffled = rng.permuted(np.tile(y, (_SHUFFLES, 1)), axis=1)
    data = np.vstack([y, shuffled]).reshape(-1, *(outcome.shape if whole else y.shape))
    if not measure.reads_params:
        found = measure.of(data, {})
        if np.allclose(found, found[0], rtol=1e-6, atol=1e-9 * np.ptp(y * 1.0), equal_nan=True):
            return measure
    raise ValueError(
        f"The statistic {measure.name!r} reads the order of the rows of {outcome.name!r}, or the "
        f"parameters, but {subject.restriction.why}. Use a statistic of the pooled values alone, "
        "such as a quantile, or use mc.check."
    )


def _labelled(observed: Array, null: Array) -> dict[str, Any]:
    dims = ("anchor", "draw")
    null_array = xr.DataArray(null, dims=dims)
    statistic: Any = xr.DataArray(observed, dims=dims)
    if (observed == observed[0, 0]).all():
        statistic = float(observed[0, 0])
    else:
        statistic = statistic.squeeze([dim for dim in dims if statistic.sizes[dim] == 1])
    return {
        "statistic": statistic,
        "null_distribution": null_array if len(null) > 1 else null_array[0],
    }
