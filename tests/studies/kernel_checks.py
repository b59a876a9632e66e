"""False alarms and power of the MMD and KSD checks, for each kind and without a sampler.

Run as ``python -m tests.studies.kernel_checks [SCALE]``. SCALE multiplies the number of data sets.
"""

import sys
import zlib

import numpy as np
from scipy import stats

from tests.checks.kernel.cases import UNSAMPLABLE, pvalues

SAMPLED = ("normal", "poisson", "gamma", "bernoulli", "censored")
KINDS = {"calibrated": 80, "prior": 30, "holdout": 30, "plugin": 20, "posterior": 20}
KINDS |= {"frequentist": 10}
# Each is a likelihood with a logp alone, a fault, and a covariate.
BOOTSTRAPPED = [
    *(
        (name, None, "x" if name in ("logp normal", "logp poisson") else None)
        for name in UNSAMPLABLE
    ),
    *(("logp normal", fault, None) for fault in ("tails", "skew", "two modes")),
    ("logp normal", "curve", "x"),
    ("logp poisson", "overdispersed", None),
    ("logp gamma", "lognormal", None),
]
FAULTS = {
    **dict.fromkeys(("tails", "skew", "two modes", "spread", "curve"), "normal"),
    **dict.fromkeys(("overdispersed", "zeros"), "poisson"),
    "lognormal": "gamma",
}


def run(check, name, count, **options):
    seed = zlib.crc32(repr((name, options)).encode())
    return pvalues(check, name, count, by="x", n_replicates=200, seed=seed, **options)


def report(label, parts):
    found = np.concatenate(parts)
    hits = int(np.sum(found <= 0.05))
    low, high = stats.binomtest(hits, len(found)).proportion_ci()
    each = " ".join(f"{np.mean(part <= 0.05):.2f}" for part in parts)
    print(f"{label}: {hits / len(found):.3f} ({low:.3f} to {high:.3f}) of {len(found)} [{each}]")


def main(scale):
    for kind, count in KINDS.items():
        for check in ("mmd_check", "ksd_check"):
            nulls = [run(check, name, scale * count, kind=kind) for name in SAMPLED]
            report(f"{check}, {kind}, false alarms", nulls)
            size = scale * (25 if kind == "calibrated" else 5)
            faulty = [run(check, name, size, kind=kind, fault=f) for f, name in FAULTS.items()]
            report(f"{check}, {kind}, power", faulty)
    for name, fault, by in BOOTSTRAPPED:
        count = scale * (50 if fault else 150)
        found = pvalues("ksd_check", name, count, fault=fault, by=by, n_replicates=400)
        report(f"ksd_check, {name}, {fault or 'false alarms'}", [found])
    fallback_of_check(scale)


def fallback_of_check(scale):
    report(
        "check, logp alone, false alarms", [run("check", name, scale * 30) for name in UNSAMPLABLE]
    )
    faulty = [run("check", f"logp {name}", scale * 5, fault=f) for f, name in FAULTS.items()]
    report("check, logp alone, power", faulty)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
