"""The main job: does the model fit, and where does it not?"""

from dataclasses import replace
from typing import Any

from modelcheck.checks.setup import set_up
from modelcheck.diagnoses.catalogue import choose_diagnoses
from modelcheck.diagnoses.examination import examine
from modelcheck.model.design.covariates import share_out
from modelcheck.model.design.design import find_design
from modelcheck.references.kinds import prepare
from modelcheck.results.check import CheckResult
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import level
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.streams import RandomSeed, Stream, resolve_seed, stream
from modelcheck.stats.ranking.combine import sidak


@on_one_blas_thread
def check(
    idata: Any,
    *,
    model: Any = None,
    var_names: Any = None,
    diagnoses: Any = None,
    by: Any = None,
    order: Any = None,
    kind: str = "calibrated",
    params: Any = None,
    holdout: Any = None,
    potentials: str = "auto",
    alpha: float = 0.05,
    n_replicates: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    extend_inferencedata: bool = False,
) -> CheckResult:
    """Test whether a model fits its data, and say where it does not.

    Each observation becomes a normal score through its own predictive distribution. The scores'
    distribution, their mean and spread along each covariate, their serial dependence and the pull
    of the prior are ranked among replicated data sets, and the smallest p-value is calibrated on
    the same replicates.

    Parameters
    ----------
    idata
        The fit: an InferenceData, or the path of a netCDF file or a zarr store. It may be None for
        ``kind="prior"``, or with ``params``.
    model
        A PyMC or Bambi model. None means the enclosing ``with model:`` block, and failing that the
        replicates stored in ``idata``.
    var_names
        The variables to check; by default every observed one. ``"~name"`` leaves one out. A free
        variable is checked against its own prior given its parents.
    diagnoses
        The names of diagnoses, and `Diagnosis` objects of your own. Only these are run, so one
        planned question keeps the whole level. ``"default"`` stands for the usual set, and
        ``"~name"`` leaves one out.
    by
        Covariates besides those found in the model: a name in its data, a list of names, or a
        mapping from a name to one value for each observation. ``[]`` turns all covariates off.
    order
        What serial dependence is tested along: a dimension, a covariate's name, a time for each
        observation, True for the order of the rows, or False for nothing. By default a time-series
        likelihood, a time dimension, or a covariate that rises from row to row.
    kind
        Where replicates come from: ``"calibrated"``, ``"posterior"``, ``"prior"``, ``"plugin"``,
        ``"frequentist"`` or ``"holdout"``.
    params
        For the plug-in kind, a mapping from each free variable to its value on the constrained
        scale. For the frequentist kind, a list of such mappings.
    holdout
        For the holdout kind, a mapping from ``pm.Data`` names, the response included, to new
        values.
    potentials
        ``"prior"`` declares that no ``pm.Potential`` changes the distribution of the checked data.
    alpha
        The level at which the verdict is worded. It changes no p-value.
    n_replicates
        The total over all anchors. By default 2000, falling to 500 between 250 and 1000
        observations.
    random_seed
        An integer or a Generator. The result records a seed that repeats the run.
    progressbar
        Show progress in a terminal or a notebook.
    executor
        A ``concurrent.futures.Executor`` or a Dask ``Client``. It does not change the answer.
    extend_inferencedata
        Also put the result in ``idata``, as the group ``model_check``.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.check(None, kind="plugin", params={"mu": 27}, random_seed=0)
    >>> result.verdict
    'The model does not fit y.'
    """
    alpha = level("alpha", alpha)
    chosen = choose_diagnoses(diagnoses)
    setup = set_up(
        idata,
        model,
        var_names,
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
    subjects, parts = setup.subjects, []
    for i, (subject, own_by) in enumerate(zip(subjects, share_out(by, subjects), strict=True)):
        seed = resolve_seed(stream(setup.seed, Stream.VARIABLE, i))
        request, design = (
            setup.request(chosen.needs, subject, seed),
            find_design(subject, own_by, order),
        )
        parts.append(examine(prepare(kind, request), request, design, chosen))
    # Given the parameters, the variables are independent.
    share = 1 / max(1, sum(bool(part.findings) for part in parts))
    ranked = [
        (replace(f, adjusted_pvalue=sidak(f.adjusted_pvalue, share)), part)
        for part in parts
        for f in part.findings
    ]
    ranked.sort(key=lambda entry: entry[0].adjusted_pvalue)
    pvalue = ranked[0][0].adjusted_pvalue if ranked else 1.0
    result = CheckResult(
        pvalue=pvalue,
        mcse=min(0.5, ranked[0][1].mcse / share) if ranked else 0.0,
        kind=parts[0].kind,
        calibration=weakest(*(part.calibration for part in parts)),
        alpha=alpha,
        variables=tuple(subject.outcome.name for subject in subjects),
        n_observations=sum(subject.outcome.size for subject in subjects),
        n_replicates=min(part.n_replicates for part in parts),
        findings=tuple(finding for finding, _ in ranked),
        by_construction=tuple(
            dict.fromkeys(name for part in parts for name in part.by_construction)
        ),
        not_examined=tuple(omission for part in parts for omission in part.not_examined),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        random_seed=setup.seed,
    )
    return setup.stored(result)
