"""False alarms and power of ``mc.check`` through real fits, beside ArviZ's LOO-PIT tests.

    python -m tests.studies.power                # everything: about 90 CPU minutes
    python -m tests.studies.power --only hier "lin, curve" --sizes 100 --datasets 200

Each finished cell is appended to ``--out``, and a later run skips the cells found there.
"""

import argparse
import json
import warnings
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import arviz_stats
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

import modelcheck as mc
from modelcheck.model.inputs.reading import read_subjects
from tests.studies.scenarios import CORRECT, FURTHER, SCENARIOS, STANDARD, build, simulate

ARVIZ_TESTS = ("pot_c", "piet_c")
SLOW = ("zip", "censored", "hurdle", "poisson-lognormal", "mixture", "ordinal", "rows")


@cache
def compiled_model(name, n):
    with warnings.catch_warnings(action="ignore"):
        model = build(CORRECT[name], simulate(CORRECT[name], n, np.random.default_rng(0)))
        return model, nutpie.compile_pymc_model(model, freeze_model=False)


def fits(name, n, count, seed=0, draws=250):
    """Yield ``count`` fresh data sets, each as its model and its NUTS fit."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng([seed, n, zlib.crc32(name.encode())])
    model, compiled = compiled_model(scenario.model, n)
    for _ in range(count):
        data = simulate(scenario, n, rng)
        data = {key: value.astype(model[key].dtype) for key, value in data.items()}
        pm.set_data(data, model=model)
        options = {
            "chains": 2,
            "cores": 1,
            "tune": 200,
            "progress_bar": False,
            "save_warmup": False,
        }
        sampler = compiled.with_data(**data)
        yield (
            model,
            lambda draws=draws, sampler=sampler, options=options: nutpie.sample(
                sampler, draws=draws, seed=int(rng.integers(2**31)), **options
            ),
            rng,
        )


def checked(model, fit, rng):
    """Check a fit; where its chains disagree, sample for longer as the error advises."""
    for draws in (250, 2000):
        try:
            return mc.check(fit(draws), model=model, random_seed=rng, progressbar=False)
        except ValueError as error:
            if "R-hat" not in str(error):
                raise
    return None


def loo_pit_pvalues(model, idata, rng):
    """Run ArviZ's tests. Only the replicates and the log-likelihood are computed by modelcheck."""
    [subject] = read_subjects(idata, model, None, seed=0)
    likelihood, draws = subject.likelihood, subject.posterior.draws
    y, size = likelihood.template, len(subject.posterior)
    if "rho" in draws:
        # An AR likelihood is one number, so ArviZ gets it one step at a time.
        y, mean, sd = y[1:], draws["rho"] * y[:-1], draws["sigma"][:, None]
        replicates, logp = rng.normal(mean, sd), stats.norm.logpdf(y, mean, sd)
    else:
        replicates, logp = likelihood.sample(draws, size, rng), likelihood.logp(draws, y[None])
        logp = np.broadcast_to(logp.reshape(size, len(y), -1), (size, len(y), y.size // len(y)))

    def group(values):
        return xr.Dataset({"y": (("chain", "draw", "row"), values.reshape(2, size // 2, -1))})

    tree = xr.DataTree.from_dict(
        {
            "posterior": idata["posterior"].to_dataset(),
            "posterior_predictive": group(replicates),
            "log_likelihood": group(np.array(logp)),
            "observed_data": xr.Dataset({"y": ("row", y.ravel())}),
        }
    )
    with warnings.catch_warnings(action="ignore"):
        pit = arviz_stats.loo_pit(tree, pareto_pit=True, random_state=rng)["y"]
        return [float(pit.azstats.uniformity_test(dim="row", method=m)[0]) for m in ARVIZ_TESTS]


def modelcheck_cell(name, n, count, seed=0):
    results = [checked(*case) for case in fits(name, n, count, seed)]
    results = [result for result in results if result]
    if name == "narrow prior":
        # The prior really does conflict with these data, so only the other diagnoses count.
        others = [[f for f in r.findings if f.diagnosis != "prior conflict"] for r in results]
        pvalues = np.array([min(f.adjusted_pvalue for f in findings) for findings in others])
    else:
        pvalues = np.array([result.pvalue for result in results])
    first = Counter(
        r.findings[0].diagnosis for r, p in zip(results, pvalues, strict=True) if p <= 0.05
    )
    return {
        "sets": len(results),
        "refused": count - len(results),
        "at 0.05": np.mean(pvalues <= 0.05),
        "at 0.01": np.mean(pvalues <= 0.01),
        "calibrated": np.mean([result.calibration == "calibrated" for result in results]),
        "right": sum(first[fault] for fault in SCENARIOS[name].fault) / max(1, first.total()),
        "first": dict(first.most_common()),
    }


def arviz_cell(name, n, count, seed=0):
    cases = fits(name, n, count, seed)
    pvalues = np.array([loo_pit_pvalues(model, fit(500), rng) for model, fit, rng in cases])
    return {"sets": count, **dict(zip(ARVIZ_TESTS, np.mean(pvalues <= 0.05, axis=0), strict=True))}


def n_datasets(name, n):
    if name not in CORRECT:
        return 300 if name in STANDARD else 200
    return 400 if n > 100 or name in SLOW else 1000


def cells(options):
    for name in options.only:
        correct = name in CORRECT
        for n in options.sizes or ((20, 100, 1000) if correct else (100,)):
            if "modelcheck" in options.methods:
                yield "modelcheck", name, n, options.datasets or n_datasets(name, n)
        for n in options.sizes or ((100,) if correct else (100, 200)):
            if "arviz" in options.methods:
                yield "arviz", name, n, options.datasets or 100


def show(rows):
    table = pd.DataFrame(rows).set_index(["scenario", "n", "seed"])
    for title, names in (("Correct", CORRECT), ("Standard", STANDARD), ("Further", FURTHER)):
        for method, part in table[table.index.isin(names, level=0)].groupby("method"):
            part = part.dropna(axis=1, how="all").drop(columns=["method", "first"], errors="ignore")
            print(f"\n{title} scenarios, {method}\n{part.round(3).to_string()}")
            print(f"Mean\n{part.groupby('n').mean().round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="*", default=list(SCENARIOS), choices=list(SCENARIOS))
    parser.add_argument("--methods", nargs="*", default=["modelcheck", "arviz"])
    parser.add_argument("--sizes", nargs="*", type=int)
    parser.add_argument("--datasets", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/power.jsonl"))
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()

    def finished():
        return [json.loads(line) for line in options.out.read_text().splitlines()]

    for method, name, n, count in cells(options):
        key = {"method": method, "scenario": name, "n": n, "seed": options.seed}
        if not any(key.items() <= row.items() for row in finished()):
            cell = {"modelcheck": modelcheck_cell, "arviz": arviz_cell}[method]
            line = json.dumps(key | cell(name, n, count, options.seed))
            print(line, flush=True)
            with options.out.open("a") as file:
                print(line, file=file)
    show(finished())


if __name__ == "__main__":
    main()
