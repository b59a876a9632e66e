"""False alarms of the kernel tests, and the power of the MMD against clusters and on chains.

Run ``python -m tests.studies.kernels [TRIALS [NAME...]]``.
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy import stats

import modelcheck as mc
from tests.arrays.kernel.cases import DISCRETE_NULLS, KSD_NULLS, MMD_FAULTS, MMD_NULLS
from tests.bounds import CHANCE


def _mmd(draw, options, rng):
    return mc.mmd_test(*draw(rng), n_resamples=199, random_seed=rng, **options)


def _ksd(draw, target, options, rng):
    return mc.ksd_test(draw(rng), target, n_resamples=199, random_seed=rng, **options)


def _discrete(draw, family, arguments, rng):
    import pymc as pm

    return _ksd(draw, getattr(pm, family).dist(*arguments), {}, rng)


def report(name, run, trials):
    rng = np.random.default_rng(list(name.encode()))
    pvalues, outside = [], []
    for _ in range(trials):
        try:
            with warnings.catch_warnings(action="ignore"):
                result = run(rng)
        except ValueError as error:
            if "effective draws" not in str(error) and "almost constant" not in str(error):
                raise
            continue
        pvalues.append(result.pvalue)
        outside.append(bool((abs(result.witness.grid.witness) > result.witness.grid.upper).any()))
    n, pvalues = len(pvalues), np.array(pvalues)
    low, high = np.array(stats.binom.interval(1 - CHANCE, n, 0.05)) / n
    rate = np.mean(pvalues <= 0.05)
    verdict = "HIGH" if rate > high else "low" if rate < low else ""
    verdict = "" if name.startswith("power") else verdict
    print(
        f"{name:42} at 5%: {rate:.3f} {verdict:4} at 1%: {np.mean(pvalues <= 0.01):.3f}  "
        f"band left: {np.mean(outside):.3f}  refused: {trials - n}",
        flush=True,
    )


def main(trials="400", *names):
    for prefix, run, cases in (
        ("mmd", _mmd, MMD_NULLS),
        ("ksd", _ksd, KSD_NULLS),
        ("ksd discrete", _discrete, DISCRETE_NULLS),
        ("power", _mmd, {name: (draw, {}) for name, draw in MMD_FAULTS.items()}),
    ):
        for name, case in cases.items():
            label = f"{prefix}: {name}"
            if not names or any(part in label for part in names):
                report(label, partial(run, *case), int(trials))


if __name__ == "__main__":
    main(*sys.argv[1:])
