"""Draw the bootstrap distribution of a statistic, a block at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelcheck.runtime.arguments import Array
from modelcheck.stats.resampling.bootstrap_schemes import Scheme, resampled_sums
from modelcheck.stats.resampling.statistics import SampleStatistic, chunks
from modelcheck.stats.resampling.units import gather, row_batches

# Resamples of a resample, which give its standard error where no formula does.
INNER_RESAMPLES = 100


@dataclass(frozen=True)
class Resampler:
    """Samples with a scheme for each, or with one scheme that keeps them paired.

    Every method returns values of shape ``(components, resamples)``.
    """

    samples: list[Array]
    schemes: list[Scheme]
    statistic: SampleStatistic
    error: SampleStatistic | None = None

    @property
    def width(self) -> int:
        """Number of values in all samples."""
        return sum(x.size for x in self.samples)

    @property
    def linear(self) -> bool:
        """Whether the statistic is a sum of signed means."""
        return self.statistic.key in ("mean", "mean_difference")

    def at_rows(self, rows: list[Array | None], statistic: SampleStatistic) -> Array:
        """Evaluate on ``(b, n)`` rows for each scheme; None leaves its sample as it is."""
        size = next(len(part) for part in rows if part is not None)
        rows = rows * (len(self.samples) // len(rows))
        return statistic(
            [
                np.repeat(x[..., None, :], size, axis=-2) if part is None else gather(x, part)
                for x, part in zip(self.samples, rows, strict=True)
            ]
        )

    def at_units(self, chosen: list[Array], statistic: SampleStatistic) -> Array:
        """Evaluate on a choice of units for each scheme."""
        if self.linear and statistic is self.statistic:
            terms, centre = self.terms
            means = (s.means(*pair) for s, *pair in zip(self.schemes, terms, chosen, strict=True))
            return sum(means, centre)
        return np.hstack([self.at_rows([*r], statistic) for r in row_batches(self.schemes, chosen)])

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return the statistic of ``size`` resamples."""
        long_and_plain = all(s.plain and s.size >= 512 for s in self.schemes)
        if self.linear and long_and_plain and not self.statistic.shape:
            terms, centre = self.terms
            pairs = zip(self.schemes, terms, strict=True)
            return sum((resampled_sums(rng, x[0], size, s.size) / s.size for s, x in pairs), centre)
        choices = ([s.draw(rng, b) for s in self.schemes] for b in chunks(size, self.width))
        return np.hstack([self.at_units(chosen, self.statistic) for chosen in choices])

    def draw_studentized(self, size: int, rng: np.random.Generator) -> Array:
        """Return the statistic of ``size`` resamples, stacked above its standard errors."""
        parts = []
        for b in chunks(size, self.width * (1 if self.error else INNER_RESAMPLES)):
            chosen = [scheme.draw(rng, b) for scheme in self.schemes]
            parts.append(
                np.vstack([self.at_units(chosen, self.statistic), self.errors(chosen, rng)])
            )
        return np.hstack(parts)

    def draw_weighted(self, size: int, rng: np.random.Generator) -> Array:
        """Return the statistic under ``size`` draws of Dirichlet weights."""
        parts = []
        for b in chunks(size, self.width):
            samples = [np.repeat(x[..., None, :], b, axis=-2) for x in self.samples]
            parts.append(self.statistic(samples, [s.weights(rng, b) for s in self.schemes]))
        return np.hstack(parts)

    def errors(
        self, chosen: list[Array], rng: np.random.Generator, inner: int = INNER_RESAMPLES
    ) -> Array:
        """Return the standard error of each resample, by formula or by resampling it in turn."""
        if self.error:
            return self.at_units(chosen, self.error)
        size, parts = len(chosen[0]), []
        for b in chunks(inner, self.width * size):
            again = [
                np.take_along_axis(units.repeat(b, axis=0), scheme.draw_slots(rng, size * b), 1)
                for scheme, units in zip(self.schemes, chosen, strict=True)
            ]
            parts.append(self.at_units(again, self.statistic).reshape(-1, size, b))
        return np.concatenate(parts, axis=-1).std(axis=-1, ddof=1)

    @cached_property
    def terms(self) -> tuple[list[Array], Array]:
        """Write the statistic as a constant plus the mean of a shifted term for each scheme."""
        terms = [sign * x for sign, x in zip((1, -1), self.samples, strict=False)]
        terms = [sum(terms[1:], terms[0])] if len(self.schemes) == 1 else terms
        terms = [x.reshape(-1, x.shape[-1]) for x in terms]
        # Shifting by the nearest end of the range keeps digits, and keeps whole numbers whole.
        centres = [np.clip(0.0, x.min(axis=1), x.max(axis=1))[:, None] for x in terms]
        return [x - c for x, c in zip(terms, centres, strict=True)], sum(centres[1:], centres[0])
