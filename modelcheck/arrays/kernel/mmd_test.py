"""The kernel two-sample test."""

from dataclasses import replace
from typing import Any

import numpy as np

from modelcheck.arrays.kernel.dependence import read_dependent, thinned
from modelcheck.arrays.kernel.inputs import (
    Sample,
    choose_method,
    count_landmarks,
    read_bandwidth,
    read_pair,
)
from modelcheck.arrays.kernel.results import BAND_SETS, Embedding, build_witness, rank_bandwidths
from modelcheck.results.kernel import KernelResult
from modelcheck.runtime.arguments import Array, count, one_of
from modelcheck.runtime.settings import keeping_warnings
from modelcheck.runtime.streams import KernelStream, RandomSeed, resolve_seed
from modelcheck.stats.kernels.bandwidths import Ladder, choose_bandwidths
from modelcheck.stats.kernels.features import KernelRows, choose_landmarks
from modelcheck.stats.kernels.mmd import (
    COLUMN_BANDWIDTH,
    Split,
    approximate_mmd,
    columnwise_mmd,
    exact_mmd,
    feature_mmd,
    split_bins,
    split_rows,
)
from modelcheck.stats.kernels.quadratic_forms import Resampled, Work
from modelcheck.stats.kernels.radial import FunctionKernel, Kernel, resolve_kernel
from modelcheck.stats.kernels.scaling import Frame, fit_frame, working_precision
from modelcheck.stats.kernels.sparse import SparseFeatures, covering_landmarks, sparse_bandwidth


@keeping_warnings()
def mmd_test(
    x: Any,
    y: Any,
    *,
    dependent: bool | str = "auto",
    kernel: Any = "gaussian",
    bandwidth: Any = None,
    n_resamples: int = 999,
    method: str = "auto",
    estimator: str = "unbiased",
    pca: int | None = None,
    standardize: bool | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> KernelResult:
    """Test whether two samples come from the same distribution, and show where they differ.

    The squared maximum mean discrepancy ``E k(x, x') + E k(y, y') - 2 E k(x, y)`` is ranked among
    random permutations of the pooled rows. Scales, components, bandwidths and landmarks are chosen
    without regard to which sample a row is in, so the p-value is exact for either method.

    Autocorrelated draws are thinned first, and the p-value is then approximate. ``y`` must not come
    from a model that was fitted to ``x``: use `mmd_check` for that.

    Parameters
    ----------
    x, y
        The data and the model's sample. Rows are observations, of any shape. Named columns are
        matched by name, and the dimensions ``chain`` and ``draw`` of a DataArray become rows.
    dependent
        Whether the draws are autocorrelated. ``"auto"`` tests each sample for that; plain rows
        that were only sorted or grouped count as independent.
    kernel
        ``"gaussian"``, ``"laplace"``, ``"imq"``, a `modelcheck.stats.kernels.Kernel`, or a function
        of an (n, d) and an (m, d) array that returns the (n, m) matrix. With ``bandwidth=None``
        such a function gets the rows as they are.
    bandwidth
        None combines six unit-free bandwidths, a kernel for sparse regions, and a comparison of
        each column on its own. Otherwise a number in the data's units, a list of numbers to
        combine, ``"median"`` (the median positive distance) or ``"cv"`` (the best five-fold
        likelihood of a density estimate).
    n_resamples
        The number of permutations.
    method
        ``"exact"`` uses all pairs of rows, in bounded memory. ``"approximate"`` takes linear time.
        ``"auto"`` is exact up to 5,000 rows in all, after thinning.
    estimator
        Whether the ``"unbiased"`` or the ``"biased"`` estimate is the statistic. Both are reported.
    pca
        Keep this many principal components of the pooled sample.
    standardize
        Put each column on its own scale. By default that is done unless the bandwidth is a number
        or the rows are images (they have two or more dimensions).
    random_seed, progressbar, executor
        The seed, whether to show progress, and where blocks of work run.

    Returns
    -------
    KernelResult
        Its ``witness`` is ``mean k(x, t) - mean k(y, t)``.

    References
    ----------
    Gretton et al. (2012), "A Kernel Two-Sample Test". Lloyd and Ghahramani (2015), "Statistical
    Model Criticism using Kernel Two Sample Tests".

    Examples
    --------
    >>> import numpy as np, modelcheck as mc
    >>> rng = np.random.default_rng(0)
    >>> mc.mmd_test(rng.normal(2, 1, 100), rng.normal(0, 1, 100), random_seed=1).pvalue
    0.001
    """
    kernel, fixed = resolve_kernel(kernel), read_bandwidth(bandwidth)
    n_resamples = count("n_resamples", n_resamples)
    unbiased = one_of("estimator", estimator, ("unbiased", "biased")) == "unbiased"
    work = Work(resolve_seed(random_seed), executor, progressbar)
    declared = read_dependent(dependent)
    first, second = read_pair(x, y)
    in_x, in_y = thinned("x", first, declared), thinned("y", second, declared)
    kept_x, kept_y = np.arange(len(first.rows))[in_x.keep], np.arange(len(second.rows))[in_y.keep]
    m, n = len(kept_x), len(kept_y)
    method = choose_method(method, m + n, n_resamples)
    notes = in_x.notes + in_y.notes
    if min(m, n) == 1:
        unbiased = False
        notes += (
            "One sample is a single row, so there is no unbiased estimate, and the test asks only "
            "whether that row is an outlier.",
        )

    pooled = replace(first, rows=np.concatenate([first.rows, second.rows]))
    if isinstance(kernel, FunctionKernel) and bandwidth is None:
        fixed = np.ones(1)
    frame = _frame(
        pooled, kernel, fixed is not None, standardize, pca, work.rng(KernelStream.FRAME)
    )
    every = frame(pooled.rows)
    # Placeholders such as 1e300 stay far from everything, but can still be squared.
    np.clip(every, -1e60, 1e60, out=every)
    kept = np.concatenate([kept_x, len(first.rows) + kept_y])
    points = every if m + n == len(every) else every[kept]
    if fixed is None:
        bandwidths = choose_bandwidths(
            points, bandwidth, work.rng(KernelStream.BANDWIDTHS), Ladder()
        )
    else:
        bandwidths = fixed / frame.scale[0]
    dtype = working_precision(points, bandwidths)
    if isinstance(kernel, FunctionKernel):
        dtype = np.float64
        _require_symmetry(kernel, points[:: 1 + len(points) // 32], bandwidths[0])

    split = (split_rows if method == "exact" else split_bins)(m, n, work.rng(KernelStream.SPLIT))
    rows = KernelRows(points.take(split.order, axis=0), kernel)
    options: dict[str, Any] = {"n_resamples": n_resamples, "dtype": dtype, "work": work}
    default = fixed is None and bandwidth is None
    cover = covering_landmarks(points, work.rng(KernelStream.COVER)) if default else None
    landmarks = sums = values = None
    if method == "exact":
        resampled, at_rows = exact_mmd(rows, split, bandwidths, unbiased=unbiased, **options)
    else:
        landmarks = choose_landmarks(
            points, count_landmarks(points.shape[1]), work.rng(KernelStream.LANDMARKS)
        )
        if cover is not None:
            # Random landmarks can miss a small cluster, and the witness would then be blind to it.
            landmarks = np.unique(np.vstack([landmarks[len(cover[1]) :], cover[1]]), axis=0)
        resampled, sums = approximate_mmd(
            rows, split, landmarks, bandwidths, unbiased=unbiased, **options
        )
    others = {}
    if cover is not None:
        width = sparse_bandwidth(bandwidths[-1], points.shape[1])
        sparse = SparseFeatures.of(rows.points, np.vstack(cover), width)
        features = sparse.sums(split.groups)
        others["sparse rows"] = feature_mmd(lambda: [features], split, unbiased, **options), width
        if pca is None and points.shape[1] > 1:
            by_column = columnwise_mmd(rows, split, unbiased=unbiased, **options)
            others["columns"] = by_column, COLUMN_BANDWIDTH
    best, fields = rank_bandwidths(resampled, bandwidths, frame, "MMD", 0, others)
    # The witness belongs to a kernel on whole rows, so say where any other sees more.
    pvalues = fields["by_bandwidth"].groupby("compares")["pvalue"].min()
    clearer = pvalues.index[(pvalues < pvalues["rows"]) & (fields["pvalue"] <= 0.05)]
    if "sparse rows" in clearer:
        notes += (_sparse_note(sparse, features, split, kept[split.order], len(first.rows)),)
    if "columns" in clearer:
        notes += (_column_note(by_column, pooled.labels()),)
    if method == "exact" and m + n == len(every):
        values = at_rows[best, np.argsort(split.order)]

    weights = split.draw(
        work.rng(KernelStream.BAND), BAND_SETS, dtype if method == "exact" else float
    )
    weights[0] = split.weights(split.in_x, float)
    embedding = Embedding(rows, weights, bandwidths, dtype, split.groups, landmarks, sums)
    witness = build_witness(
        embedding,
        best,
        pooled,
        every,
        frame,
        work,
        n_data=len(first.rows),
        values=values,
        factor=1 / (m * n),
    )
    return KernelResult(
        **fields,
        witness=witness,
        kernel=kernel.name,
        method=method,
        kind="permutation",
        calibration="approximate" if in_x.estimated or in_y.estimated else "exact",
        notes=notes,
        random_seed=work.seed,
    )


def _frame(
    pooled: Sample,
    kernel: Kernel,
    fixed: bool,
    standardize: bool | None,
    pca: int | None,
    rng: np.random.Generator,
) -> Frame:
    if standardize not in (None, True, False):
        raise TypeError(f"standardize must be True, False or None, not {standardize!r}.")
    if standardize and fixed:
        raise ValueError(
            "standardize=True needs a bandwidth rule, because a fixed bandwidth is in the data's "
            "own units. Use bandwidth='median', or scale the columns yourself."
        )
    if pca is not None:
        pca = count("pca", pca, most=min(pooled.rows.shape))
    by_column = (not fixed and len(pooled.shape) < 2) if standardize is None else standardize
    frame = fit_frame(pooled.rows, rng, by_column=by_column, n_components=pca)
    if isinstance(kernel, FunctionKernel) and fixed:
        # A user's kernel need not be stationary, so the origin stays where it is.
        return Frame(np.zeros_like(frame.centre), np.ones_like(frame.scale), frame.basis)
    return frame


def _sparse_note(
    sparse: SparseFeatures, features: Array, split: Split, places: Array, n_x: int
) -> str:
    rows = places[sparse.culprits(split.weights(split.in_x, float) @ features)]
    in_x, in_y = rows[rows < n_x], rows[rows >= n_x] - n_x
    name, own = ("x", in_x) if len(in_x) / split.m > len(in_y) / split.n else ("y", in_y)
    return (
        f"The difference shows best where rows are sparse: {len(in_x):,} rows of x and "
        f"{len(in_y):,} of y lie there, such as rows {own[:3].tolist()} of {name}."
    )


def _column_note(by_column: Resampled, labels: tuple[str, ...]) -> str:
    worst = ", ".join(labels[j] for j in np.argsort(-by_column.statistics[0])[:3])
    return (
        f"The difference shows best in single columns, most in {worst}. Test one on its own to "
        "see its witness."
    )


def _require_symmetry(kernel: Kernel, points: Array, bandwidth: float) -> None:
    matrix = kernel(points, points, bandwidth)
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise ValueError("kernel(a, b) differs from kernel(b, a).T. Use a symmetric kernel.")
