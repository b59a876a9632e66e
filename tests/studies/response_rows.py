"""False alarms and power where the rows depend on the response.

Run as ``python -m tests.studies.response_rows [SETS [WORD ...]]``. SETS is the number of data sets
for each false-alarm rate, and only the rows whose title holds one of the words are run.
"""

import sys
import zlib
from functools import partial

import numpy as np
from scipy import stats

import modelcheck as mc
from tests.model.rows.cases import CASES, results

FAULTY_SETS = 40
OTHERS = {
    "mmd_check": partial(mc.mmd_check, by="x"),
    "ksd_check": partial(mc.ksd_check, by="x"),
    "pvalue": partial(mc.pvalue, statistic="skewness"),
}
# The other functions are run on one case for each way in which rows are treated.
OTHER_CASES = {
    "Poisson, long": ("mmd_check", "ksd_check"),
    "Bernoulli, with id": ("mmd_check",),
    "dropout": tuple(OTHERS),
    "frequencies": tuple(OTHERS),
    "informative survey": tuple(OTHERS),
}


def rejected(title, case, count, **options):
    found = results(case, count, np.random.default_rng(zlib.crc32(title.encode())), **options)
    hits = sum(result.pvalue <= 0.05 for result in found)
    low, high = stats.binomtest(hits, count).proportion_ci()
    print(f"{title}: {hits / count:.3f} ({low:.3f} to {high:.3f}) of {count}", flush=True)


def main(count, words):
    rows = []
    for name, (case, faults) in CASES.items():
        rows.append((f"check, {name}, false alarms", case, count, {}))
        rows += [(f"check, {name}, {f}", case, FAULTY_SETS, {"fault": f}) for f in faults]
    for name, others in OTHER_CASES.items():
        for other in others:
            function = OTHERS[other]
            if name == "dropout" and other != "pvalue":
                function = partial(function, by="visit")
            title = f"{other}, {name}, false alarms"
            rows.append((title, CASES[name][0], count, {"function": function}))
    for title, case, size, options in rows:
        if not words or any(word in title for word in words):
            rejected(title, case, size, **options)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:])
