"""What the pictures of several diagnoses share."""

import numpy as np
from scipy.special import ndtri

from modelcheck.diagnoses.base import BAND_PROB
from modelcheck.model.design.covariate import Covariate
from modelcheck.results.finding import Profile
from modelcheck.results.text import describe_span
from modelcheck.runtime.arguments import Array


def independent_band(information: Array) -> Array:
    """Return the band for independent normal estimates, each with this inverse variance.

    It serves pictures that are chosen after the search, for which no replicate was kept. A refit
    only narrows the true band.
    """
    return -ndtri((1 - BAND_PROB ** (1 / len(information))) / 2) / np.sqrt(information)


def cell_means(residuals: Array, quantity: str, a: Covariate, b: Covariate) -> Profile:
    """Return the mean residual along one covariate, as a curve for each part of the other."""
    a, b = (b, a) if a.numbers is None and b.numbers is not None else (a, b)
    parts = int(np.clip(len(residuals) // 60, 2, 5))
    (along, titles), (across, names) = _coarse(a, parts), _coarse(b, min(parts, 3))
    cells, places, counts = np.unique(
        across * len(titles) + along, return_inverse=True, return_counts=True
    )
    return Profile(
        axis=a.name,
        quantity=quantity,
        values=np.bincount(places, residuals) / counts,
        band=independent_band(counts),
        positions=None if a.numbers is None else np.bincount(places, a.numbers) / counts,
        labels=tuple(titles[i] for i in cells % len(titles)),
        across=tuple(names[i] for i in cells // len(titles)),
    )


def coarse_means(residuals: Array, quantity: str, covariate: Covariate) -> Profile:
    """Return the mean residual in a few parts of one covariate."""
    codes, titles = _coarse(covariate, int(np.clip(len(residuals) // 40, 3, 8)))
    counts, x = np.bincount(codes), covariate.numbers
    return Profile(
        axis=covariate.name,
        quantity=quantity,
        values=np.bincount(codes, residuals) / counts,
        band=independent_band(counts),
        positions=None if x is None else np.bincount(codes, x) / counts,
        labels=tuple(titles),
    )


def _coarse(covariate: Covariate, parts: int) -> tuple[Array, list[str]]:
    if covariate.codes is not None:
        return covariate.codes, [f"{covariate.name} {label}" for label in covariate.labels]
    x = np.asarray(covariate.numbers)
    codes = np.unique(
        np.searchsorted(np.quantile(x, np.arange(1, parts) / parts), x), return_inverse=True
    )[1]
    spans = [(x[codes == i].min(), x[codes == i].max()) for i in range(codes.max() + 1)]
    return codes, [f"{covariate.name} {describe_span(*span)}" for span in spans]
