"""Power of ``mc.check`` against faults of structure, beside the classical test of each.

    python -m tests.studies.structure            # everything: about 70 CPU minutes
    python -m tests.studies.structure --only "slopes, normal" --datasets 50

Each finished cell is appended to ``--out``, and a later run skips the cells found there.
"""

import argparse
import json
import warnings
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import modelcheck as mc
from tests.studies.structure_scenarios import FAULTS, SCENARIOS, build

OPTIONS = {"chains": 2, "cores": 1, "tune": 200, "progress_bar": False, "save_warmup": False}
N_FOR_CRITICAL_VALUE = 1000


def fits(name, count, seed=0):
    """Yield fresh data sets, each with its model and a function that fits it by NUTS."""
    scenario, rng = SCENARIOS[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
    with warnings.catch_warnings(action="ignore"):
        model = build(scenario, first := scenario.draw(rng, scenario.size))
        compiled = nutpie.compile_pymc_model(model, freeze_model=False)
    for _ in range(count):
        data = scenario.draw(rng, scenario.size)
        typed = {key: value.astype(model[key].dtype) for key, value in data.items()}
        pm.set_data(typed, model=model)
        # The sampler holds only what the likelihood reads, and the rest never changes.
        changed = {key: x for key, x in typed.items() if not np.array_equal(x, first[key])}
        sampler = compiled.with_data(**changed)
        yield data, model, partial(nutpie.sample, sampler, seed=int(rng.integers(2**31)), **OPTIONS)


def checks(model, fit, seed, *choices):
    """Check a fit in each way; where its chains disagree, sample for longer as advised."""
    for draws in (250, 2000):
        try:
            idata, options = fit(draws=draws), {"random_seed": seed, "progressbar": False}
            return [mc.check(idata, model=model, diagnoses=x, **options) for x in choices]
        except ValueError as error:
            if "R-hat" not in str(error):
                raise
    return None


def critical_value(scenario, seed=0):
    rng = np.random.default_rng([seed, 1])
    null = [scenario.classical(**scenario.draw(rng, 0.0)) for _ in range(N_FOR_CRITICAL_VALUE)]
    return np.quantile(null, 0.95)


def cell(name, count, seed=0):
    scenario, rows, statistics = SCENARIOS[name], [], []
    choices = ("default", scenario.diagnosis) if name in FAULTS else ("default",)
    for i, (data, model, fit) in enumerate(fits(name, count, seed)):
        if found := checks(model, fit, i, *choices):
            rows.append(found)
            statistics += [scenario.classical(**data)] if name in FAULTS else []
    default = [row[0] for row in rows]
    first = Counter(result.findings[0].diagnosis for result in default if result.flagged)
    summary = {
        "sets": len(rows),
        "refused": count - len(rows),
        "at 0.05": first.total() / len(rows),
    }
    if name in FAULTS:
        summary |= {
            "alone": np.mean([bool(row[1].flagged) for row in rows]),
            "classical": np.mean(np.array(statistics) > critical_value(scenario, seed)),
            "right": first[scenario.diagnosis] / max(1, first.total()),
        }
    else:
        summary |= {
            "at 0.01": np.mean([result.pvalue <= 0.01 for result in default]),
            "calibrated": np.mean([result.calibration == "calibrated" for result in default]),
        }
    return summary | {"first": dict(first.most_common())}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="*", default=list(SCENARIOS), choices=list(SCENARIOS))
    parser.add_argument("--datasets", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/structure.jsonl"))
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()

    def finished():
        return [json.loads(line) for line in options.out.read_text().splitlines()]

    for name in options.only:
        key = {"scenario": name, "seed": options.seed}
        if not any(key.items() <= row.items() for row in finished()):
            count = options.datasets or (200 if name in FAULTS else 400)
            line = json.dumps(key | cell(name, count, options.seed))
            print(line, flush=True)
            with options.out.open("a") as file:
                print(line, file=file)
    table = pd.DataFrame(finished()).set_index("scenario").drop(columns=["seed", "first"])
    for part in (table[table.index.isin(FAULTS)], table[~table.index.isin(FAULTS)]):
        part = part.dropna(axis=1, how="all")
        print(f"\n{part.round(3).to_string()}\nMean\n{part.mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
