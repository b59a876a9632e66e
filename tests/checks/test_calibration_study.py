"""The study: its rates against closed forms, its failures, its folder and its executors."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import stats

import modelcheck as mc
from tests.bounds import CHANCE, assert_false_alarms
from tests.zoo import as_fit

N = 20
Y = np.random.default_rng(0).normal(0.5, 1.4, N)
QUICK = {"draws": 100, "tune": 100, "random_seed": 1}


def located(y=Y, prior=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, prior), 1, observed=y)
    return model


def fixed(y=Y, scale=1.0):
    """A model with nothing to fit, whose studies cost no time."""
    with pm.Model() as model:
        pm.Normal("y", 0, scale, observed=y)
    return model


MODEL = located()


def data_of(idata):
    return idata["observed_data"]["y"].values


def spread(idata):
    """An exact test, whatever the mean."""
    return stats.chi2.sf(N * data_of(idata).var(), N - 1)


def fit_error(idata):
    """How far the fit is from the conjugate posterior of these data, in its deviations."""
    error = idata["posterior"]["mu"].values.mean() - data_of(idata).sum() / (N + 1)
    return min(1.0, abs(error) * np.sqrt(N + 1))


def centre(idata):
    return stats.norm.cdf(data_of(idata).mean())


def wide(rng, params):
    return rng.normal(params["mu"], 1.4, N)


CHECKS = {"spread": spread, "error": fit_error, "centre": centre}


@pytest.fixture(scope="module")
def study():
    return mc.calibration_study(MODEL, n_datasets=60, checks=CHECKS, generator=wide, **QUICK)


def test_rates_agree_with_the_chi_square_law(study):
    row = study.summary().loc["spread"]
    assert_false_alarms(study.null_pvalues.sel(check="spread"))
    power = stats.chi2.sf(stats.chi2.isf(0.05, N - 1) / 1.4**2, N - 1)
    low, high = stats.binom.interval(1 - CHANCE, 60, power)
    assert low <= 60 * row.power <= high
    bounds = stats.binomtest(round(60 * row.power), 60).proportion_ci(0.89)
    assert (row.power_low, row.power_high) == pytest.approx(bounds)
    null = study.null_pvalues.values[:, 0]
    assert row.observed_pvalue == stats.chi2.sf(N * Y.var(), N - 1)
    assert study.pvalue == (1 + np.sum(null <= row.observed_pvalue)) / 61
    assert (study.sampler, study.calibration, study.n_failed) == ("nutpie", "exact", 0)


def test_each_set_comes_from_the_prior_and_is_really_refitted(study):
    means = stats.norm.ppf(study.null_pvalues.sel(check="centre"))
    assert stats.kstest(means, stats.norm(0, np.sqrt(1 + 1 / N)).cdf).pvalue > CHANCE
    assert study.null_pvalues.sel(check="error").max() < 0.6
    assert study.generator_pvalues.sel(check="error").max() < 0.6


def test_the_result_prints_and_is_saved(study, tmp_path):
    assert "60 data sets from the prior and as many from the generator" in str(study)
    study.to_datatree().to_netcdf(tmp_path / "study.nc")
    assert mc.from_datatree(xr.load_datatree(tmp_path / "study.nc")) == study


@pytest.mark.parametrize(
    "truth", [{"params": {"mu": 3}}, {"idata": as_fit({"mu": np.full(8, 3.0)})}]
)
def test_sets_from_given_parameters_or_a_posterior(truth, study, monkeypatch):
    monkeypatch.setattr(nutpie, "compile_pymc_model", None)  # Once is enough.
    found = mc.calibration_study(MODEL, n_datasets=8, checks=centre, **truth, **QUICK)
    assert stats.norm.ppf(found.null_pvalues) == pytest.approx(3, abs=4 / np.sqrt(N))
    assert found.calibration == "approximate"
    np.testing.assert_array_equal(MODEL.rvs_to_values[MODEL["y"]].data, Y)


def test_the_librarys_checks_give_one_answer_on_any_executor(study, processes):
    checks = ["check", partial(mc.pvalue, statistic="max", n_replicates=200)]
    call = partial(mc.calibration_study, MODEL, n_datasets=3, checks=checks, **QUICK)
    serial = call()
    assert serial.summary().index.tolist() == ["check", "pvalue"]
    assert serial.failures.empty
    with ThreadPoolExecutor(3) as threads:
        assert call(executor=threads) == serial
    assert call(executor=processes) == serial


def test_ctrl_c_is_not_swallowed_by_the_sampler(study, monkeypatch, tmp_path):
    sample, main = nutpie.sample, threading.main_thread().ident

    def interrupted(*arguments, **options):
        threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
        return sample(*arguments, **options)

    monkeypatch.setattr(nutpie, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mc.calibration_study(MODEL, n_datasets=1, draws=100_000, chains=64, folder=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["study.json"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_failed_fits_are_counted_and_widen_the_bounds(study, monkeypatch):
    sample, calls = nutpie.sample, []

    def unreliable(*arguments, **options):
        calls.append(options["draws"])
        if len(calls) == 2:
            raise RuntimeError("All initialization points failed")
        tree = sample(*arguments, **options)
        if len(calls) in (3, 4, 5):
            tree["posterior"]["mu"].values[0] += 10
        return tree

    monkeypatch.setattr(nutpie, "sample", unreliable)
    found = mc.calibration_study(MODEL, n_datasets=10, checks={"never": lambda _: 0.5}, **QUICK)
    assert calls[:6] == [100, 100, 100, 400, 100, 400]
    assert found.failures[["dataset", "stage"]].values.tolist() == [[0, "fit"], [1, "fit"]]
    assert "R-hat" in found.failures.reason[1]
    assert "2 failed" in str(found)
    assert "initialization" in str(found)
    row = found.summary().loc["never"]
    assert (row.false_alarm_rate, row.n_failed) == (0, 2)
    assert row.false_alarm_high == pytest.approx(stats.binomtest(2, 10).proportion_ci(0.89).high)
    assert mc.from_datatree(found.to_datatree()) == found


def test_a_discrete_parameter_is_fitted_by_pymc():
    with pm.Model() as model:
        pm.Normal("y", 4 * pm.Bernoulli("high", 0.5), 1, observed=Y)

    def wrong(idata):
        return abs(idata["posterior"]["high"].values.mean() - (data_of(idata).mean() > 2))

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        found = mc.calibration_study(
            model, n_datasets=2, checks=wrong, draws=20, tune=20, random_seed=1
        )
    assert found.sampler == "pymc"
    assert found.null_pvalues.values.tolist() == [[0], [0]]


def test_a_check_of_the_original_model_is_not_taken_for_one_of_the_simulated_set():
    with pytest.raises(ValueError, match=r"(?s)no p-value for any.*data have changed"):
        mc.calibration_study(MODEL, n_datasets=2, checks=lambda fit: mc.check(fit, model=MODEL))


def test_a_study_resumes_and_grows(tmp_path):
    call = partial(mc.calibration_study, fixed(), checks=spread, folder=tmp_path)

    class Failing(ThreadPoolExecutor):
        done = 0

        def submit(self, task):
            self.done += 1
            return super().submit(task if self.done <= self.limit else lambda: 1 / 0)

    with Failing(1) as executor, pytest.raises(ZeroDivisionError):  # noqa: PT012
        executor.limit = 5
        call(n_datasets=8, executor=executor)
    (tmp_path / "model-1.json").write_text('{"data": "mo')
    with Failing(1) as executor:
        executor.limit = np.inf
        resumed = call(n_datasets=12, executor=executor)
    assert executor.done == 13 - 5 + 1
    seed = json.loads((tmp_path / "study.json").read_text())["random_seed"]
    assert resumed == call(n_datasets=12, folder=None, random_seed=seed)


def heavy(nu):
    return lambda rng: rng.standard_t(nu, N)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": fixed(Y + 1)}, "model and data"),
        ({"model": fixed(scale=2.0)}, "model and data"),
        ({"checks": {"spread": centre}}, "checks"),
        ({"generator": heavy(4)}, "generator"),
        ({"draws": 200}, "sampler settings"),
        ({"random_seed": 2}, "random_seed"),
    ],
)
def test_the_folder_of_another_study_is_refused(change, named, tmp_path):
    def call(**changed):
        options = {"model": fixed(), "checks": spread, "generator": heavy(3), **QUICK}
        return mc.calibration_study(n_datasets=1, folder=tmp_path, **options | changed)

    assert call() == call()
    with pytest.raises(ValueError, match=f"different study: its {named} differ"):
        call(**change)


def test_a_study_survives_a_killed_worker(client, tmp_path):
    here = os.getpid()

    def deadly(idata):
        midway = os.getpid() != here and len(list(tmp_path.glob("*/model-*"))) > 2
        if midway and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return spread(idata)

    call = partial(mc.calibration_study, fixed(), n_datasets=40, checks=deadly, random_seed=1)
    assert call(executor=client, folder=tmp_path / "study") == call()
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2, timeout=300)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": None}, ValueError, "Pass the model"),
        ({"params": {"mu": 0}, "idata": as_fit({"mu": Y})}, ValueError, "Pass one"),
        ({"params": {"nu": 0}}, ValueError, "free variables"),
        ({"checks": "chek"}, ValueError, "not known"),
        ({"checks": mc.pvalue}, TypeError, "statistic"),
        ({"checks": [spread, spread]}, ValueError, "one name"),
        ({"generator": Y}, TypeError, "must be a function"),
        ({"generator": lambda rng: Y[1:]}, ValueError, r"shape \(20,\)"),
        ({"generator": lambda rng: {"x": Y}}, ValueError, r"observed \['y'\]"),
        ({"generator": lambda rng: Y * np.nan}, ValueError, "NaN"),
        ({"model": fixed(), "checks": lambda _: 7}, TypeError, "returned 7"),
        ({"alpha": 5}, ValueError, "not a level"),
        ({"folder": os.path.dirname(__file__)}, ValueError, "no study"),
        ({"folder": __file__}, ValueError, "is a file"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        mc.calibration_study(**{"model": MODEL, "n_datasets": 2} | options)
