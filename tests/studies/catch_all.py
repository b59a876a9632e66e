"""The kernels with covariates: ``python -m tests.studies.catch_all [DATA SETS]``.

Every data set has five standard normal covariates and an exact fit of the linear model.
"""

import sys

import numpy as np

import modelcheck as mc
from tests.fits import repeated

N = 600
X = dict(zip("uvwst", np.random.default_rng(0).normal(size=(5, N)), strict=True))
U, V = X["u"], X["v"]


def _standard(errors):
    return (errors - errors.mean()) / errors.std()


def _peaked_or_flat(rng):
    return np.where(U > 0, _standard(rng.logistic(size=N)), _standard(rng.random(N)))


# The errors around a linear mean. A named diagnosis foresees each of the first.
FORESEEN = {
    "a curve": lambda rng: 0.12 * U**2 + rng.normal(size=N),
    "a wave": lambda rng: 0.33 * np.sin(3 * U) + rng.normal(size=N),
    "a step": lambda rng: 0.75 * (U > 0.7) + rng.normal(size=N),
    "an interaction": lambda rng: 0.17 * U * V + rng.normal(size=N),
    "a spread": lambda rng: np.exp(0.12 * U) * rng.normal(size=N),
}
UNFORESEEN = {
    "skew that changes sign": lambda rng: np.sign(U) * _standard(rng.beta(2, 6, N)),
    "tails that change": _peaked_or_flat,
    "spread by a product": lambda rng: np.exp(0.24 * np.tanh(2 * U * V)) * rng.normal(size=N),
    "a bend that changes sign": lambda rng: 0.17 * (U**2 - 1) * np.tanh(2 * V) + rng.normal(size=N),
}
CORRECT = {"none": lambda rng: rng.normal(size=N)}


def results(errors, count, check=mc.check, **options):
    """Check the same data sets at every call."""

    def checked(fit, model, _):
        return check(fit, model=model, random_seed=next(seeds), progressbar=False, **options)

    seeds = iter(range(count))
    return repeated(checked, lambda rng: U + errors(rng), count, X)


def main(count="100"):
    for name, errors in (FORESEEN | UNFORESEEN | CORRECT).items():
        size = int(count) * (4 if name in CORRECT else 1)
        runs = {
            "check": results(errors, size),
            "mmd_check": results(errors, size, mc.mmd_check, by=list(X), n_replicates=400),
        }
        if name in UNFORESEEN:
            runs["check without its kernel"] = results(errors, size, diagnoses="~kernel")
        if name in CORRECT:
            runs["the kernel alone"] = results(errors, size, diagnoses="kernel")
        shares = {key: np.mean([x.pvalue <= 0.05 for x in found]) for key, found in runs.items()}
        first = np.mean(
            [bool(x.causes) and x.causes[0].diagnosis == "kernel" for x in runs["check"]]
        )
        print(name, *(f"{key} {x:.3f};" for key, x in shares.items()), f"kernel first {first:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
