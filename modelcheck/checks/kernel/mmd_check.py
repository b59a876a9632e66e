"""The maximum mean discrepancy between a fitted model and its data."""

from typing import Any

from modelcheck.checks.kernel.discrepancy import Discrepancy, replicated_check
from modelcheck.checks.storing import require_extendable, stored_in
from modelcheck.model.design.covariates import find_covariates
from modelcheck.model.subject import only
from modelcheck.references.base import Request
from modelcheck.references.engine import prepare, replicates_for, subjects_for
from modelcheck.results.kernel_check import KernelCheckResult
from modelcheck.runtime.blocks import RandomSeed, resolve_seed
from modelcheck.runtime.executors import on_one_blas_thread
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
    >>> result = mc.mmd_check(idata, model=model, by={"dose": dose})  # doctest: +SKIP
    >>> result.pvalue, result.witness.regions  # doctest: +SKIP
    """
    require_extendable(idata, extend_inferencedata)
    seed = resolve_seed(random_seed)
    options = {"seed": seed, "params": params, "holdout": holdout, "potentials": potentials}
    subject = only(subjects_for(kind, idata, model, var_name, **options))
    covariates = find_covariates(subject, by, unasked=False)
    size = replicates_for(subject, n_replicates)
    request = Request(subject, "scores", size, seed, params, executor, progressbar)
    result = replicated_check(_DISCREPANCY, prepare(kind, request), request, covariates)
    return stored_in(idata, result, extend_inferencedata)
