"""A model's twin holds simulated data just as the same model built on them would."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

from modelcheck.model.design.columns import columns_of
from modelcheck.model.inputs.reading import read_subjects
from modelcheck.model.twin.simulation import Twin, read_blueprint
from tests.zoo import ZOO, simulated

pytestmark = pytest.mark.filterwarnings("ignore:Data in", "ignore:No safe default")

X, Y = np.random.default_rng(0).normal(size=(2, 30))


def simulate(model, **truth):
    blueprint, truth = read_blueprint(model, None, truth.get("params"), "auto")
    twin, rng = Twin(blueprint), np.random.default_rng(1)
    params = twin.parameters(truth, rng)
    twin.hold(data := twin.simulate(params, rng))
    return twin, params, data


def covariates(model):
    [subject] = read_subjects(None, model, None, seed=0, need_fit=False)
    return [column.name for column in columns_of(subject)]


@pytest.mark.parametrize("name", ["poisson", "censored", "observed_parent", "named_dims"])
def test_the_twins_density_is_that_of_a_model_built_on_the_new_data(name):
    model = simulated(name, seed=0)[0]
    twin, _, data = simulate(model)
    assert not np.array_equal(data["y"], twin.observed["y"])
    with pm.Model() as rebuilt:
        ZOO[name](data.get)
    point = {value.name: np.array(0.1) for value in model.value_vars}
    found, expected = (m.compile_logp(mode="FAST_COMPILE")(point) for m in (twin.model, rebuilt))
    assert found == pytest.approx(expected)
    assert Twin(read_blueprint(model, None, None, "auto")[0]).observed["y"].tolist() == (
        twin.observed["y"].tolist()
    )


def test_a_child_is_drawn_given_its_simulated_parent():
    _, params, data = simulate(simulated("observed_parent", seed=0)[0])
    assert np.std(data["k"] - params["c"] * data["y"]) < 1.5 * params["s"]


@pytest.mark.parametrize("form", [lambda y: y, lambda y: 2 * y])
def test_the_real_response_does_not_linger_as_a_covariate(form):
    with pm.Model() as model:
        mu = pm.Normal("b") * pm.Data("x", X)
        pm.Normal("y", mu, observed=form(pm.Data("response", Y)))
    assert covariates(simulate(model)[0].model) == covariates(model) == ["x"]
    np.testing.assert_array_equal(model["response"].get_value(), Y)


@pytest.mark.parametrize("joint", [False, True])
def test_missing_values_stay_missing(joint):
    y = np.where(np.arange(30) % 7 == 0, np.nan, Y).reshape(15, 2)
    with pm.Model() as model:
        law = (pm.MvNormal, np.eye(2) + 0.5) if joint else (pm.Normal, 1.0)
        law[0]("y", pm.Normal("mu", shape=2), law[1], observed=y)
    twin, _, data = simulate(model)
    assert data["y_observed"].shape == (25,)
    whole = np.arange(30.0).reshape(15, 2)
    assert twin.read(whole, twin.example)["y_observed"].tolist() == whole[~np.isnan(y)].tolist()


def test_what_params_leaves_out_is_drawn_given_the_rest():
    _, params, _ = simulate(simulated("centred", seed=0)[0], params={"tau": 100})
    assert params["tau"] == 100
    assert 40 < params["effect"].std() < 200


def test_a_lagged_response_is_noted():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * Y[:-1], observed=Y[1:])
    assert "computed from y itself" in read_blueprint(model, None, None, "auto")[0].notes[0]


def test_what_cannot_be_simulated_is_refused():
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), observed=Y)
    with pytest.raises(ValueError, match=r"'mu' is flat.*idata="):
        simulate(flat)
    with pytest.raises(TypeError, match="random="):
        simulate(simulated("custom_logp", seed=0)[0])
    with pm.Model() as censored:
        bounds = np.where(X > 0, Y, np.inf)
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), upper=bounds, observed=Y)
    with pytest.raises(ValueError, match="bounds of 'y' were taken from its values"):
        simulate(censored)


def test_a_bambi_model_keeps_its_columns():
    import bambi

    model = bambi.Model("y ~ x + (1|g)", pd.DataFrame({"y": Y, "x": X, "g": list("abc") * 10}))
    twin, _, data = simulate(model)
    assert covariates(twin.model)[:2] == ["x", "g"]
    assert not np.array_equal(data["y"], Y)
    assert not model.built
