"""How often each spelling of a model agrees with the first, beside a mere change of seed.

python -m tests.studies.invariance [--datasets 20]      # for each fault: about 5 CPU minutes
"""

import argparse
import warnings

import pandas as pd

from tests.studies.invariance.comparison import compared
from tests.studies.invariance.spellings import CASES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--datasets", type=int, default=20)
warnings.simplefilter("ignore")
count = parser.parse_args().datasets
table = pd.DataFrame(
    row
    for name, case in CASES.items()
    for fault in case.faults
    for number in range(count)
    for row in compared(name, fault, number)
)
causes = table[["usual cause", "cause"]]
table["same verdict"] = (causes != "").nunique(axis=1) == 1
table["same cause"] = causes.nunique(axis=1) == 1
print(table[~table["same cause"]].round(3).to_string())
spellings = table.groupby(["model", "spelling"], sort=False)
print(spellings[["same verdict", "same cause"]].mean().round(3).assign(sets=spellings.size()))
