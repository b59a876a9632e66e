"""Lloyd and Ghahramani's (2015) test of a regression on held-out (x, y) pairs, and their table."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import modelcheck as mc

FOLDS = 5
# In lengthscales. Sums over a grid this fine equal the integrals to three digits.
GRID_STEP, GRID_MARGIN = 0.7, 3.0


def linear_predictions(
    x: np.ndarray, y: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares line at ``new``, and the residual variance for each point."""
    line = np.polynomial.Polynomial.fit(x, y, 1)
    return line(new), np.full(len(new), np.var(y - line(x)))


def lengthscale(samples: list[np.ndarray], rng: np.random.Generator) -> float:
    """Maximise the cross-validated likelihood of density estimates, one for each sample."""
    candidates = np.median([pdist(sample) for sample in samples]) * np.arange(1, 51) / 50 / 2**0.5
    scores = np.zeros(len(candidates))
    for sample in samples:
        folds = rng.permutation(len(sample)) % FOLDS
        squared = np.where(folds[:, None] == folds, np.inf, squareform(pdist(sample)) ** 2)
        nearest = squared.min(axis=1)
        excess = (squared - nearest[:, None]).astype(np.float32)
        for i, rate in enumerate((0.5 / candidates**2).tolist()):
            sums = np.exp(-np.minimum(rate * excess, 40)).sum(axis=1)
            scores[i] += np.mean(np.log(sums * rate) - rate * nearest)
    return float(candidates[scores.argmax()])


def mmd_to_predictions(
    x: np.ndarray, mean: np.ndarray, variance: np.ndarray, span: tuple[float, float]
) -> Callable[[np.ndarray], float]:
    """Return the squared MMD between pairs (x, y) and the predictions, as a function of y.

    Both axes are in lengthscales, and ``span`` holds every y. The Gaussian kernel's MMD is the
    distance between the two distributions after each is smoothed by half the kernel's variance,
    which a grid gives in linear time. The model's side is exact, so no replicate adds noise to it.
    """

    def bumps(
        centres: np.ndarray, ends: tuple[float, float], variance: np.ndarray | float = 0.5
    ) -> np.ndarray:
        grid = np.arange(ends[0] - GRID_MARGIN, ends[1] + GRID_MARGIN, GRID_STEP)
        exponent = ((grid - centres[:, None]) ** 2 / (2 * variance)).astype(np.float32)
        return np.exp(-np.minimum(exponent, 30))

    along_x, smoothed = bumps(x, (x.min(), x.max())).T, 0.5 + variance[:, None]
    expected = (bumps(mean, span, smoothed) * np.sqrt(0.5 / smoothed)).astype(np.float32)
    factor = 2 / np.pi * (GRID_STEP / len(x)) ** 2

    def mmd(y: np.ndarray) -> float:
        return factor * float(np.square(along_x @ (bumps(y, span) - expected)).sum())

    return mmd


def predictive_model(y: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> pm.Model:
    """Return predictions as a model with no parameters, from variances or a covariance matrix."""
    with pm.Model() as model:
        if spread.ndim == 1:
            pm.Normal("y", mean, np.sqrt(spread), observed=y)
        else:
            pm.MvNormal("y", mean, chol=np.linalg.cholesky(spread), observed=y)
    return model


def pairs_pvalue(
    x: np.ndarray,
    y: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    *,
    n_replicates: int,
    random_seed: int,
) -> float:
    """Rank the MMD of the held-out pairs, scaled by their deviations, among replicates' MMDs."""
    rng = np.random.default_rng(random_seed)
    variance = spread if spread.ndim == 1 else spread.diagonal()
    sd, scales = np.sqrt(variance), np.array([x.std(), y.std()])
    length = lengthscale([np.c_[x, values] / scales for values in (y, rng.normal(mean, sd))], rng)
    x_unit, y_unit = length * scales
    reach = np.r_[y, mean - 5 * sd, mean + 5 * sd] / y_unit
    mmd = mmd_to_predictions(
        x / x_unit, mean / y_unit, variance / y_unit**2, (reach.min(), reach.max())
    )
    return mc.pvalue(
        None,
        lambda values: mmd(values / y_unit),
        model=predictive_model(y, mean, spread),
        kind="prior",
        alternative="greater",
        n_replicates=n_replicates,
        random_seed=rng,
        progressbar=False,
    ).pvalue


def discoveries(pvalues: pd.DataFrame, rate: float = 0.05) -> pd.DataFrame:
    """Apply Benjamini and Hochberg's rule down each column: over the series, for one model."""
    return pvalues.apply(stats.false_discovery_control) <= rate


def paper_table(folder: Path, *, n_replicates: int = 999, random_seed: int = 1) -> pd.DataFrame:
    """Return the p-values of the paper's four models (columns) on each of its series (rows).

    ``timeseries/NAME.csv`` has ``x``, ``y`` and ``test`` (1 if held out), and
    ``timeseries_predictions/NAME.csv`` has the held-out ``x`` and ``y``, with ``se_mean``,
    ``se_var`` and the same for ``sp`` and ``abcd``. As in the paper, replicates are drawn
    independently at each point.
    """
    table = {}
    for path in sorted((folder / "timeseries").glob("*.csv")):
        train = pd.read_csv(path).query("test == 0")
        stored = pd.read_csv(folder / "timeseries_predictions" / path.name)
        x, y = stored.x.to_numpy(), stored.y.to_numpy()
        predictions = {"lin": linear_predictions(train.x.to_numpy(), train.y.to_numpy(), x)}
        for name in ("se", "sp", "abcd"):
            predictions[name] = stored[f"{name}_mean"].to_numpy(), stored[f"{name}_var"].to_numpy()
        table[path.stem] = {
            name: pairs_pvalue(x, y, *moments, n_replicates=n_replicates, random_seed=random_seed)
            for name, moments in predictions.items()
        }
    if not table:
        raise ValueError(f"{folder} has no timeseries/*.csv. Name the folder that holds them.")
    return pd.DataFrame(table).T
