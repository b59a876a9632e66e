"""Files that CmdStan, CmdStanPy's converter and NumPyro wrote. fits/make.py says how."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import modelcheck as mc
from modelcheck.cli import main

FITS = Path(__file__).parent / "fits"
NAMES = ("cmdstanpy", "cmdstanpy_grouped", "numpyro")
pytestmark = pytest.mark.filterwarnings("ignore::modelcheck.results.comparison.ComparisonWarning")


def opened(name="cmdstanpy"):
    return xr.load_datatree(FITS / f"{name}.nc")


def with_posterior(tree, change):
    tree["posterior"] = change(tree["posterior"].to_dataset())
    return tree


@pytest.mark.parametrize("name", NAMES)
def test_a_right_model_passes_and_a_wrong_value_is_found(name):
    result = mc.check(FITS / f"{name}.nc", random_seed=0)
    assert (result.n_observations, result.flagged) == (30, ())
    assert "leave-one-out" in str(result)
    assert "x" in [found.name for found in result.structure]
    tree = opened(name)
    tree["observed_data"]["y"].values[::3] += 8
    assert mc.check(tree, random_seed=0).flagged


def test_generated_quantities_are_found_in_the_posterior():
    left, grouped = (mc.check(FITS / f"{name}.nc", by="x", random_seed=0) for name in NAMES[:2])
    assert left.pvalue == grouped.pvalue
    assert "The replicates of y are posterior['y_rep']." in left.notes


def test_three_files_of_one_model_tie_at_the_exact_elpd():
    result = mc.compare({name: FITS / f"{name}.nc" for name in NAMES}, random_seed=0)
    tree = opened()
    y, design = tree["observed_data"].y.values, np.vander(tree["constant_data"].x.values, 2)
    # The leave-one-out predictive under flat priors is Student's t.
    hat = design @ np.linalg.pinv(design)
    residuals, kept = y - hat @ y, 1 - hat.diagonal()
    variance = (residuals @ residuals - residuals**2 / kept) / 26
    exact = stats.t.logpdf(residuals / kept, 26, scale=np.sqrt(variance / kept)).sum()
    np.testing.assert_allclose(result.table["elpd"], exact, atol=1)


@pytest.mark.parametrize(("mean", "noisy"), [("y_hat", "y_pred"), ("y_pred", "y_hat")])
def test_noise_tells_replicates_from_fitted_means(mean, noisy):
    tree = with_posterior(opened(), lambda x: x.rename(y_hat="mean", y_rep="noisy"))
    tree = with_posterior(tree, lambda x: x.rename(mean=mean, noisy=noisy))
    assert f"posterior[{noisy!r}]" in str(mc.check(tree, random_seed=0))


def test_fitted_means_with_an_effect_for_each_row_are_no_replicates(rng):
    def with_effects(posterior):
        effects = posterior.y_hat.copy(data=rng.normal(size=posterior.y_hat.shape))
        return posterior.drop_vars("y_rep").assign(u=effects, y_hat=posterior.y_hat + effects)

    with pytest.raises(ValueError, match="generated quantities hold y_rep"):
        mc.check(with_posterior(opened(), with_effects))


@pytest.mark.parametrize(
    ("name", "group", "remedy"),
    [
        ("cmdstanpy", "observed_data", r"from_cmdstanpy\(fit, observed_data="),
        ("numpyro", "posterior_predictive", r"posterior_predictive=Predictive\("),
    ],
)
def test_a_missing_group_gets_its_own_sampler_s_remedy(name, group, remedy):
    with pytest.raises(ValueError, match=remedy):
        mc.check(opened(name).drop_nodes(group))


@pytest.mark.parametrize("fit", [FITS / "line_1.csv", [str(FITS / "line_1.csv")], FITS])
def test_csv_files_say_how_to_convert_them(fit):
    with pytest.raises(ValueError, match=r"CmdStan CSV file.*from_csv.*from_cmdstanpy"):
        mc.check(fit)


def test_the_command_line_says_so_for_several_chains(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", *[str(FITS / "line_1.csv")] * 2])
    assert "from_cmdstanpy" in capsys.readouterr().err
