"""The doubly simulated p-value of Newcomb's asymmetry, through real refits. Published: 0.06.

python -m tests.studies.newcomb [DATASETS]      # 1000 take about one CPU minute
"""

import sys
from functools import partial

import modelcheck as mc
from tests.checks.test_published import asymmetry
from tests.fits import linear

if __name__ == "__main__":
    idata, model = linear({}, mc.load_newcomb(), size=4000)
    check = partial(mc.pvalue, statistic=asymmetry, kind="posterior", alternative="greater")
    n_datasets = int(sys.argv[1]) if sys.argv[1:] else 1000
    options = {"idata": idata, "draws": 1000, "tune": 200, "random_seed": 1}
    checks = {"asymmetry": partial(check, n_replicates=2000)}
    print(mc.calibration_study(model, n_datasets=n_datasets, checks=checks, **options))
