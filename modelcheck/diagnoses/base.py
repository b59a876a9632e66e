"""The interface of a diagnosis.

A *diagnosis* is one named question, such as "skew" or "mean". For a given variable it yields a
*probe* for each row that it adds to the summary, such as one for each covariate. A probe names the
*features* to take from every data set, makes statistics of them, and describes what they show.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from modelcheck.diagnoses.repairs.writer import Writer
from modelcheck.diagnoses.words import Words
from modelcheck.model.design.design import Design
from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.outcome import Support
from modelcheck.references.base import Reference, Sets
from modelcheck.references.engine import Run
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.working import Amendment, Gain, Working

if TYPE_CHECKING:
    from modelcheck.model.design.outcomes import Chances, Partner

BAND_PROB = 0.95
# This many replicates place a band's edge to within about 3% of its width.
_N_FOR_BAND = 500


@dataclass(frozen=True, eq=False)
class Feature:
    """Some numbers for each data set, (sets, k). Features of one name are measured once.

    ``feature[span]`` is some of its columns.
    """

    name: str
    measure: Callable[[Sets], Array]
    columns: slice = field(default_factory=lambda: slice(None))

    def __getitem__(self, columns: slice) -> "Feature":
        return Feature(self.name, self.measure, columns)


class Measured:
    """The features of a run, in the forms that probes ask for."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._shared: dict[Hashable, Any] = {}

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something that is needed several times, only the first time."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def raw(self, feature: Feature) -> Array:
        """Return a feature as it was measured, (anchors, sets, k), data first."""
        return np.array([s.features[feature.name][:, feature.columns] for s in self.run.samples])

    def adjusted(self, feature: Feature) -> Array:
        """Return it centred, and as if every refit had been finished."""
        return self.once(feature.name, lambda: self.run.adjusted(feature.name))[
            ..., feature.columns
        ]

    def unfitted(self, feature: Feature) -> Array:
        """Return it for a few replicates that were not refitted, (sets, k)."""
        return self.run.unfitted[feature.name][:, feature.columns]

    def observed(self, feature: Feature) -> Array:
        """Return the data's value minus the model's, (k,)."""
        return self.adjusted(feature)[:, 0].mean(axis=0)

    def null(self, feature: Feature) -> Array:
        """Return the same for enough replicates to draw a band, (sets, k)."""
        replicates = self.adjusted(feature)[:, 1:]
        stride = -(-replicates.shape[0] * replicates.shape[1] // _N_FOR_BAND)
        return replicates[:, ::stride].reshape(-1, replicates.shape[2])


@dataclass(frozen=True)
class Context:
    """What a diagnosis may know before any replicate is measured.

    ``pilot`` holds a few replicates. Nothing that shapes a statistic may come from the observed
    response, or the data would no longer be exchangeable with the replicates.
    """

    subject: Subject
    design: Design
    reference: Reference
    pilot: Sets
    others: Sequence[Subject] = ()
    _shared: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def n(self) -> int:
        return self.subject.outcome.size

    @cached_property
    def support(self) -> Support:
        # Where there are no replicates, the pilot sets hold the data's own values.
        return self.subject.outcome.support or Support.of_replicates(self.pilot.y)

    @property
    def has_spread(self) -> bool:
        """Whether the values are amounts, with a spread and a shape besides their mean."""
        return self.support not in (Support.BINARY, Support.ORDERED, Support.NOMINAL)

    @cached_property
    def chances(self) -> "Chances | None":
        """The chances of the categories, if the variable has any."""
        return self._from_model("chances_of", None)

    @cached_property
    def is_lifetime(self) -> bool:
        return self._from_model("is_lifetime", False)

    @cached_property
    def has_joint_rows(self) -> bool:
        return self._from_model("has_joint_rows", False)

    @cached_property
    def partners(self) -> "list[Partner]":
        """The other variables on the same rows."""
        return self._from_model("partners_of", [], self.others)

    @cached_property
    def sensitivities(self) -> dict[str, Array]:
        """How each row's fitted value moves with each top-level parameter, at the first anchor."""
        if self.reference.multiplied:
            return {}
        return self._from_model("sensitivities", {}, self.pilot.params, self.pilot.values)

    def _from_model[T](self, function: str, default: T, *arguments: object) -> T:
        if isinstance(self.subject, StoredSubject):
            return default
        # Imported here, so that stored replicates are checked without loading PyMC.
        from modelcheck.model.design import outcomes

        return getattr(outcomes, function)(self.subject, *arguments)

    def once[T](self, key: str, compute: Callable[["Context"], T]) -> T:
        """Compute something that several diagnoses need, only the first time."""
        if key not in self._shared:
            self._shared[key] = compute(self)
        return self._shared[key]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """How a finding would explain the data, if it were their cause.

    Attributes
    ----------
    amendment, of_distribution
        The change that it proposes: to the structure, or to the scores' distribution. The second is
        also told whether the scale is free.
    gain
        The log-likelihood that it would gain, if the scores cannot show that.
    follows
        Diagnoses of which it is a symptom whenever one is taken as a cause before it.
    preference
        Multiplies its gain, to favour the simpler of two explanations that are nearly as good.
    repair
        Asks a writer for the change to the model.
    """

    amendment: Amendment | None = None
    of_distribution: Callable[[bool, Working], Gain] | None = None
    gain: float | None = None
    follows: frozenset[str] = frozenset()
    preference: float = 1.0
    repair: Callable[[Writer], str] | None = None


class Description(NamedTuple):
    """What a probe saw: along what, how much, its picture, and the words for it.

    ``small`` replaces the words' own judgement of the effect. ``guess`` names any structure behind
    the finding that was only guessed to be a time, a place or a grouping. ``detectable`` is the
    size of the fault that would be found four times in five.
    """

    by: str
    effect: float
    profile: Profile
    words: Words
    small: bool | None = None
    guess: str = ""
    explanation: Explanation = Explanation()
    detectable: float = np.nan


class Skipped(NamedTuple):
    """Why a diagnosis, or its row for ``by``, does not apply, and any argument that would help."""

    why: str
    remedy: str = ""
    by: str = ""


class Probe(ABC):
    """One row of a check.

    Attributes
    ----------
    by
        The covariate or dimension concerned, or an empty string.
    weight
        Its part of the diagnosis's share of the level, beside the other probes.
    is_hint
        Its covariate may be a later outcome, so it stays out of the verdict.
    has_own_doubt
        It says by `doubt` whether its statistic differs too much between anchors.
    """

    by: str = ""
    weight: float = 1.0
    is_hint: bool = False
    has_own_doubt = False

    @property
    @abstractmethod
    def features(self) -> list[Feature]:
        """What must be measured on every set."""

    @abstractmethod
    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        """Return statistics (anchors, sets, k) that are large under misfit, and their weights."""

    @abstractmethod
    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        """Describe the misfit that statistic number ``strongest`` points to.

        ``levels`` has the p-value at which each statistic would be flagged.
        """

    def is_absorbed(self, measured: Measured) -> bool:
        """Say whether the refit reproduces the features whatever the data."""
        return False

    def doubt(self, measured: Measured) -> str | None:
        """Return a note if this probe alone makes the p-value conservative."""
        return None


class BaseDiagnosis(ABC):
    """A named question. ``weight`` is its part of its family's share of the level."""

    name: str
    weight: float = 1.0

    @abstractmethod
    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        """Yield the rows that apply to a variable, and the reason for any that do not."""


# One new likelihood may mend all of these, so only one of them is named at a time.
OF_THE_LIKELIHOOD = frozenset({"dispersion", "skew", "tails", "shape", "outliers", "zeros"})
NO_SPREAD = Skipped("categories have no spread or shape besides their chances")
NEEDS_REPLICATES = Skipped("the likelihood cannot be sampled", "random= in the CustomDist")
