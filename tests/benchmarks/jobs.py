"""What the benchmark times. Each job does its set-up, and returns the call to be timed.

``python -m tests.benchmarks.jobs JOB MODEL N LATER`` runs one, and prints its figures as JSON.
"""

import json
import logging
import resource
import sys
import time
import warnings
from functools import partial

import numpy as np

import modelcheck as mc
from tests.benchmarks import models

QUIET = {"random_seed": 1, "progressbar": False}
N_DRAWS = models.CHAINS * models.DRAWS


def _model_check(function, name, n, *arguments, **options):
    idata, model = models.load(name, n)
    return lambda: getattr(mc, function)(idata, *arguments, model=model, **options, **QUIET)


def arviz_route(name, n):
    import pymc as pm

    idata, model = models.load(name, n)

    def call():
        from arviz_stats import loo_pit

        tree = idata.copy()
        pm.sample_posterior_predictive(tree, model=model, extend_inferencedata=True, **QUIET)
        pm.stats.compute_log_likelihood(tree, model=model, progressbar=False)
        # ArviZ has no LOO-PIT for a joint density, so there it does less.
        return tree if name.startswith(("columns", "scan")) else loo_pit(tree)

    return call


def nutpie_fit(name, n):
    model = models.build(name, n)

    def call():
        import nutpie

        options = {"chains": models.CHAINS, "draws": models.DRAWS, "progress_bar": False}
        return nutpie.sample(nutpie.compile_pymc_model(model), seed=1, **options)

    return call


def floor(name, n):
    """Only draw as many replicates as the default check does, in NumPy on one thread."""
    data, rng = models.simulate(name, n), np.random.Generator(np.random.SFC64(1))
    point = models.true_point(name, data)

    def call():
        for _ in range(int(np.clip(500_000 // n, 500, 2000))):
            models.draw_replicate(name, data, point, rng)

    return call


def posterior_pvalue(name, n):
    idata, model = models.load(name, n)
    pvalue = mc.pvalue  # Both sides of this race are timed after their imports.
    return partial(
        pvalue, idata, "std", model=model, kind="posterior", n_replicates=N_DRAWS, **QUIET
    )


def pymc_pvalue(name, n):
    import pymc as pm
    import pytensor.link.numba.dispatch  # noqa: F401

    idata, model = models.load(name, n)
    observed = idata["observed_data"]["y"].values.std()

    def call():
        tree = pm.sample_posterior_predictive(idata, model=model, **QUIET)
        return np.mean(tree["posterior_predictive"]["y"].values.std(axis=-1) >= observed)

    return call


def _rivals(n):
    data = models.simulate("normal", n)
    student = models.fit("student", n, data), models.build("student", n, data)
    return {"normal": models.load("normal", n), "student": student}


def compare(name, n):
    rivals = _rivals(n)
    return lambda: mc.compare(rivals, **QUIET)


def arviz_compare(name, n):
    import pymc as pm

    rivals = _rivals(n)

    def call():
        import arviz as az

        trees = {name: tree.copy() for name, (tree, _) in rivals.items()}
        for name, tree in trees.items():
            pm.stats.compute_log_likelihood(tree, model=rivals[name][1], progressbar=False)
        return az.compare(trees)

    return call


def calibration_study(name, n):
    idata, model = models.load(name, n)
    return lambda: mc.calibration_study(model, n_datasets=4, idata=idata, **QUIET)


def _on_samples(call):
    return lambda name, n: partial(call, *np.random.default_rng(n).normal(size=(2, n, 5)))


def _on_classifier(call):
    def job(name, n):
        rng = np.random.default_rng(n)
        labels = rng.integers(5, size=n), rng.choice(5, n, p=[0.4, 0.3, 0.1, 0.1, 0.1])
        odds = np.exp(2 * (rng.normal(size=(2, n, 5)) + 2 * np.eye(5)[np.array(labels)]))
        validation, probs = odds / odds.sum(axis=2, keepdims=True)
        return partial(call, probs, validation, labels[0])

    return job


def _plot(function, job):
    def plot_job(name, n):
        result = JOBS[job](name, n)()

        def call():
            drawn = getattr(mc, function)(result, backend="matplotlib")
            drawn.savefig(models.FOLDER / "plot.png")

        return call

    return plot_job


def report(name, n):
    result = JOBS["check"](name, n)()
    return lambda: mc.report(result, models.FOLDER / "report.html")


def save_and_load(name, n):
    import xarray as xr

    result, path = JOBS["check"](name, n)(), models.FOLDER / "result.nc"

    def call():
        result.to_datatree().to_netcdf(path, engine="h5netcdf")
        return mc.from_datatree(xr.load_datatree(path, engine="h5netcdf"))

    return call


def command_line(name, n):
    """Nothing is set up: the command imports PyMC, builds the model and reads the fit."""
    script = models.FOLDER / "model.py"
    script.write_text(f"from tests.benchmarks.models import build\nmodel = build({name!r}, {n})\n")
    arguments = ["check", str(models.fit_path(name, n)), "--model", f"{script}:model"]

    def call():
        from modelcheck.cli import main

        if main([*arguments, "--seed", "1"]):
            raise RuntimeError("The command failed.")

    return call


FUNCTIONS = {
    "check": partial(_model_check, "check"),
    "impact": partial(_model_check, "impact"),
    "pvalue": lambda name, n: _model_check("pvalue", name, n, "max"),
    "mmd_check": partial(_model_check, "mmd_check"),
    "ksd_check": partial(_model_check, "ksd_check"),
    "compare": compare,
    "calibration_study": calibration_study,
    "mmd_test": _on_samples(lambda x, y: mc.mmd_test(x, y, **QUIET)),
    "ksd_test": _on_samples(lambda x, y: mc.ksd_test(x, np.negative, **QUIET)),
    "permutation_test": _on_samples(
        lambda x, y: mc.permutation_test((x[:, 0], y[:, 0]), "mean_difference", **QUIET)
    ),
    "bootstrap": _on_samples(lambda x, y: mc.bootstrap((x[:, 0],), "mean", **QUIET)),
    "estimate_class_priors": _on_classifier(
        lambda probs, validation, labels: mc.estimate_class_priors(
            probs, validation_probs=validation, validation_labels=labels, **QUIET
        )
    ),
    "adjust_class_probabilities": _on_classifier(
        lambda probs, *_: mc.adjust_class_probabilities(probs, [0.2] * 5, [0.6] + [0.1] * 4)
    ),
    "plot_check": _plot("plot_check", "check"),
    "plot_fit": _plot("plot_fit", "check"),
    "plot_impact": _plot("plot_impact", "impact"),
    "plot_witness": _plot("plot_witness", "mmd_check"),
    "plot_pvalue": _plot("plot_pvalue", "pvalue"),
    "plot_compare": _plot("plot_compare", "compare"),
    "report": report,
    "save_and_load": save_and_load,
    "command_line": command_line,
}
_OTHERS = (arviz_route, arviz_compare, nutpie_fit, floor, posterior_pvalue, pymc_pvalue)
JOBS = FUNCTIONS | {job.__name__: job for job in _OTHERS}


def peak_mib():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main(job, name, n, later):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    call = JOBS[job](name, int(n))
    start = time.process_time()
    figures = {"before": peak_mib(), "first": timed(call), "peak": peak_mib()}
    figures["cpu"] = time.process_time() - start
    figures["later"] = min((timed(call) for _ in range(int(later))), default=None)
    print(json.dumps(figures | {"later_peak": peak_mib()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
