"""The main job: does the model fit, and where does it not?"""

from dataclasses import replace
from typing import Any

import numpy as np

from modelcheck.checks.examined import Examined
from modelcheck.checks.setup import MOST_REPLICATES, Setup, set_up
from modelcheck.checks.statement import model_lines, sampler_health
from modelcheck.diagnoses.catalogue import Chosen, choose_diagnoses
from modelcheck.diagnoses.examination import Examination, examine
from modelcheck.diagnoses.prior_summary import with_priors
from modelcheck.model.design.design import Design, find_designs
from modelcheck.model.inputs.source import open_fit
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.references.kinds import prepare
from modelcheck.references.kinds.stored_prior import finite_replicates
from modelcheck.results.check import CheckResult
from modelcheck.results.omission import Omission
from modelcheck.results.pvalue import weakest
from modelcheck.runtime.arguments import level
from modelcheck.runtime.executors import on_one_blas_thread
from modelcheck.runtime.progress import showing
from modelcheck.runtime.streams import RandomSeed, Stream, resolve_seed, stream
from modelcheck.stats.ranking.combine import sidak


@showing("Checking")
@on_one_blas_thread
def check(
    idata: Any,
    *,
    model: Any = None,
    var_names: Any = None,
    diagnoses: Any = None,
    by: Any = None,
    order: Any = None,
    within: Any = None,
    place: Any = None,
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
    distribution, their trends, the terms that the model may lack, their dependence in time and
    space, and the pull of the prior are all ranked among replicated data sets. The smallest p-value
    is calibrated on the same replicates.

    Parameters
    ----------
    idata
        The fit: an InferenceData, or the path of a netCDF file or a zarr store. It may be None for
        ``kind="prior"``, or with ``params``.
    model
        A PyMC, Bambi or pymc-marketing model. None means the enclosing ``with model:`` block, and
        failing that the replicates stored in ``idata``.
    var_names
        The variables to check; by default every observed one. ``"~name"`` leaves one out. A free
        variable is checked against its own prior given its parents.
    diagnoses
        The names of diagnoses, and `Diagnosis` objects of your own. Only these are run, so one
        planned question keeps the whole level. ``"default"`` stands for the usual set, and
        ``"~name"`` leaves one out.
    by
        Covariates besides those that the model reads: a name in its data, a list of names, or a
        mapping from a name to one value for each observation. ``"a:b"`` asks for an interaction,
        and ``"x|group"`` for a varying slope. ``[]`` turns all covariates off.
    order, within
        The time along which serial dependence is tested, and the grouping within which it runs.
        ``order`` is a dimension, a covariate's name, a time for each observation, True for the
        order of the rows, or False for nothing. By default both are sought in the model's data.
    place
        Two or three coordinates, by name or by value; a matrix of distances between the rows or
        between the levels of a grouping; or False for nothing. By default a pair of coordinates is
        sought in the model's data.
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
        The level at which the verdict is worded. Data that lie beyond all the replicates get as
        many more as it takes to reach it.
    n_replicates
        The total over all anchors. By default 2000, falling to 500 between 250 and 1000
        observations, and the check stops at 100 to 400 if its verdict is plain by then.
    random_seed
        An integer or a Generator. The result records a seed that repeats the run.
    progressbar
        Show progress in a terminal or a notebook.
    executor
        A ``concurrent.futures.Executor`` or a Dask ``Client``. It does not change the answer.
    extend_inferencedata
        Also store the result in ``idata``. Read it with ``from_datatree(idata, "check")``.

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
    designs = find_designs(setup.subjects, by, order, within, place)
    return setup.stored(_with_consequence(examine_all(setup, designs, chosen, kind, alpha), idata))


def examine_all(
    setup: Setup,
    designs: list[Design],
    chosen: Chosen,
    kind: str,
    alpha: float,
    *,
    pictures: bool = True,
) -> Examined:
    """Examine every variable, and join the findings in one result."""

    def examined(i: int, key: Stream, size: int | None = None) -> Examination:
        own = replace(setup, n_replicates=size) if size else setup
        request = own.request(
            chosen.needs, setup.subjects[i], resolve_seed(stream(setup.seed, key, i))
        )
        request = finite_replicates(kind, request)
        reference = prepare(kind, request)
        return examine(reference, request, designs[i], chosen, setup.subjects, alpha, pictures)

    parts = [examined(i, Stream.VARIABLE) for i in range(len(designs))]
    # Given the parameters, the variables are independent.
    share = 1 / max(1, sum(bool(part.findings) for part in parts))
    for i, part in enumerate(parts):
        if size := _replicates_needed(part, share, alpha, setup, setup.subjects[i]):
            parts[i] = examined(i, Stream.MORE_REPLICATES, size)
    flagged = [
        sum(sidak(f.adjusted_pvalue, share) <= alpha for f in part.findings) for part in parts
    ]
    explained = [part.explained(count) for part, count in zip(parts, flagged, strict=True)]
    result = with_priors(_joined(explained, designs, share, alpha, setup), setup.subjects, chosen)
    return Examined(result, setup, designs, parts)


def _with_consequence(examined: Examined, idata: Any) -> CheckResult:
    """Say what a misfit means for the coefficients, or why that is not known."""
    result, subject = examined.result, examined.setup.subjects[0]
    if not result.flagged:
        return result
    text, what = "", "the consequence"
    if result.kind not in ("calibrated", "posterior", "frequentist"):
        omissions = [Omission(what, f"the {result.kind} kind does not judge the fit's conclusions")]
    elif isinstance(subject, StoredSubject):
        omissions = [Omission(what, "it needs the model's log-density", "model=")]
    elif (tree := open_fit(idata)) is None or "posterior" not in tree.children:
        omissions = [Omission(what, "it needs a posterior")]
    else:
        # Imported here, so that stored replicates are checked without loading PyMC.
        from modelcheck.checks.consequences.assessment import Assessment

        try:
            with np.errstate(all="ignore"):
                text, omissions = Assessment(tree, examined).consequence()
        except Exception as error:
            # The verdict stands whatever goes wrong here, in a user's own functions too.
            omissions = [Omission(what, str(error).rstrip(".") or type(error).__name__)]
    own = [omission._replace(variable=result.causes[0].variable) for omission in omissions]
    return replace(result, consequence=text, not_examined=(*result.not_examined, *own))


def _replicates_needed(
    part: Examination, share: float, alpha: float, setup: Setup, subject: Subject
) -> int:
    """Say how many replicates a second run needs, if the first had too few to reach ``alpha``.

    The second run's p-value is valid too. It can fall below the first's floor no more often than a
    run of its size would alone, and it replaces only p-values that were at that floor.
    """
    if not part.is_beyond_all or (floor := sidak(part.findings[0].adjusted_pvalue, share)) <= alpha:
        return 0
    # Four times the least that could reach alpha, so that a replicate or two may exceed the data.
    size = int(
        np.ceil(
            4
            * (part.n_replicates + 1)
            * part.findings[0].adjusted_pvalue
            / (1 - (1 - alpha) ** share)
        )
    )
    if (
        setup.n_replicates is None
        and size <= MOST_REPLICATES
        and not isinstance(subject, StoredSubject)
    ):
        return size
    remedy = "Raise alpha"
    if size <= MOST_REPLICATES:
        remedy = "Pass model=" if isinstance(subject, StoredSubject) else "Leave n_replicates out"
        remedy += f", or allow {size:,} replicates"
    raise ValueError(
        f"{subject.outcome.name!r} lies beyond all {part.n_replicates:,} replicates, but with so "
        f"few the p-value cannot fall below {floor:.2g}, and alpha is {alpha:g}. {remedy}."
    )


def _joined(
    parts: list[Examination], designs: list[Design], share: float, alpha: float, setup: Setup
) -> CheckResult:
    """Put the variables' findings in one order, under one p-value."""
    ranked = [
        (replace(finding, adjusted_pvalue=sidak(finding.adjusted_pvalue, share)), guess, part)
        for part in parts
        for finding, guess in zip(part.findings, part.guesses, strict=True)
    ]
    ranked.sort(key=lambda entry: entry[0].adjusted_pvalue)
    calibrations, notes = (
        [part.calibration for part in parts],
        [n for part in parts for n in part.notes],
    )
    guesses = [guess for finding, guess, _ in ranked if finding.adjusted_pvalue <= alpha]
    if guesses and all(guesses):
        calibrations.append("approximate")
        notes.append(
            f"The verdict rests on {guesses[0]}, which the model does not read, and holds only if "
            "the response did not set it. If so, name it in by=, order= or place=."
        )
    hints = [hint for part in parts for hint in part.hints]
    return CheckResult(
        pvalue=ranked[0][0].adjusted_pvalue if ranked else 1.0,
        mcse=min(0.5, ranked[0][2].mcse / share) if ranked else 0.0,
        kind=parts[0].kind,
        calibration=weakest(*calibrations),
        alpha=alpha,
        variables=tuple(subject.outcome.name for subject in setup.subjects),
        n_observations=sum(subject.outcome.size for subject in setup.subjects),
        n_replicates=(ranked[0][2] if ranked else parts[0]).n_replicates,
        findings=tuple(finding for finding, *_ in ranked),
        hints=tuple(sorted(hints, key=lambda hint: hint.adjusted_pvalue)),
        portraits=tuple(part.portrait for part in parts if part.portrait),
        structure=tuple(found for design in designs for found in design.found),
        by_construction=tuple(
            dict.fromkeys(name for part in parts for name in part.by_construction)
        ),
        not_examined=tuple(omission for part in parts for omission in part.not_examined),
        notes=tuple(dict.fromkeys(notes)),
        model=model_lines(setup.subjects[0]),
        sampler="" if parts[0].kind == "prior" else sampler_health(setup.subjects[0]),
        random_seed=setup.seed,
    )
