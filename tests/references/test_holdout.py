"""Rows that the fit never saw."""

import numpy as np
import pymc as pm
import pytest

import modelcheck as mc
from tests.bounds import assert_false_alarms, assert_power
from tests.helpers import grouped_fit, grouped_model, quick


def test_holdout_rows_of_seen_and_unseen_groups(rng):
    group, new_group = np.arange(100) % 20, np.arange(70) % 45
    model, pvalues = grouped_model(group), {1: [], 1.8: []}
    for noise in [1] * 80 + [1.8] * 20:
        effects = rng.normal(0, 2, 45)
        pm.set_data({"response": (y := effects[group] + rng.normal(size=100))}, model=model)
        new = {"group": new_group, "response": effects[new_group] + noise * rng.normal(size=70)}
        result = quick(grouped_fit(y, group, rng), model, rng, kind="holdout", holdout=new)
        pvalues[noise].append(result.pvalue)
    assert_false_alarms(pvalues[1])
    assert_power(pvalues[1.8], 0.7)
    assert (result.n_observations, result.calibration) == (70, "approximate")
    assert model["response"].get_value().tolist() == y.tolist()
    for holdout, message in [
        ({"response": y[:9]}, "lacks 'group'"),
        ({"response": y, "group": group}, "training values"),
        ({"response": y[:9], "group": group[:8]}, "different numbers of rows"),
        ({"response": y[:9], "group": group[:9] - 1}, "unseen groups from 20 up"),
        ({"y": y}, "pm.Data are"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(grouped_fit(y, group, rng), model, rng, kind="holdout", holdout=holdout)


@pytest.mark.parametrize("family", ["ar", "gp"])
def test_holdout_conditions_on_the_training_rows(rng, family):
    times, y = np.arange(30.0)[:, None], np.full(30, 5.0)
    with pm.Model() as model:
        response = pm.Data("response", y[:20])
        if family == "ar":
            pm.AR("y", [0.9], 0.1, init_dist=pm.Normal.dist(), observed=response)
        else:
            cov = pm.gp.cov.Exponential(1, -0.5 / np.log(0.9)) * (0.01 / 0.19)
            pm.gp.Marginal(cov_func=cov).marginal_likelihood(
                "y", pm.Data("t", times[:20]), response, sigma=1e-4
            )
    holdout = {"response": y[20:]} | ({"t": times[20:]} if family == "gp" else {})
    options = {"model": model, "kind": "holdout", "holdout": holdout, "random_seed": 0}
    null = mc.pvalue(None, lambda y: y[0] + 0 * y[9], **options).null_distribution
    assert [float(null.mean()), float(null.std())] == pytest.approx([4.5, 0.1], abs=0.01)
    assert mc.check(None, **options).n_observations == 10
