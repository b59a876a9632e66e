"""The maximum mean discrepancy between a fitted model and its data."""

from typing import Any

from modelcheck.checks.kernel.discrepancy import Discrepancy, kernel_check
from modelcheck.checks.setup import require_valid, set_up
from modelcheck.model.design.design import find_design
from modelcheck.references.base import Needs
from modelcheck.references.kinds import prepare
from modelcheck.results.kernel_check import KernelCheckResult
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.streams import RandomSeed
from modelcheck.stats.kernels.products import MMD
from modelcheck.stats.scores.grid_terms import score_terms

_DISCREPANCY = Discrepancy(
    "MMD", MMD, "normal score", lambda sets: score_terms(sets.scores), lambda sets: sets.scores.mean
)


@on_one_blas_thread
def mmd_check(
    idata: Any,
    *,
    model: Any = None,
    var_name: str | None = None,
    by: Any = None,
    kind: str = "calibrated",
    params: Any = None,
    holdout: Any = None,
    potentials: str = "auto",
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    extend_inferencedata: bool = False,
) -> KernelCheckResult:
    """Compare the data's distribution with the model's, and show where they differ.

    Each observation becomes a normal score z through its own predictive distribution. For Gaussian
    kernels k at several bandwidths, and a kernel l on the covariates x,

    ``MMD² = |(1/n) Σ_i k(z_i, ·) l(x_i, ·) - its mean over replicates|²``.

    The kernels' p-values are combined, and the combination is ranked among whole replicated data
    sets. Time is linear in n.

    Parameters
    ----------
    idata, model, kind, params, holdout, potentials
        As in `check`. Stored replicates serve where there is no model.
    var_name
        The variable to check, if the model has several.
    by
        Covariates to test jointly with the response: a name in the model's data, a list of names,
        or a mapping from a name to one value for each observation. By default there are none.
    n_replicates, random_seed, progressbar, executor, extend_inferencedata
        As in `check`.

    Returns
    -------
    KernelCheckResult
        Its ``witness`` is positive where the model has too little mass.

    References
    ----------
    Lloyd and Ghahramani (2015), Statistical model criticism using kernel two sample tests.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.mmd_check(None, kind="plugin", params={"mu": 0}, random_seed=0)
    >>> result.pvalue < 0.05
    True
    """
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
    request = setup.request(Needs(params=True, scores=True, summed=True))
    require_valid(request.subject, "mmd_check")
    design = find_design(request.subject, by, unasked=False)
    return setup.stored(kernel_check(_DISCREPANCY, prepare(kind, request), request, design))
