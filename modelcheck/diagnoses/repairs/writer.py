"""What a diagnosis may ask to have written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.design import Design
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array
from modelcheck.stats.amendments.structure import fixed_shift
from modelcheck.stats.amendments.working import Working

type Change = Literal[
    "wider", "tails", "right skew", "left skew", "modes", "zeros", "fewer zeros", "growing spread"
]
type Curve = Literal["line", "log", "square", "cube", "spline"]

# A more flexible curve must gain this much for each further column, which is about p < 0.01.
_WORTH_A_COLUMN = 3.5
# Behind a link function, a strong square leaves some of a cube in the scores. So the more flexible
# curves count for this share of their gain, and the next check shows if one is needed after all.
_TRUSTED: dict[Curve, float] = {"cube": 0.85, "spline": 0.8}


@dataclass(frozen=True)
class Writer:
    """Writes no repair, as for stored replicates, whose model is unknown. Others override it."""

    subject: Subject
    design: Design
    scores: Callable[[], Working]

    def trend(self, covariate: Covariate) -> str:
        """Add the curve, the levels or the group effects that a covariate lacks."""
        if covariate.numbers is not None and not (
            covariate.labels and covariate.role == "unused" and self._is_coded(covariate)
        ):
            return self.curve(covariate, self._best_curve(covariate))
        if any(g.covariate is covariate and g.effects for g in self.design.groupings):
            return ""
        is_units = len(covariate.labels) > MOST_FACTOR_LEVELS
        return self.effects(covariate) if is_units else self.levels(covariate)

    def intercept(self) -> str:
        return ""

    def curve(self, covariate: Covariate, curve: Curve) -> str:
        return ""

    def levels(self, covariate: Covariate) -> str:
        """Give each level a coefficient."""
        return ""

    def effects(self, group: Covariate) -> str:
        """Give each group a partly pooled intercept."""
        return ""

    def product(self, a: Covariate, b: Covariate) -> str:
        return ""

    def slopes(self, covariate: Covariate, group: Covariate) -> str:
        return ""

    def varying_parameter(self, name: str, group: Covariate) -> str:
        return ""

    def group_means(self, covariate: Covariate, group: Covariate) -> str:
        return ""

    def heavy_effects(self, name: str, group: Covariate) -> str:
        """Give the effects ``name`` a prior with heavier tails."""
        return ""

    def series(self) -> str:
        """Let neighbours on the design's timeline depend on each other."""
        return ""

    def field(self) -> str:
        """Let neighbours among the design's places depend on each other."""
        return ""

    def scale(self, covariate: Covariate) -> str:
        return ""

    def hazard_shape(self, covariate: Covariate) -> str:
        return ""

    def thresholds(self, covariate: Covariate) -> str:
        return ""

    def likelihood(self, change: Change) -> str:
        return ""

    def has_curve(self, covariate: Covariate, curve: Curve) -> bool:
        """Say whether the model is known to have this term already."""
        return curve == "line" and covariate.role == "predictor"

    def _is_coded(self, covariate: Covariate) -> bool:
        """Say whether whole numbers act as names: a cubic gains under half of what levels do."""
        codes, x = covariate.bins.codes, _standard(np.asarray(covariate.numbers))
        means = np.bincount(codes, self.scores().z[0]) / covariate.bins.counts
        cubic = np.polynomial.Polynomial.fit(x, means[codes], min(3, len(means) - 2))(x)
        return bool(cubic.var() < means[codes].var() / 2)

    def _best_curve(self, covariate: Covariate) -> Curve:
        """Choose the simplest curve that gains nearly as much as any."""
        numbers = np.asarray(covariate.numbers)
        x, ranks = _standard(numbers), numbers.argsort().argsort() / len(numbers)
        options: dict[Curve, list[Array]] = {
            "line": [x],
            "square": [x, x**2],
            "cube": [x, x**2, x**3],
        }
        if numbers.min() > 0 and not covariate.dated:
            options["log"] = [_standard(np.log(numbers))]
        options["spline"] = [x, *(np.cos(np.pi * k * ranks) for k in range(1, 7))]
        had = [curve for curve in options if self.has_curve(covariate, curve)]
        # What the model has already is fitted beside each option, and costs nothing.
        working = self.scores().beside(
            np.reshape([x for curve in had for x in options[curve]], (-1, len(x)))
        )

        def worth(curve: Curve) -> float:
            gain = fixed_shift(np.array(options[curve]), working)
            return gain.value * _TRUSTED.get(curve, 1.0) - _WORTH_A_COLUMN * gain.size

        return max((curve for curve in options if curve not in had), key=worth, default="spline")


def _standard(x: Array) -> Array:
    return (x - x.mean()) / x.std()
