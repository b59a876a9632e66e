"""How often the test of which model is closer rejects: ``python -m tests.studies.closeness``.

The models are conjugate, so every data set gets its own exact posterior at no cost. With the
argument ``real`` it counts the pairs that it separates among rival models of public data.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy import stats

import modelcheck as mc
from modelcheck.stats.relative_fit import CommonKernel, Estimate, Factor
from tests.studies.real_rivals import RIVALS, fitted_rivals

N_DRAWS = 200


def regression(y, design, rng, offset=0.0, ridge=0.0, sigma=None):
    """Return the replicates and log-likelihood of a normal regression, with σ free by default."""
    covariance = np.linalg.inv(design.T @ design + np.diag(np.broadcast_to(ridge, len(design.T))))
    slopes = covariance @ design.T @ (y - offset)
    squares = np.square(y - offset - design @ slopes).sum()
    sigma = sigma or np.sqrt(squares / rng.chisquare(len(y) - len(slopes), (N_DRAWS, 1)))
    noise = rng.normal(size=(N_DRAWS, len(slopes))) @ np.linalg.cholesky(covariance).T
    mean = offset + (slopes + sigma * noise) @ design.T
    return rng.normal(mean, sigma), -0.5 * ((y - mean) / sigma) ** 2 - np.log(sigma)


def columns(n, *covariates):
    return np.column_stack([np.ones(n), *covariates])


def shifted(rng, n, left=0.6):
    """The mean is held too low in one model and too high in the other."""
    y = rng.normal(size=n)
    return y, [regression(y, np.empty((n, 0)), rng, offset) for offset in (-left, 0.6)], []


def omitted(rng, n, first=1.0):
    """Each model leaves out one of two covariates."""
    a, b = rng.normal(size=(2, n))
    y = first * a + b + rng.normal(size=n)
    fits = [regression(y, columns(n, x), rng) for x in (a, b)]
    return y, fits, [Factor.of_numbers(a), Factor.of_numbers(b)]


def wrong_scale(rng, n):
    """Both models fit skewed data by a normal, each with its own irrelevant covariate."""
    a, b = rng.normal(size=(2, n))
    y = rng.exponential(size=n)
    fits = [regression(y, columns(n, x), rng) for x in (a, b)]
    return y, fits, [Factor.of_numbers(a), Factor.of_numbers(b)]


def counts(rng, n, first=0.6):
    """Each Poisson model leaves out one of two binary covariates."""
    groups = rng.integers(2, size=(2, n))
    y, fits = rng.poisson(np.exp(1 + first * groups[0] + 0.6 * groups[1])), []
    for group in groups:
        rate = rng.gamma(0.5 + np.bincount(group, y), 1 / np.bincount(group), (N_DRAWS, 2))
        fits.append((rng.poisson(rate[:, group]), stats.poisson.logpmf(y, rate[:, group])))
    return y, fits, [Factor.of_groups(group) for group in groups]


def both_right(rng, n):
    """One model has an effect for each group of five, which the data do not need."""
    y, group = rng.normal(size=n), np.arange(n) // 5
    effects, ridge = columns(n, np.eye(n // 5)[group]), [0.0, *[25.0] * (n // 5)]
    fits = [regression(y, columns(n), rng), regression(y, effects, rng, ridge=ridge, sigma=1.0)]
    return y, fits, [Factor.of_groups(group)]


def crossed(rng, n):
    """Each model has effects for one of two groupings, in groups of ten."""
    groups = [rng.permutation(n) // 10 for _ in range(2)]
    y = sum(rng.permutation(np.resize([-1, 1], n // 10))[g] for g in groups) + rng.normal(size=n)
    ridge = [0.0, *[1.0] * (n // 10)]
    fits = [regression(y, columns(n, np.eye(n // 10)[g]), rng, ridge=ridge) for g in groups]
    return y, fits, [Factor.of_groups(group) for group in groups]


EQUAL = {
    "means off by ∓0.6": shifted,
    "each omits a covariate": omitted,
    "both miss the skew": wrong_scale,
    "counts, each omits a factor": counts,
    "each omits a grouping": crossed,
    "both right, one hierarchical": both_right,
}
UNEQUAL = {
    "means off by 0.2 and 0.6": lambda rng, n: shifted(rng, n, left=0.2),
    "omitted slopes 1 and 2": lambda rng, n: omitted(rng, n, first=2.0),
    "counts, omitted effects 0.6 and 1": lambda rng, n: counts(rng, n, first=1.0),
}


def gaps(scenario, n, n_datasets, seed=0):
    """Return the second model's squared MMD less the first's, for each data set."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(n_datasets):
        y, fits, factors = scenario(rng, n)
        kernel = CommonKernel.choose(y, [fit[0] for fit in fits], factors, y.dtype.kind == "i")
        first, second = (
            Estimate.of(kernel.mmd_terms(y, replicates), np.arange(n), log_likelihood)
            for replicates, log_likelihood in fits
        )
        found.append(second - first)
    return found


def on_real_data():
    """Of the pairs that LOO separates by four standard errors, count those that MMD does too."""
    counts = Counter()
    for name in RIVALS:
        rivals = fitted_rivals(name, np.random.default_rng(0))
        with warnings.catch_warnings(action="ignore"):
            result = mc.compare(rivals, n_replicates=100, random_seed=0)
            for pair in result.closeness.itertuples():
                two = {key: rivals[key] for key in (pair.closer, pair.farther)}
                loo = mc.compare(two, n_replicates=19, alpha=0.5, random_seed=0).table
                if abs(loo["elpd_diff"].iloc[1]) > 4 * loo["dse"].iloc[1]:
                    best, other = loo.index
                    agrees = "agrees" if pair.closer == best else "disagrees"
                    kind = "with effects" if "|" in best + other else "plain"
                    counts[kind, agrees if pair.adjusted_pvalue <= 0.05 else "unsure"] += 1
                    counts[kind, "KSD reversed"] += (
                        result.table["ksd"][[best, other]].idxmax() == best
                    )
        print(name, dict(counts), flush=True)


def simulated(total):
    for title, scenario in (EQUAL | UNEQUAL).items():
        for n in (50, 200):
            size = total if title in EQUAL else total // 4
            found = gaps(scenario, n, size)
            hits = sum(gap.pvalue <= 0.05 for gap in found)
            low, high = stats.binomtest(hits, size).proportion_ci()
            ratio = np.mean([g.standard_error for g in found]) / np.std([g.value for g in found])
            print(
                f"{title:34} n={n:<4} {hits:4}/{size} = {hits / size:.3f} ({low:.3f} to {high:.3f})"
                f"  reported/actual error {ratio:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["real"]:
        on_real_data()
    else:
        simulated(int(sys.argv[1]) if sys.argv[1:] else 1000)
