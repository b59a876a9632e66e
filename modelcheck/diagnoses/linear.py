"""The usual probe: statistics and a picture that are linear or quadratic in summed features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from modelcheck.diagnoses.base import BAND_PROB, Description, Explanation, Feature, Measured, Probe
from modelcheck.diagnoses.detectable import Detectable, Lead
from modelcheck.diagnoses.repairs.writer import Change, Writer
from modelcheck.diagnoses.words import Words
from modelcheck.results.finding import Profile
from modelcheck.runtime.arguments import Array
from modelcheck.stats.ranking.bands import band_of_curves
from modelcheck.stats.ranking.projection import is_absorbed

type Picture = Callable[[Measured], Profile]
type Effect = Callable[[Measured], float]


def project(features: Array, matrix: Array) -> Array:
    """Multiply by a matrix, or by a diagonal one given as a vector."""
    return features @ matrix if matrix.ndim == 2 else features * matrix


@dataclass(frozen=True)
class View:
    """A picture that is linear in a feature: a curve over ``positions``, or over ``labels``."""

    feature: Feature
    matrix: Array
    axis: str
    quantity: str
    positions: Array | None = None
    labels: tuple[str, ...] = ()

    def __call__(self, measured: Measured) -> Profile:
        null = project(measured.null(self.feature), self.matrix)
        return Profile(
            axis=self.axis,
            quantity=self.quantity,
            values=project(measured.observed(self.feature), self.matrix),
            band=band_of_curves(null, BAND_PROB),
            positions=self.positions,
            labels=self.labels,
        )


@dataclass(frozen=True)
class Contrast:
    """One statistic of a feature f, large where the model misfits.

    With g = f times ``matrix``: ``"norm"`` is |g|², ``"max"`` the largest |g|, and ``"up"`` and
    ``"down"`` are the sum of g and its negative. ``weight`` is its part of the probe's share of the
    level, and ``picture`` replaces the probe's when this statistic is the strongest.
    """

    feature: Feature
    matrix: Array
    reduction: Literal["norm", "max", "up", "down"] = "norm"
    weight: float = 1.0
    picture: Picture | None = None

    def reduced(self, projected: Array) -> Array:
        if self.reduction == "norm":
            return np.vecdot(projected, projected)
        if self.reduction == "max":
            return np.abs(projected).max(axis=-1)
        return projected.sum(axis=-1) * (1 if self.reduction == "up" else -1)


def both_ways(feature: Feature, matrix: Array, up: float = 0.5) -> tuple[Contrast, Contrast]:
    """Test one number in each direction, with the part ``up`` of a unit weight for large values."""
    return Contrast(feature, matrix, "up", up), Contrast(feature, matrix, "down", 1 - up)


def mean_effect(feature: Feature, weights: Array) -> Effect:
    """Return the effect that is a weighted sum of the data's feature, less the model's."""
    return lambda measured: float(measured.observed(feature) @ weights)


def by_sign(
    measured: Measured, feature: Feature, weights: Array, more: Change, less: Change | None
) -> Callable[[Writer], str]:
    """Return the change of likelihood that suits the direction of a misfit."""
    change = more if measured.observed(feature) @ weights > 0 else less
    return lambda write: write.likelihood(change) if change else ""


@dataclass(frozen=True)
class LinearProbe(Probe):
    """Contrasts of features that are sums over observations.

    Attributes
    ----------
    detectable, lead
        The size of a fault, from the shift that it must bring to the contrast of that number.
    absorbed_below
        If the refit leaves less than this share of the first contrast's variance, the model fits it
        by construction. An unfinished refit leaves up to the default.
    studentised_by
        Each set's own variance of the terms summed. Dividing by it keeps heavy tails or
        overdispersion from passing for structure.
    """

    contrasts: tuple[Contrast, ...]
    picture: Picture
    effect: Effect
    words: Words
    by: str = ""
    weight: float = 1.0
    absorbed_below: float = 0.01
    studentised_by: Feature | None = None
    is_hint: bool = False
    guess: str = ""
    explanation: Callable[[Measured], Explanation] | Explanation = field(
        default_factory=Explanation
    )
    detectable: Detectable = lambda measured, lead: np.nan
    lead: int = 0

    @property
    def features(self) -> list[Feature]:
        pictures = [self.picture, *(contrast.picture for contrast in self.contrasts)]
        shown = [picture.feature for picture in pictures if isinstance(picture, View)]
        scale = [self.studentised_by] if self.studentised_by else []
        return [*(contrast.feature for contrast in self.contrasts), *shown, *scale]

    def statistics(self, measured: Measured) -> tuple[Array, Array]:
        found = [c.reduced(self._projected(measured, c)) for c in self.contrasts]
        return np.stack(found, axis=-1), np.array([c.weight for c in self.contrasts])

    def _projected(self, measured: Measured, contrast: Contrast) -> Array:
        values = project(measured.adjusted(contrast.feature), contrast.matrix)
        if feature := self.studentised_by:
            return values * measured.once(
                ("scale", feature.name), lambda: _scale(measured, feature)
            )
        return values

    def _lead(self, measured: Measured, levels: Array) -> Lead:
        contrast = self.contrasts[self.lead]
        null = self._projected(measured, contrast)[:, 1:]
        if contrast.reduction == "norm":
            return Lead.of_squares(null, levels[self.lead])
        # A probe's sums in one direction are nearly one test, so their levels add up.
        alike = [other.reduction == contrast.reduction for other in self.contrasts]
        return Lead.of_sum(contrast.reduced(null), levels[alike].sum())

    def is_absorbed(self, measured: Measured) -> bool:
        first = self.contrasts[0]
        sets = measured.unfitted(first.feature), measured.adjusted(first.feature)[0, 1:]
        before, after = (project(x, first.matrix) for x in sets)
        if first.reduction != "norm":
            before, after = first.reduced(before), first.reduced(after)
        return is_absorbed(before, after, self.absorbed_below)

    def describe(self, measured: Measured, strongest: int, levels: Array) -> Description:
        picture = self.contrasts[strongest].picture or self.picture
        profile = picture(measured)
        if self.studentised_by:
            # The statistics allow for data that are noisier than the replicates, so the band must.
            scale = _scale(measured, self.studentised_by)
            profile = replace(profile, band=profile.band * (scale.max(axis=1) / scale[:, 0]).mean())
        explanation = self.explanation(measured) if callable(self.explanation) else self.explanation
        return Description(
            self.by,
            self.effect(measured),
            profile,
            self.words,
            guess=self.guess,
            explanation=explanation,
            detectable=self.detectable(measured, self._lead(measured, levels)),
        )


def _scale(measured: Measured, variance: Feature) -> Array:
    own = measured.raw(variance)
    # Never below the usual variance, lest a nearly constant set stand out.
    return 1 / np.sqrt(np.maximum(own, np.median(own, axis=1, keepdims=True) + 1e-12))
