"""Time permutation tests and the bootstrap beside SciPy at its best ``batch``.

Run ``python -m tests.benchmarks.resampling [small] [large] [million]`` on one core.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
from scipy import stats

import modelcheck as mc


def difference(x, y, axis):
    return x.mean(axis=axis) - y.mean(axis=axis)


def product(x, y, axis):
    return np.mean(x * y, axis=axis)


def difference_of_one(x, y):
    return x.mean() - y.mean()


def mean_of_one(x):
    return x.mean()


# Label, function, number of samples, SciPy's statistic, our name for it, options.
CASES = [
    ("permutation, independent", "permutation_test", 2, difference, "mean_difference", {}),
    ("permutation, unvectorised", "permutation_test", 2, difference_of_one, None, {}),
    (
        "permutation, paired",
        "permutation_test",
        2,
        difference,
        "mean_difference",
        {"permutation_type": "samples"},
    ),
    (
        "permutation, association",
        "permutation_test",
        2,
        product,
        None,
        {"permutation_type": "pairings"},
    ),
    ("BCa, mean", "bootstrap", 1, np.mean, "mean", {}),
    ("BCa, unvectorised", "bootstrap", 1, mean_of_one, None, {}),
    ("BCa, two means", "bootstrap", 2, difference, "mean_difference", {}),
    ("percentile, mean", "bootstrap", 1, np.mean, "mean", {"method": "percentile"}),
]


def seconds(call, budget=0.8):
    """Return the best time over as many calls as fit in ``budget``, and at least one."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_batch(call, n):
    """Pick the batch on a shorter run where a full one for each would take minutes."""
    if n < 1000:
        return min([300, 1000, 3000, None], key=lambda b: seconds(partial(call, batch=b), 0.05))
    short = partial(call, n_resamples=400)
    if call.func is stats.bootstrap:
        short = partial(short, method="percentile")
    return min([4, 16, 64, 200], key=lambda b: seconds(partial(short, batch=b), 0.05))


def compare(n):
    x, y = np.random.default_rng(n).normal(size=(2, n))
    print(f"\nn = {n} in each sample, 9999 resamples; milliseconds (times as fast as SciPy)")
    for label, function, n_samples, statistic, name, options in CASES:
        data = (x, y)[:n_samples]
        # Left to itself SciPy uses NumPy's legacy generator, which is much slower.
        rng = np.random.default_rng(0)
        theirs = partial(getattr(stats, function), data, statistic, rng=rng, **options)
        batch = best_batch(theirs, n)
        peer = seconds(partial(theirs, batch=batch))
        line = f"{label:26} SciPy {1e3 * peer:8.2f} at batch {batch!s:5}"
        for kind, ours in [("callable", statistic), ("named", name)][: 2 if name else 1]:
            own = seconds(partial(getattr(mc, function), data, ours, **options))
            line += f" {kind} {1e3 * own:8.2f} ({peer / own:.2f})"
        print(line, flush=True)


def million():
    for n in (100_000, 1_000_000):
        call = partial(mc.bootstrap, (np.random.default_rng(n).exponential(size=n),), "mean")
        elapsed = seconds(call)
        tracemalloc.start()
        call(n_resamples=99)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"BCa mean, n = {n}: {elapsed:.2f} s; peak {peak:.0f} MB (99 resamples)")


if __name__ == "__main__":
    mc.bootstrap(([1, 2, 4, 8, 9],), "mean")
    parts = {"small": partial(compare, 30), "large": partial(compare, 10_000), "million": million}
    for part in sys.argv[1:] or parts:
        parts[part]()
