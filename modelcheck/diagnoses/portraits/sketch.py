"""A picture as every set would draw it, and the band that follows from that."""

from dataclasses import dataclass

import numpy as np

from modelcheck.diagnoses.base import BAND_PROB
from modelcheck.results.portrait import Curves, Subplot
from modelcheck.runtime.arguments import Array
from modelcheck.stats.envelopes import Forecast, envelope

SHARES = (0.0, 1.0)
ANY_VALUE = (-np.inf, np.inf)


@dataclass(frozen=True)
class Sketch:
    """The points of one picture in each set, (sets, k). The first sets are the data's.

    Attributes
    ----------
    floor
        The least scale of the band, so that a lone observation where few are expected, or the
        rounding that a refit leaves, does not decide its width.
    offset
        The same summary of each set's own fitted values. Taking it off allows for the group effects
        that each set has to itself.
    limits
        What the values cannot pass.
    most
        Only so many curves are kept, or points if there is one curve: those farthest out. The band
        holds for all of them.
    """

    about: Subplot
    x: Array
    values: Array
    floor: Array | float
    series: Array | None = None
    offset: Array | None = None
    limits: tuple[float, float] = ANY_VALUE
    most: int | None = None

    def banded(self, forecast: Forecast, n_observed: int) -> Curves:
        """Return the data's points beside the model's."""
        values, shift = self.values, np.zeros(1)
        data = values[:n_observed].mean(axis=0)
        if self.offset is not None:
            values, shift = values - self.offset, self.offset[:n_observed].mean(axis=0)
        centre, errors = forecast(values[n_observed:])
        floor = self.floor + 1e-10 * np.abs(data)
        band = (
            np.clip(x, *self.limits) for x in envelope(centre + shift, errors, floor, BAND_PROB)
        )
        series = np.zeros(len(data)) if self.series is None else self.series
        curves = Curves(self.about, series, self.x, np.clip(data, *self.limits), *band)
        return curves if self.most is None else _farthest(curves, self.most)


def _farthest(curves: Curves, most: int) -> Curves:
    about, field = curves.about, "series" if curves.about.series else "labels"
    names, numbers = (
        getattr(about, field),
        (curves.series if about.series else curves.x).astype(int),
    )
    if len(names) <= most:
        return curves
    kept = curves.farthest(numbers, most)
    about = about._replace(
        **{field: tuple(names[i] for i in kept)},  # type: ignore[arg-type]
        note=f"the {most} farthest out of {len(names):,}",
        spans=tuple(about.spans[i] for i in kept if about.spans),
    )
    renumbered = np.searchsorted(kept, numbers)
    curves = curves._replace(about=about, **{"series" if about.series else "x": renumbered})
    return curves.only(np.isin(numbers, kept))
