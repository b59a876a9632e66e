"""The verdict on a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from modelcheck.results.base import Result
from modelcheck.results.finding import Finding
from modelcheck.results.omission import Found, Omission
from modelcheck.results.portrait import Portrait
from modelcheck.results.prior_summary import PriorSummary, prior_details, prior_verdict
from modelcheck.results.text import brief_list

COLUMNS = ("variable", "diagnosis", "by", "effect", "pvalue", "adjusted_pvalue")
_MOST_PRINTED = 3
_EVERYDAY = ("mean", "dispersion", "skew")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CheckResult(Result):
    """Whether a model fits its data, and where it does not.

    Attributes
    ----------
    pvalue, mcse
        The overall p-value, which allows for every diagnosis, and its Monte Carlo standard error.
    calibration
        ``"exact"``, ``"calibrated"``, ``"conservative"`` or ``"approximate"``.
    alpha
        The level at which the verdict is worded.
    n_replicates
        How many the p-value rests on. Other variables may have had more, or fewer.
    findings
        Every diagnosis, worst first.
    hints
        Findings along columns that the model does not read, worst first. Those may be later
        outcomes, so they are no part of the verdict, and are adjusted only among themselves.
    priors
        For ``kind="prior"``, what the prior implies for each variable.
    portraits
        For each variable, what `residuals` and `plot_fit` read.
    structure
        The covariates, groupings, time and place that were found, each as a role and a name.
    by_construction
        What the fit reproduces whatever the data, and so could not be criticised.
    not_examined
        Each diagnosis that did not apply, covariate left out and step that fell short, with the
        reason and any argument that would bring it in.
    notes
        What a reader must know to trust the p-value.
    consequence
        What a misfit means for the coefficients. It is empty if there is no misfit, or if that is
        not known; see ``not_examined``.
    model, sampler
        The model's formula and distributions, line by line, and the health of its draws. Each is
        empty if there was none.
    random_seed
        Repeats the run.
    """

    pvalue: float
    mcse: float
    kind: str
    calibration: str
    alpha: float
    variables: tuple[str, ...]
    n_observations: int
    n_replicates: int
    findings: tuple[Finding, ...]
    hints: tuple[Finding, ...] = ()
    priors: tuple[PriorSummary, ...] = ()
    portraits: tuple[Portrait, ...] = ()
    structure: tuple[Found, ...] = ()
    by_construction: tuple[str, ...] = ()
    not_examined: tuple[Omission, ...] = ()
    notes: tuple[str, ...] = ()
    consequence: str = ""
    model: tuple[str, ...] = ()
    sampler: str = ""
    random_seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        # They are saved as plain lists.
        object.__setattr__(self, "not_examined", tuple(Omission(*x) for x in self.not_examined))
        object.__setattr__(self, "structure", tuple(Found(*x) for x in self.structure))

    @property
    def flagged(self) -> tuple[Finding, ...]:
        """The findings that are significant at ``alpha``, worst first."""
        return tuple(f for f in self.findings if f.adjusted_pvalue <= self.alpha)

    @property
    def causes(self) -> tuple[Finding, ...]:
        """The flagged findings that no other explains, worst first."""
        return tuple(finding for finding in self.flagged if not finding.explained_by)

    @property
    def to_repair(self) -> tuple[Finding, ...]:
        """The causes in the order in which to mend them."""
        # A prior that ruins the fit must be mended before anything else can be judged.
        return tuple(sorted(self.causes, key=lambda finding: finding.diagnosis != "prior conflict"))

    @property
    def verdict(self) -> str:
        """The outcome in one sentence."""
        misfits = {finding.variable for finding in self.flagged}
        subject = brief_list([name for name in self.variables if name in misfits or not misfits])
        if not self.findings:
            return f"Nothing in {subject} can be checked; name covariates in by=."
        if self.priors:
            return prior_verdict(self.priors)
        if not self.flagged:
            return f"No misfit found in {subject}."
        if all(finding.small for finding in self.flagged):
            return f"The model misfits {subject}, but only by a small amount."
        return f"The model does not fit {subject}."

    def summary(self) -> pd.DataFrame:
        """Return one row for each diagnosis, worst first."""
        rows = [[getattr(finding, column) for column in COLUMNS] for finding in self.findings]
        return pd.DataFrame(rows, columns=list(COLUMNS))

    def residuals(self, var_names: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row for each observation, indexed by the model's own labels.

        The columns are ``observed``, ``fitted``, ``residual`` (the normal score), ``pit`` and the
        covariates. A discrete or censored value covers an interval of its distribution, and gets
        the mean over it. Several variables follow each other, told apart by ``variable``.
        ``attrs["fitted"]`` says what each one's fitted values are: the mean, where it is known.

        Examples
        --------
        >>> import modelcheck as mc, pymc as pm
        >>> with pm.Model(coords={"town": ["Ayr", "Bath", "Cork"]}):
        ...     _ = pm.Normal("y", pm.Normal("mu"), 2, observed=[1.0, 3.0, 7.0], dims="town")
        ...     result = mc.check(None, kind="plugin", params={"mu": 3}, random_seed=0)
        >>> result.residuals().loc["Cork"].round(2).to_dict()
        {'observed': 7.0, 'fitted': 3.0, 'residual': 2.0, 'pit': 0.98}
        """
        portraits = self.portraits_of(var_names)
        tables = [portrait.table() for portrait in portraits]
        if len(tables) > 1:
            is_alike = len({table.index.nlevels for table in tables}) == 1
            for portrait, table in zip(portraits, tables, strict=True):
                table.insert(0, "variable", portrait.variable)
                table.index = table.index if is_alike else table.index.to_flat_index()
        whole = pd.concat(tables)
        whole.attrs["fitted"] = {x.variable: x.fitted_name for x in portraits}
        return whole

    def chosen(self, var_names: str | Sequence[str] | None) -> list[str]:
        """Return the variables that ``var_names`` asks for; by default all that were checked."""
        wanted = [var_names] if isinstance(var_names, str) else list(var_names or self.variables)
        if unknown := [name for name in wanted if name not in self.variables]:
            raise ValueError(
                f"var_names has {unknown}, but the check covers {list(self.variables)}."
            )
        return wanted

    def portraits_of(self, var_names: str | Sequence[str] | None) -> list[Portrait]:
        """Return the portraits of some variables."""
        if not self.portraits:
            raise ValueError(
                f"This result was saved by modelcheck {self.library_version}, which kept neither "
                "residuals nor pictures of the fit. Run mc.check again, with "
                f"random_seed={self.random_seed}."
            )
        return [self.portraits[self.variables.index(name)] for name in self.chosen(var_names)]

    def worst_observations(self, count: int = 5) -> pd.DataFrame:
        """Return the observations farthest from the model, up to ten for each variable.

        ``value`` is the normal score. The columns after ``outside_band`` are those of `residuals`.
        """
        outliers = {f.variable: f for f in self.findings if f.diagnosis == "outliers"}
        table = self._worst(list(outliers.values()), count)
        if not self.portraits or table.empty:
            return table
        rows = []
        for name, label in zip(table["variable"], table["label"], strict=True):
            profile, [portrait] = outliers[name].profile, self.portraits_of(name)
            rows.append(portrait.table(np.array([profile.rows[profile.labels.index(label)]])))
        known = pd.concat(rows, ignore_index=True).drop(columns=["residual", "pit"])
        return table.join(known.rename(columns={x: f"{x} (covariate)" for x in table}))

    def worst_groups(self, count: int = 5) -> pd.DataFrame:
        """Return the groups whose mean or spread is farthest from the model's."""
        grouped = [
            f
            for f in self.findings
            if f.diagnosis in ("mean", "spread", "outlying group") and f.profile.labels
        ]
        return self._worst(grouped, count)

    @staticmethod
    def _worst(findings: list[Finding], count: int) -> pd.DataFrame:
        rows = [
            (
                abs(f.profile.reach[i]),
                f.variable,
                f.diagnosis,
                f.by,
                f.profile.labels[i],
                f.profile.values[i],
            )
            for f in findings
            for i in np.argsort(-np.abs(f.profile.reach))[:count]
        ]
        table = [(*row, reach > 1) for reach, *row in sorted(rows, reverse=True)[:count]]
        return pd.DataFrame(
            table, columns=["variable", "diagnosis", "by", "label", "value", "outside_band"]
        )

    def details(self) -> tuple[str, list[str], list[str]]:
        """Return the text under the verdict: the p-value's line, the findings and the rest."""
        count = len(self.findings)
        basis = (
            f"p = {self.pvalue:.2g} ± {self.mcse:.1g} ({self.calibration}), from "
            f"{count} {'diagnosis' if count == 1 else 'diagnoses'} of "
            f"{self.n_observations} observations and {self.n_replicates} "
            f"{'' if self.kind == 'calibrated' else f'{self.kind} '}replicates."
        )
        several, flagged = len(self.variables) > 1, self.flagged
        causes = self.causes
        shown = [f"{f.variable}: {f}" if several else str(f) for f in causes[:_MOST_PRINTED]]
        if others := [f.title for f in causes[_MOST_PRINTED:]]:
            shown.append(f"Also: {brief_list(others)}.")
        symptoms = list(dict.fromkeys(f.title for f in flagged if f.explained_by))
        closing = [f"Symptoms of the above: {brief_list(symptoms)}."] if symptoms else []
        for finding in self.to_repair[:1]:
            closing.append(f"Next: {finding.advice}")
            if "\n" in finding.repair:
                closing.append(
                    f"Repair: print .causes[{causes.index(finding)}].repair for the lines."
                )
            elif finding.repair:
                closing.append(f"Repair: {finding.repair}")
        if not flagged and self.findings:
            closing.append(f"Closest to a misfit: {self.findings[0].title}.{self._ruled_out()}")
            if self.by_construction:
                closing.append(
                    f"Fitted by construction, so not criticised: {', '.join(self.by_construction)}."
                )
        if self.priors:
            shown, closing = prior_details(self.priors, [f.title for f in causes])
        if hinted := [f.by for f in self.hints if f.adjusted_pvalue <= self.alpha]:
            closing.append(
                f"Hint: the errors vary with {brief_list(list(dict.fromkeys(hinted)))}, which the "
                "model does not read. Name in by= any that is not a later outcome."
            )
        if not flagged and (optional := self._could_be_examined()):
            closing.append(f"Not examined: {optional}.")
        closing += [f"Note: {note}" for note in self.notes]
        return basis, shown, closing + [self.consequence] * bool(self.consequence)

    def _ruled_out(self) -> str:
        """Say how large two faults must be to be found: the closest one, and an everyday one."""
        known = [f for f in self.findings if not np.isnan(f.detectable)]
        everyday = [f for name in _EVERYDAY for f in known[1:] if f.diagnosis == name]
        sizes = [
            f"{f.title} ({f.detectable_size or 'only if gross, if at all'})"
            for f in known[:1] + everyday[:1]
        ]
        return f" Found four times in five: {', '.join(sizes)}." if sizes else ""

    def _could_be_examined(self) -> str:
        by_remedy: dict[str, dict[str, None]] = {}
        for omission in self.not_examined:
            if omission.remedy:
                by_remedy.setdefault(omission.remedy, {})[omission.what] = None
        return "; ".join(f"{brief_list(list(x))} ({remedy})" for remedy, x in by_remedy.items())

    def __str__(self) -> str:
        basis, shown, closing = self.details()
        return "\n".join([self.verdict, basis, *(f"- {line}" for line in shown), *closing])

    def _repr_html_(self) -> str:
        basis, shown, closing = self.details()
        items = "".join(f"<li>{escape(line)}</li>" for line in shown)
        table = self.summary().to_html(index=False, float_format="{:.3g}".format, border=0)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.verdict)}</strong><br>{escape(basis)}</p>"
            f"{f'<ul>{items}</ul>' if items else ''}<p>{'<br>'.join(map(escape, closing))}</p>"
            f"<details><summary>All diagnoses</summary>{table}</details></div>"
        )
