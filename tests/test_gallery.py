"""Each example of the gallery shows the diagnosis that its heading names."""

import re
from pathlib import Path

import numpy as np
import pymc as pm

import modelcheck as mc
from modelcheck.diagnoses.catalogue import FAMILIES
from tests.fits import intercepts_draws, normal_approximation
from tests.zoo import as_fit

PAGE = Path(__file__).parents[1] / "docs" / "gallery.md"


def approximate_fit(model, rng):
    """Stand in for the sampler, since compiling one for each example would take minutes."""
    if "effect" not in model.named_vars:
        return normal_approximation(model, rng)
    # The joint mode of a hierarchy is at no spread, so it is sampled by Gibbs.
    [name] = {data.name for data in model.data_vars} - {"clinic"}
    y, x = model.rvs_to_values[model["y"]].data, model[name].get_value()
    sigma, tau, b, effect = intercepts_draws(y, [x], model["clinic"].get_value(), rng)
    return as_fit(
        {"a": b[:, 0], f"b_{name}": b[:, 1], "sigma": sigma, "tau": tau, "effect": effect}
    )


def test_every_diagnosis_is_shown_as_the_first_cause(monkeypatch):
    rng, shown = np.random.default_rng(0), []
    monkeypatch.setattr(pm, "sample", lambda model, **_: approximate_fit(model, rng))
    monkeypatch.setattr(mc, "plot_check", lambda result, **_: shown.append(result.causes[0]))
    text, names = PAGE.read_text(), {}
    for example in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(example, names)
    headings = re.findall(r"^### (.*)", text, re.MULTILINE)
    assert [cause.diagnosis for cause in shown] == headings
    assert set(headings) == {d.name for family in FAMILIES.values() for d in family.diagnoses}
