"""Check each spelling of the same data, and compare it with the first."""

import re
import warnings
import zlib

import numpy as np

import modelcheck as mc
from tests.studies.invariance.spellings import CASES


def compared(name, fault, number):
    """Yield a row for each spelling of one data set. Every check has a seed of its own."""
    case = CASES[name]
    rng = np.random.default_rng([number, zlib.crc32(f"{name} {fault}".encode())])
    data = case.draw(fault, rng)
    posterior = case.posterior(data, rng)

    def checked(spelling):
        with warnings.catch_warnings(action="ignore"):
            fit, model = spelling(data, posterior)
        return mc.check(fit, model=model, random_seed=rng, progressbar=False)

    usual = checked(case.spellings["another seed"])
    for label, spelling in case.spellings.items():
        other = checked(spelling)
        yield {
            "model": name,
            "spelling": label,
            "fault": fault,
            "usual p": usual.pvalue,
            "p": other.pvalue,
            "usual cause": first_cause(usual),
            "cause": first_cause(other),
        }


def first_cause(result):
    """Name it by its diagnosis and the covariates, which a model may not call after its dims."""
    if not result.causes:
        return ""
    cause = result.causes[0]
    names = re.findall(r"[a-z]+", cause.by.replace("y_dim_0", ""))
    return " ".join([cause.diagnosis, *sorted(names)])
