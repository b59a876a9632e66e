"""Time everything that users call, each in a process of its own.

    python -m tests.benchmarks                      # every part: about half an hour
    python -m tests.benchmarks check --models negbin --sizes 20000 --caches cold warm --later 1
    python -m tests.benchmarks functions --functions report plot_check --sizes 100

Parts:
    import      import modelcheck, beside the libraries that it builds on
    check       default mc.check and the ArviZ route, on one fit of 4000 draws
    fit         default mc.check and the model's own nutpie fit, with an empty compile cache
    growth      default mc.check as covariates, variables, categories and columns are added
    large       default mc.check and the floor at 100,000 and 1,000,000 rows
    after       default mc.check, mc.impact, and saving and loading the check
    compare     mc.compare, and compute_log_likelihood with az.compare
    pvalue      mc.pvalue(kind="posterior") and sample_posterior_predictive, 4000 replicates each
    functions   every public function, the plots, the report and the command line
    kernels     tests.benchmarks.kernels, beside its peers
    resampling  tests.benchmarks.resampling, beside SciPy

"cold" and "warm" are the seconds of the first call, with an empty and a filled compile cache.
The model is built and the fit loaded by then, but whatever else the call imports is counted.
"cpu" is the first call's time on all cores, and "later" the best further call.
"peak" is the process's resident memory after the first call,
and "added" is how far that call raised it, in MiB. "ratio" is against the first job of the group.
Each line is also appended to build/bench/figures.jsonl.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys

from tests.benchmarks.jobs import FUNCTIONS
from tests.benchmarks.models import FOLDER, MODELS, fit_path

WIDTHS = {
    "covariates": (15, 60, 240),
    "variables": (2, 8, 32),
    "ordinal": (4, 8, 16),
    "nominal": (4, 8, 16),
    "columns": (8, 16, 32, 50),
}
GROWING = [f"{name}-{width}" for name, widths in WIDTHS.items() for width in widths]
# The jobs of each race, ours first, with its default models and sizes.
RACES = {
    "check": (("check", "arviz_route"), MODELS, (100, 1000, 20_000)),
    "fit": (("check", "nutpie_fit"), MODELS, (1000,)),
    "growth": (("check",), GROWING, (1000,)),
    "large": (("check", "floor"), ("normal", "logistic", "negbin", "hierarchy"), (10**5, 10**6)),
    "after": (
        ("check", "impact", "save_and_load"),
        ("normal", "covariates", "panel"),
        (100, 20_000),
    ),
    "compare": (("compare", "arviz_compare"), ("normal",), (100, 20_000)),
    "pvalue": (("posterior_pvalue", "pymc_pvalue"), ("normal", "negbin"), (100, 1000, 20_000)),
}
# Only these jobs compile, and so have a cache to fill.
COMPILING = ("arviz_route", "arviz_compare", "pymc_pvalue", "calibration_study")
MODULES = {"kernels": (["speed"], ["memory"]), "resampling": ([],)}
PARTS = ("import", *RACES, "functions", *MODULES)
COLUMNS = {"cold": 3, "warm": 3, "cpu": 3, "later": 3, "peak": 0, "added": 0, "later peak": 0}
RATIOS = ("cold", "warm", "cpu", "later", "peak")


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, **options)


def last_line(*arguments, **options):
    return python(*arguments, stdout=subprocess.PIPE, text=True, **options).stdout.splitlines()[-1]


def measure(job, name, n, options):
    if not fit_path(name, n).exists():
        python("-m", "tests.benchmarks.models", name, n)
    cache = (FOLDER / "caches" / f"{job}-{name}-{n}").resolve()
    flags = f"{os.environ.get('PYTENSOR_FLAGS', '')},base_compiledir={cache}".lstrip(",")
    environment = os.environ | {"PYTENSOR_FLAGS": flags, "NUMBA_CACHE_DIR": str(cache)}

    def run(later, **extra):
        return json.loads(
            last_line("-m", "tests.benchmarks.jobs", job, name, n, later, env=environment | extra)
        )

    row, filled = {}, cache / "filled"
    caches = ("cold",) if job == "nutpie_fit" else options.caches
    if "cold" in caches or (job in COMPILING and not filled.exists()):
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(parents=True)
        if "cold" in caches:
            figures = run(0)
            row["cold"] = figures["first"]
        else:
            run(0, BENCH_DRAWS="50")  # The same graphs fill the cache in a fraction of the time.
        filled.touch()
    if "warm" in caches:
        figures = run(options.later)
        row |= {"warm": figures["first"], "later": figures["later"]}
        row["later peak"] = figures["later_peak"] if options.later else None
    added = figures["peak"] - figures["before"]
    return row | {"cpu": figures["cpu"], "peak": figures["peak"], "added": added}


def show(job, name, n, row, ours=None):
    cells = "".join(
        f"{'':>11}" if row.get(key) is None else f"{row[key]:11.{digits}f}"
        for key, digits in COLUMNS.items()
    )
    ratios = [f"{k} {row[k] / ours[k]:.2f}" for k in RATIOS if ours and ours.get(k) and row.get(k)]
    print(f"{job:27}{name:14}{n:9}{cells}   {', '.join(ratios)}", flush=True)
    with (FOLDER / "figures.jsonl").open("a") as file:
        print(json.dumps({"job": job, "model": name, "n": n} | row), file=file)


def race(jobs, names, sizes, options):
    for n in sizes:
        for name in names:
            ours = None
            for job in (job for job in jobs if job not in options.skip):
                row = measure(job, name, n, options)
                show(job, name, n, row, ours)
                ours = ours or row


def imports():
    code = "from time import perf_counter as t; s = t(); import {}; print(t() - s)"
    for module in ("modelcheck", "pymc", "arviz"):
        best = min(float(last_line("-c", code.format(module))) for _ in range(3))
        show(f"import {module}", "", 0, {"warm": best})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--models", nargs="+", help=", ".join(MODELS))
    parser.add_argument("--sizes", nargs="+", type=int)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--caches", nargs="+", choices=("cold", "warm"), default=("warm",))
    parser.add_argument("--later", type=int, default=0, help="further calls in the warm process")
    parser.add_argument("--skip", nargs="+", default=(), help="jobs to leave out of a race")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"{'job':27}{'model':14}{'n':>9}{''.join(f'{c:>11}' for c in COLUMNS)}   ratio")
    for part in options.parts or PARTS:
        if part == "import":
            imports()
        elif part in RACES:
            jobs, names, sizes = RACES[part]
            race(jobs, options.models or names, options.sizes or sizes, options)
        elif part == "functions":
            for job in options.functions:
                race([job], options.models or ["normal"], options.sizes or (100, 20_000), options)
        else:
            for arguments in MODULES[part]:
                python("-m", f"tests.benchmarks.{part}", *arguments)


if __name__ == "__main__":
    main()
