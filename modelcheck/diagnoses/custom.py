"""A diagnosis that the user writes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from modelcheck.diagnoses.base import (
    BAND_PROB,
    NEEDS_REPLICATES,
    BaseDiagnosis,
    Context,
    Description,
    Feature,
    Measured,
    Probe,
    Skipped,
)
from modelcheck.diagnoses.words import Words, literal
from modelcheck.references.adjustment import adjusted_for_fit, is_fitted_by_construction
from modelcheck.references.base import Sets
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.sensitivity import bounds

# Beyond this share of its variance, a statistic's p-value depends plainly on the anchor.
_UNSTABLE = 0.25


class DataSets:
    """A batch of data sets, as a user's statistic sees it. The arrays are its own to change.

    Attributes
    ----------
    y, residuals, fitted
        The observations, their normal scores and their fitted values, with shape (sets, n).
        Under survey weights, the scores are multiplied by them.
    params
        Each free variable at each set's refit, with the sets along the first axis.
    """

    def __init__(self, sets: Sets) -> None:
        self._sets = sets

    @cached_property
    def y(self) -> Array:
        return self._for_each(self._sets.y)

    @cached_property
    def residuals(self) -> Array:
        return self._for_each(self._sets.scores.mean)

    @cached_property
    def fitted(self) -> Array:
        return self._for_each(self._sets.fitted)

    @cached_property
    def params(self) -> Mapping[str, Array]:
        return _Parameters({name: self._for_each(x) for name, x in self._sets.params.items()})

    def __len__(self) -> int:
        return len(self._sets.values)

    def _for_each(self, x: Array) -> Array:
        return np.broadcast_to(x, (len(self), *x.shape[1:])).copy()


class _Parameters(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise KeyError(
            f"sets.params has no {name!r}. It holds the free variables {list(self)}, and none "
            "unless check is given model=."
        )


@dataclass(frozen=True, eq=False)
class Diagnosis(BaseDiagnosis):
    """A question of your own, for the ``diagnoses`` of `check`.

    The data and every replicate are refitted and measured alike, so the statistic needs no known
    distribution. It joins the family-wise p-value, and prints, plots and saves like any other.

    Parameters
    ----------
    name
        What the finding is called.
    statistic
        Takes a batch of data sets, and returns one number for each, large where the model misfits.
        ``sets.y``, ``sets.residuals`` (normal scores) and ``sets.fitted`` have shape (sets, n), and
        ``sets.params`` holds each set's refitted parameters. It must read the response from
        ``sets`` alone, and treat each set on its own.
    advice
        What to try if it is flagged.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> low = mc.Diagnosis("low tail", lambda sets: -sets.residuals.min(axis=1))
    >>> with pm.Model():
    ...     _ = pm.Normal("y", 27, 5, observed=mc.load_newcomb())
    ...     result = mc.check(None, diagnoses=[low], random_seed=0)
    >>> [finding.diagnosis for finding in result.flagged]
    ['low tail']
    """

    name: str
    statistic: Callable[[DataSets], ArrayLike]
    _: KW_ONLY
    advice: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise TypeError(f"name must be some text, such as 'runs of zeros', not {self.name!r}.")
        if not callable(self.statistic):
            raise TypeError(
                f"statistic must be a function of a batch of data sets, not {self.statistic!r}."
            )
        if not isinstance(self.advice, str):
            raise TypeError(f"advice must be text, not {self.advice!r}.")

    def probes(self, context: Context) -> Iterator[Probe | Skipped]:
        if context.reference.multiplied:
            yield NEEDS_REPLICATES
        else:
            # A faulty statistic then fails at once, and in the caller's own process.
            self._measure(context.pilot)
            yield _OwnProbe(self, Feature(f"own {self.name}", self._measure))

    def _measure(self, sets: Sets) -> Array:
        found, size = np.asarray(self.statistic(DataSets(sets))), len(sets.values)
        if found.shape not in ((size,), (size, 1)) or found.dtype.kind not in "biuf":
            raise ValueError(
                f"The statistic of {self.name!r} returned {found.dtype} of shape {found.shape} for "
                f"{size} data sets. Return one number for each, by reducing along axis=1."
            )
        if np.isnan(found).any():
            raise ValueError(
                f"The statistic of {self.name!r} is NaN for some data sets. Give it a value for "
                "every data set that the model can produce."
            )
        return found.astype(float).reshape(size, 1)


@dataclass(frozen=True)
class _OwnProbe(Probe):
    diagnosis: Diagnosis
    feature: Feature
    has_own_doubt = True

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        ranked = adjusted_for_fit(measured.run, self.feature.name).ranked
        # Infinite values keep their rank, and leave the fit to the tail finite.
        return np.clip(ranked, -1e150, 1e150)[..., None], np.ones(1)

    def is_absorbed(self, measured: Measured) -> bool:
        return is_fitted_by_construction(measured.run, self.feature.name)

    def doubt(self, measured: Measured) -> str | None:
        if adjusted_for_fit(measured.run, self.feature.name).disagreement <= _UNSTABLE:
            return None
        return f"The statistic of {self.diagnosis.name} changes with the posterior draw."

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        name = self.diagnosis.name
        null = np.clip(adjusted_for_fit(measured.run, self.feature.name).null, -1e150, 1e150)
        observed, centre = measured.raw(self.feature)[:, 0, 0].mean(), np.median(null)
        excess = np.clip(observed, -1e150, 1e150) - centre
        profile = Profile(
            axis="statistic",
            quantity="data minus model",
            values=np.array([excess]),
            band=np.array([np.quantile(null, BAND_PROB) - centre]),
            labels=(name,),
        )
        words = Words(
            headline=f"The model misses {literal(name)}",
            size=lambda x: f"{centre + x:.3g}, where the model expects {centre:.3g}",
            advice=literal(self.diagnosis.advice or f"Extend the model to account for {name}."),
        )
        low, critical = bounds(null, levels[0])
        return Description("", float(excess), profile, words, detectable=critical - low)
