"""Speed, power and memory of the kernel tests, beside whichever peers can be imported.

    python -m tests.benchmarks.kernels speed
    python -m tests.benchmarks.kernels power-mmd|power-ksd|power-linear [TRIALS]
    python -m tests.benchmarks.kernels memory

hyppo and goodpoints are packages. mmdagg, mmdfuse, ksdagg and kgof are used if their checkouts are
on PYTHONPATH; of the first three, the JAX builds. Put JAX there too, and for this benchmark alone:
ArviZ starts more slowly where it can import JAX.
"""

import importlib.util
import resource
import sys
import time
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist, pdist

import modelcheck as mc
from tests.arrays.kernel.cases import normal_score

LEVEL = 0.05


def installed(name):
    found = importlib.util.find_spec(name)
    if not found:
        print(f"{name} cannot be imported, and is left out")
    return found


def jax_peer(name):
    """Return a test that says whether it rejects. Its first call at each shape compiles it."""
    if not (installed("jax") and installed(name)):
        return None
    import jax

    test = getattr(importlib.import_module(name), name)

    def rejects(*samples, seed=0):
        samples = map(jax.numpy.asarray, samples)
        if name == "mmdfuse":
            return bool(test(*samples, jax.random.PRNGKey(seed)))
        return bool(test(*samples, seed=seed))

    return rejects


def plain_mmd(x, y, bandwidth, n_resamples):
    pooled = np.vstack([x, y])
    matrix = np.exp(cdist(pooled, pooled, "sqeuclidean") * (-0.5 / bandwidth**2))
    weights = np.tile(np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)]), (n_resamples + 1, 1))
    np.random.default_rng(0).permuted(weights[1:], axis=1, out=weights[1:])
    statistics = np.vecdot(weights @ matrix, weights)
    return np.mean(statistics >= statistics[0])


def ctt_rejects(x, y, seed=0):
    from goodpoints.ctt import ctt

    # Its kernel is exp(-r² / lam²), so this is the median rule.
    lam = np.sqrt(2) * np.median(pdist(np.vstack([x[:250], y[:250]])))
    return ctt(x, y, 3, lam=lam, null_seed=seed, statistic_seed=seed).rejects


def seconds(job):
    """Return the shortest of up to seven runs; a slow job runs twice."""
    times = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < 3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def race(title, ours, **peers):
    own = seconds(ours)
    print(f"{title}: {own:.3f} s", flush=True)
    for name, job in peers.items():
        if job:
            theirs = seconds(job)
            print(f"    {name}: {theirs:.3f} s, {theirs / own:.1f} times as long", flush=True)


def speed():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1000, 10))
    z = np.vstack([x, y])
    mmdagg, mmdfuse, ksdagg = map(jax_peer, ("mmdagg", "mmdfuse", "ksdagg"))

    def hyppo():
        from hyppo.ksample import MMD

        return MMD().test(x, y, auto=True)

    def kgof():
        from kgof import data, density, goftest, kernel

        target = density.IsotropicNormal(np.zeros(10), 1.0)
        test = goftest.KernelSteinTest(target, kernel.KGauss(16.0), n_simulate=1000)
        return test.perform_test(data.Data(z))

    race(
        "MMD, one kernel, 1000 + 1000 rows",
        lambda: mc.mmd_test(x, y, bandwidth=4.0, n_resamples=1000),
        float64=lambda: plain_mmd(x, y, 4.0, 1000),
        hyppo=installed("hyppo") and hyppo,
    )
    race(
        "MMD, default",
        lambda: mc.mmd_test(x, y),
        mmdagg=mmdagg and partial(mmdagg, x, y),
        mmdfuse=mmdfuse and partial(mmdfuse, x, y),
    )
    race(
        "KSD, one kernel, 2000 rows",
        lambda: mc.ksd_test(z, normal_score, kernel="gaussian", bandwidth=4.0, n_resamples=1000),
        kgof=installed("kgof") and kgof,
    )
    race(
        "KSD, default",
        lambda: mc.ksd_test(z, normal_score),
        ksdagg=ksdagg and partial(ksdagg, z, -z),
    )
    for n in (16_384, 65_536):
        a, b = rng.normal(size=(2, n, 10))
        race(
            f"MMD, default, {n} + {n} rows",
            partial(mc.mmd_test, a, b),
            ctt=installed("goodpoints") and partial(ctt_rejects, a, b),
        )


def shift(rng, n, d, size):
    return rng.normal(size, 1, (n, d))


def scale(rng, n, d, size):
    return rng.normal(0, size, (n, d))


def tails(rng, n, d, size):
    """Student's t in each column, with variance 1."""
    return rng.standard_t(size, (n, d)) * np.sqrt(1 - 2 / size)


def fine(rng, n, d, size):
    """Normal values drawn in towards a lattice of spacing ``size``, with variance near 1."""
    spread = size / 7
    values = rng.normal(size=(n, d)) * np.sqrt(max(0.3, 1 - size**2 / 12 - spread**2))
    return size * (np.floor(values / size) + 0.5) + rng.normal(0, spread, (n, d))


# The sizes for 1, 10 and 100 dimensions.
MMD_EFFECTS = {
    shift: (0.4, 0.17, 0.09),
    scale: (1.55, 1.14, 1.04),
    tails: (2.7, 4, 6),
    fine: (1.0, 1.8, 1.8),
}
KSD_EFFECTS = {
    shift: (0.2, 0.08, 0.05),
    scale: (1.3, 1.2, 1.3),
    tails: (4, 3.5, 2.6),
    fine: (1.0, 2.3, 2.6),
}


def compare_power(jobs, trials, ours, **peers):
    """Run all the tests on the same data sets, and report each share of rejections."""
    tests = {"modelcheck": lambda *data, seed: ours(*data, random_seed=seed).pvalue <= LEVEL}
    tests |= {name: test for name, test in peers.items() if test}
    outcomes = np.empty((len(jobs), trials, len(tests)))
    for own, (title, draw) in zip(outcomes, jobs.items(), strict=True):
        rng = np.random.default_rng(list(title.encode()))
        for seed in range(trials):
            data = draw(rng)
            own[seed] = [test(*data, seed=seed) for test in tests.values()]
        shares = zip(tests, own.mean(axis=0), strict=True)
        print(f"{title:22}", *(f"{name} {share:.2f} " for name, share in shares), flush=True)
    for name, theirs in zip(tests, np.moveaxis(outcomes, 2, 0), strict=True):
        gains = outcomes[..., 0] - theirs
        error = np.sqrt(gains.var(axis=1, ddof=1).mean() / gains.size)
        print(f"{name}: mean {theirs.mean():.3f}, our gain {gains.mean():+.3f} ± {error:.3f}")


def scenarios(effects, n, samples):
    def draw(change, d, size, rng):
        return [change(rng, n, d, size), rng.normal(size=(n, d))][:samples]

    return {
        f"{change.__name__}, d = {d}": partial(draw, change, d, size)
        for change, sizes in effects.items()
        for d, size in zip((1, 10, 100), sizes, strict=True)
    }


def power_mmd(trials=50):
    jobs = scenarios(MMD_EFFECTS, 100, 2)
    compare_power(jobs, trials, mc.mmd_test, mmdagg=jax_peer("mmdagg"), mmdfuse=jax_peer("mmdfuse"))


def power_ksd(trials=50):
    ksdagg = jax_peer("ksdagg")
    ours = partial(mc.ksd_test, target=normal_score, support=(None, None))
    theirs = ksdagg and (lambda x, seed: ksdagg(x, -x, seed=seed))
    compare_power(scenarios(KSD_EFFECTS, 150, 1), trials, ours, ksdagg=theirs)


def power_linear(trials=40):
    def draw(change, size, rng):
        return change(rng, 16_384, 10, size), rng.normal(size=(16_384, 10))

    jobs = {"shift": partial(draw, shift, 0.012), "scale": partial(draw, scale, 1.015)}
    compare_power(jobs, trials, mc.mmd_test, ctt=installed("goodpoints") and ctt_rejects)


def memory():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000, 10))
    jobs = {
        "mmd_test": partial(mc.mmd_test, x, y),
        "ksd_test": partial(mc.ksd_test, x, normal_score),
    }
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for name, job in jobs.items():
        start = time.perf_counter()
        job()
        elapsed = time.perf_counter() - start
        peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        print(f"{name}: {elapsed:.1f} s; peak so far {peak:.0f} MiB beyond the input")


if __name__ == "__main__":
    parts = (speed, power_mmd, power_ksd, power_linear, memory)
    chosen = {part.__name__.replace("_", "-"): part for part in parts}[sys.argv[1]]
    chosen(*map(int, sys.argv[2:]))
