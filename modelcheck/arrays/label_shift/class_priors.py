"""Label shift: the class priors P(Y) change, and P(X | Y) does not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.arrays.label_shift.inputs import (
    ByClass,
    class_dimension,
    classes_of_priors,
    read_class_labels,
    read_classes,
    read_probabilities,
)
from modelcheck.arrays.resampling.inputs import read_ci_prob, warn_all
from modelcheck.results.priors import ClassPriorsResult
from modelcheck.results.pvalue import PValueResult
from modelcheck.runtime.arguments import Array, count, one_of
from modelcheck.runtime.blocks import block_sizes, run_blocks
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import PriorsStream, RandomSeed, resolve_seed
from modelcheck.runtime.tables import for_rows, in_form_of
from modelcheck.stats.label_shift.estimators import (
    decisions,
    em_features,
    fit_calibration,
    reweight,
)
from modelcheck.stats.label_shift.uncertainty import Mixture, prior_intervals, whitened
from modelcheck.stats.ranking.tail import tail_probability

METHODS = ("em", "confusion")
MOST_CLASSES = 1000
FEW_ROWS = 10
BLOCK_VALUES = 2**21


@keeping_warnings()
def adjust_class_probabilities(
    probs: Any,
    train_priors: Any,
    new_priors: Any,
    *,
    classes: Any = None,
    class_dim: str | None = None,
) -> Any:
    """Move a classifier's probabilities to new class priors.

    ``P'(y | x)`` is proportional to ``P(y | x) P'(y) / P(y)``, provided that ``P(x | y)`` is
    unchanged and the probabilities are calibrated.

    Parameters
    ----------
    probs
        An ``(n, k)`` array or DataFrame, one row of k values, or an array or DataArray of draws
        with leading sample dimensions.
    train_priors, new_priors
        k probabilities in the order of the columns, or a mapping, Series or DataArray that names
        the classes. Priors may have sample dimensions too, which match those of ``probs``.
    classes
        The name of each column, where ``probs`` does not say.
    class_dim
        A DataArray's dimension of classes. By default it is ``"class"``, or else the last.

    Returns
    -------
    Probabilities of the type of ``probs``, with its labels.

    Examples
    --------
    >>> import modelcheck as mc
    >>> mc.adjust_class_probabilities([[0.5, 0.5], [0.2, 0.8]], [0.5, 0.5], [0.8, 0.2])
    array([[0.8, 0.2],
           [0.5, 0.5]])
    """
    _require_dimension(probs, class_dim)
    given = read_probabilities("probs", probs, class_dim)
    dim = class_dimension(probs, class_dim) if isinstance(probs, xr.DataArray) else class_dim
    priors = [
        read_probabilities(name, _spread_like(name, values, probs, dim), dim)
        for name, values in (("train_priors", train_priors), ("new_priors", new_priors))
    ]
    names = read_classes(classes, given)
    if names is None:
        names = classes_of_priors(priors, given.values.shape[-1])
    train, new = (_against(prior, given.values.shape, names) for prior in priors)
    unseen = ((train == 0) & (new > 0)).reshape(-1, len(names)).any(axis=0)
    if unseen.any():
        raise ValueError(
            f"train_priors is 0 for {names[unseen].tolist()}, where new_priors is not. A "
            "classifier cannot be adjusted to a class it never saw; train it with that class."
        )
    with np.errstate(invalid="ignore"):
        adjusted = reweight(given.values, new / np.where(train == 0, 1.0, train))
    if np.isnan(adjusted).any():
        row = ", ".join(map(str, np.argwhere(np.isnan(adjusted))[0][:-1])) or 0
        raise ValueError(
            f"Row {row} of probs puts all its probability on classes that new_priors rules out. "
            "Give those classes a small positive prior."
        )
    if isinstance(probs, xr.DataArray):
        return probs.transpose(..., dim).copy(data=adjusted).transpose(*probs.dims)
    return in_form_of(probs, adjusted)


@keeping_warnings()
def estimate_class_priors(
    probs: Any,
    *,
    validation_probs: Any,
    validation_labels: Any,
    method: str = "em",
    classes: Any = None,
    class_dim: str | None = None,
    train_priors: Any = None,
    n_resamples: int = 1999,
    ci_prob: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> ClassPriorsResult:
    """Estimate the class priors of unlabelled rows from a classifier's probabilities.

    Both methods solve ``E'[f] = Σ_i E[f | Y = i] P'(Y = i)`` on the simplex, with the left side
    from the unlabelled rows and the class means from the validation rows.

    Parameters
    ----------
    probs
        Probabilities for the unlabelled rows, of shape ``(n, k)``. Leading dimensions are taken
        for posterior draws, and averaged.
    validation_probs, validation_labels
        The same for labelled rows that the classifier was not trained on, and their labels.
    method
        ``"confusion"``: f marks the most probable class. ``"em"``: the probabilities are
        recalibrated, EM finds the most likely priors, and f is the posterior under those.
    classes
        The label of each column. By default: the names of the columns of ``probs``, or else the
        sorted labels, as in scikit-learn.
    class_dim
        A DataArray's dimension of classes. By default it is ``"class"``, or else the last.
    train_priors
        What the test of a shift compares with. By default it is the population of the validation
        rows; pass it if those were balanced or otherwise chosen by class.
    n_resamples
        Resamples for the intervals, and as many for the test.
    ci_prob
        Probability of each interval. None means ArviZ's setting, 0.89 unless changed.
    random_seed, progressbar, executor
        The result depends on the seed alone, and ``priors`` not even on that.

    Returns
    -------
    ClassPriorsResult

    Notes
    -----
    ``P(X | Y)`` must be the same in both sets, and rows must be independent. The test reacts to any
    change in the mean probabilities, including one that a change in ``P(X | Y)`` causes.

    Examples
    --------
    >>> import modelcheck as mc
    >>> yes, no = [0.1, 0.9], [0.9, 0.1]
    >>> result = mc.estimate_class_priors(
    ...     [no] * 35 + [yes] * 65,
    ...     validation_probs=[no] * 40 + [yes] * 10 + [no] * 10 + [yes] * 40,
    ...     validation_labels=["no"] * 50 + ["yes"] * 50,
    ... )
    >>> result.priors.values.round(2)
    array([0.25, 0.75])
    """
    one_of("method", method, METHODS)
    ci_prob, seed = read_ci_prob(ci_prob), resolve_seed(random_seed)
    target, validation, labels, names = _read_sets(
        probs, validation_probs, validation_labels, classes, class_dim
    )
    n_resamples = count("n_resamples", n_resamples, least=2, most=10**8 // len(names))
    sizes = np.bincount(labels)
    shares, baseline = sizes / len(labels), None
    if train_priors is not None:
        prior = read_probabilities("train_priors", train_priors, class_dim)
        baseline = _against(prior, target.shape[1:], names)

    _require_distinct(Mixture(target, validation, labels).matrix, names, "mean probabilities")
    calibrate = fit_calibration(validation, labels)
    calibrated = calibrate(target)
    if method == "em":
        mixture = Mixture(*em_features(calibrated, calibrate(validation), shares), labels)
    else:
        mixture = Mixture(decisions(target), decisions(validation), labels)
    _require_distinct(mixture.matrix, names, "posteriors" if method == "em" else "decisions")
    priors = mixture.priors()
    # Finding no row of a class does not prove it absent, and a prior of 0 would overrule any row.
    positive = np.maximum(priors, 0.25 / (len(target) + len(names)))
    if method == "em":
        priors = positive / positive.sum()

    width = len(target) + len(validation) + len(names) ** 2
    run = partial(
        run_blocks,
        tasks=block_sizes(n_resamples, BLOCK_VALUES // width),
        seed=seed,
        executor=executor,
        progressbar=progressbar,
    )
    draws = np.vstack(
        run(mixture.resampled_priors, key=(PriorsStream.INTERVALS,), description="Resampling")
    )
    low, high = prior_intervals(priors, draws, len(target), ci_prob)
    test = _test_shift(Mixture(*whitened(target, validation), labels), baseline, run, seed)
    doubts = _doubts(names, sizes, high - low)
    warn_all(doubts)

    by_class = partial(xr.DataArray, coords={"class": _coordinate(names)}, dims=["class"])
    return ClassPriorsResult(
        priors=by_class(priors),
        train_priors=by_class(shares if baseline is None else baseline),
        standard_error=by_class(draws.std(axis=0, ddof=1)),
        ci_low=by_class(low),
        ci_high=by_class(high),
        ci_prob=ci_prob,
        distribution=by_class(draws.T, dims=["class", "resample"]),
        probabilities=by_class(reweight(calibrated, positive / shares), dims=["row", "class"]),
        shift_test=test,
        method=method,
        notes=tuple(doubts),
        random_seed=seed,
    )


def _read_sets(
    probs: Any, validation_probs: Any, labels: Any, classes: Any, class_dim: str | None
) -> tuple[Array, Array, Array, pd.Index]:
    """Return target and validation probabilities in one order of classes, codes, and the names."""
    target = _read_rows("probs", probs, class_dim)
    validation = _read_rows("validation_probs", validation_probs, class_dim)
    k, names = target.values.shape[-1], read_classes(classes, target)
    if k > MOST_CLASSES:
        raise ValueError(f"probs has {k} classes, and the limit is {MOST_CLASSES}. Merge some.")
    if target.classes is None and classes is not None and validation.classes is not None:
        renamed = set(validation.classes).isdisjoint(classes)
        validation = replace(validation, classes=None) if renamed else validation
    # Columns are matched by their own names first, since `classes` may rename them.
    own = next((c for c in (target.classes, names, validation.classes) if c is not None), None)
    values = validation.ordered(pd.RangeIndex(k) if own is None else own)
    labels = for_rows("validation_labels", labels, validation.rows)
    codes, names = read_class_labels(labels, len(values), own if names is None else names, k)
    return target.values, values, codes, names


def _read_rows(name: str, given: Any, class_dim: str | None) -> ByClass:
    _require_dimension(given, class_dim)
    if isinstance(given, xr.DataArray) and given.ndim > 2:
        dim = class_dimension(given, class_dim)
        given = given.transpose("chain", "draw", "sample", ..., dim, missing_dims="ignore")
    read = read_probabilities(name, given, class_dim)
    if read.values.ndim < 2 or read.values.shape[-2] < 2:
        raise ValueError(f"{name} has shape {read.values.shape}. Pass two rows or more.")
    return replace(read, values=read.values.mean(axis=tuple(range(read.values.ndim - 2))))


def _require_dimension(probs: Any, class_dim: str | None) -> None:
    if class_dim is not None and isinstance(probs, xr.DataArray) and class_dim not in probs.dims:
        raise ValueError(f"class_dim={class_dim!r} is not among {probs.dims}. Use one of those.")


def _spread_like(name: str, priors: Any, probs: Any, dim: Any) -> Any:
    """Lay a DataArray of prior draws out along the dimensions of ``probs``, by their labels."""
    if not (isinstance(priors, xr.DataArray) and isinstance(probs, xr.DataArray)):
        return priors
    own, others = class_dimension(priors, dim), [d for d in probs.dims if d != dim]
    if not set(priors.dims) - {own} <= set(others):
        raise ValueError(
            f"{name} has dimensions {priors.dims}, and probs has {probs.dims}. "
            "Average over those that probs lacks."
        )
    shared = {d: probs.indexes[d] for d in others if d in priors.indexes and d in probs.indexes}
    priors = priors.reindex(shared).expand_dims([d for d in others if d not in priors.dims])
    return priors.transpose(*others, own)


def _against(prior: ByClass, shape: tuple[int, ...], names: pd.Index) -> Array:
    """Return priors that broadcast against probabilities of this shape."""
    values = prior.ordered(names)
    if 1 < values.ndim == len(shape) - 1:
        values = values[..., None, :]
    fits = all(a in (1, b) for a, b in zip(values.shape, shape, strict=False))
    if values.ndim > 1 and not (fits and values.ndim == len(shape)):
        raise ValueError(
            f"{prior.name} has shape {prior.values.shape}, which does not fit {shape}. "
            "Pass one value for each class, or such a row for each draw of probs."
        )
    return values


def _require_distinct(matrix: Array, names: pd.Index, what: str) -> None:
    _, singular, directions = np.linalg.svd(matrix)
    if singular[-1] < 1e-9 * singular[0]:
        involved = np.abs(directions[singular < 1e-9 * singular[0]]).max(axis=0) > 1e-3
        other = ', or try method="em"' if what == "decisions" else ""
        raise ValueError(
            f"The confusion matrix of validation_probs is singular: its {what} do not tell the "
            f"classes {names[involved].tolist()!r:.200} apart. Merge those classes, improve the "
            f"classifier{other}."
        )


def _test_shift(
    mixture: Mixture, baseline: Array | None, run: Callable[..., list[Array]], seed: int
) -> PValueResult:
    exact = baseline is None
    priors = np.bincount(mixture.labels) / len(mixture.labels) if baseline is None else baseline
    work = mixture.permuted_gaps if exact else partial(mixture.resampled_gaps, priors)
    null = np.concatenate(run(work, key=(PriorsStream.TEST,), description="Testing"))
    observed = mixture.gap(priors)
    tail = tail_probability(observed, null, tolerance=1e-8)
    return PValueResult(
        name="squared distance between mean probabilities",
        pvalue=tail.pvalue,
        statistic=observed,
        null_distribution=xr.DataArray(null, dims="replicate"),
        mcse=tail.mcse,
        kind="permutation" if exact else "bootstrap",
        calibration="exact" if exact else "approximate",
        random_seed=seed,
    )


def _doubts(names: pd.Index, sizes: Array, widths: Array) -> list[str]:
    doubts = []
    if sizes.min() < FEW_ROWS:
        doubts.append(
            f"The classes {names[sizes < FEW_ROWS].tolist()!r:.200} have fewer than {FEW_ROWS} "
            "validation rows, so the intervals may be too narrow."
        )
    if widths.max() > 0.8:
        doubts.append(
            f"The priors of {names[widths > 0.8].tolist()!r:.200} are barely determined: the "
            "classifier tells them apart too poorly for this much data."
        )
    return doubts


def _coordinate(names: pd.Index) -> Array:
    # A plain array of numbers or of text is what netCDF and zarr can store.
    return np.array(names.tolist())
