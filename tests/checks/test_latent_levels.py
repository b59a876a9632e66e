"""A free variable checked against its own prior."""

import numpy as np
import pymc as pm

from tests.bounds import assert_false_alarms
from tests.helpers import first, grouped_fit, grouped_model, quick


def test_a_latent_level_is_checked_against_its_prior(rng):
    group = np.arange(600) % 60
    model = grouped_model(group)

    def result(effects):
        pm.set_data({"response": (y := effects[group] + rng.normal(size=600))}, model=model)
        return quick(grouped_fit(y, group, rng), model, rng, var_names="effect")

    assert_false_alarms([result(rng.normal(size=60)).pvalue for _ in range(40)], conservative=True)
    odd = result(np.append(rng.normal(size=59), 9))
    assert odd.pvalue < 0.05
    assert odd.calibration == "conservative"
    assert odd.worst_observations().label[0] == "effect[c59]"


def test_an_omitted_group_level_covariate_is_found(rng):
    group, level = np.arange(240) % 60, rng.normal(size=60)
    y = (0.7 * level + 0.4 * rng.normal(size=60))[group] + rng.normal(size=240)
    model = grouped_model(group)
    pm.set_data({"response": y}, model=model)
    assert first(quick(grouped_fit(y, group, rng), model, rng, by={"uranium": level[group]})) == (
        "mean",
        "uranium",
    )
