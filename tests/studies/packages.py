"""False alarms and power on other packages' models. It needs the second environment.

python -m tests.studies.packages [correct sets] [faulty sets] [case ...]
"""

import logging
import sys
from collections import Counter

import numpy as np
from scipy import stats

import modelcheck as mc
from tests.packages.cases import CASES


def results_of(name, fault, count, n_replicates=399):
    """Check ``count`` data sets, each with its own seed."""
    for i in range(count):
        rng = np.random.default_rng([i, bool(fault)])
        fit, model = CASES[name][0](rng, fault)
        yield mc.check(
            fit, model=model, n_replicates=n_replicates, random_seed=rng, progressbar=False
        )


def main(n_correct="100", n_faulty="20", *names):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for name in names or CASES:
        for fault in (None, *CASES[name][1]):
            results = list(results_of(name, fault, int(n_faulty if fault else n_correct)))
            if not results:
                continue
            found = [result.causes[0].title for result in results if result.flagged]
            low, high = stats.binomtest(len(found), len(results)).proportion_ci()
            print(
                f"{name}, {fault or 'correct'}: {len(found)} of {len(results)} rejected "
                f"({low:.2f} to {high:.2f}); first causes {Counter(found).most_common(3)}; "
                f"labels {dict(Counter(result.calibration for result in results))}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
