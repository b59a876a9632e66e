"""How often a check of the prior names the right prior, and how often it blames a sound one.

Run it with ``python -m tests.studies.priors [data sets]``.

Parameters are drawn from sensible priors, and data from those. One prior at a time is then made a
thousand times too wide (thirty on a log or logit scale), or narrowed to miss the truth.
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.special import expit, softmax

import modelcheck as mc

N, GROUPS = 80, 10


@dataclass(frozen=True)
class Scenario:
    """A family, and the sd of each of its sensible priors. ``a`` is the intercept."""

    family: str
    priors: dict[str, float]
    effects: str = ""

    @property
    def has_units(self):
        return self.family in ("normal", "student")


SCENARIOS = {
    "normal": Scenario("normal", {"a": 2, "b": 1, "sigma": 1}),
    "Student's t": Scenario("student", {"a": 2, "b": 1, "sigma": 1}),
    "log-normal": Scenario("lognormal", {"a": 1, "b": 0.5, "sigma": 0.5}),
    "Poisson": Scenario("poisson", {"a": 1.5, "b": 0.5}),
    "negative binomial": Scenario("negative binomial", {"a": 1.5, "b": 0.5}),
    "logistic": Scenario("bernoulli", {"a": 1.5, "b": 1}),
    "binomial": Scenario("binomial", {"a": 1.5, "b": 1}),
    "categorical": Scenario("categorical", {"a": 1.5, "b": 1}),
    "centred": Scenario("normal", {"a": 2, "b": 1, "sigma": 1, "tau": 1}, "centred"),
    "non-centred": Scenario("normal", {"a": 2, "b": 1, "sigma": 1, "tau": 1}, "offsets"),
    "Poisson groups": Scenario("poisson", {"a": 1.5, "b": 0.5, "tau": 0.5}, "offsets"),
}


def build(scenario, rng, *, wide="", narrow="", unit=1.0):
    """Simulate data, and return their model with at most one faulty prior."""
    unit = unit if scenario.has_units else 1.0
    x, group, family = rng.normal(size=N), np.arange(N) % GROUPS, scenario.family
    sds = {name: sd * unit for name, sd in scenario.priors.items()}
    true = {name: sd * rng.normal() for name, sd in sds.items()}
    if narrow:
        true[narrow] = 2 * sds[narrow]
        sds[narrow] /= 20
    if wide:
        sds[wide] *= 1000 if scenario.has_units else 30
    eta = true["a"] + true["b"] * x + true.get("tau", 0) * rng.normal(size=GROUPS)[group]
    noise = abs(true.get("sigma", 0))
    with pm.Model() as model:
        a, b = (pm.Normal(name, 0, sds[name]) for name in "ab")
        scales = {name: pm.HalfNormal(name, sds[name]) for name in sds if name not in "ab"}
        if scenario.effects == "centred":
            a = pm.Normal("u", a, scales["tau"], shape=GROUPS)[group]
        elif scenario.effects:
            a = a + (scales["tau"] * pm.Normal("z", shape=GROUPS))[group]
        mu, sigma = a + b * pm.Data("x", x), scales.get("sigma")
        if family == "normal":
            pm.Normal("y", mu, sigma, observed=rng.normal(eta, noise))
        elif family == "student":
            pm.StudentT("y", 4, mu=mu, sigma=sigma, observed=eta + noise * rng.standard_t(4, N))
        elif family == "lognormal":
            pm.LogNormal("y", mu, sigma, observed=rng.lognormal(eta, noise))
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(mu), observed=rng.poisson(np.exp(eta)))
        elif family == "negative binomial":
            alpha = rng.gamma(4, 1)
            y = rng.negative_binomial(alpha, alpha / (alpha + np.exp(eta)))
            pm.NegativeBinomial("y", pm.math.exp(mu), pm.Gamma("alpha", 4, 1), observed=y)
        elif family == "bernoulli":
            pm.Bernoulli("y", logit_p=mu, observed=rng.binomial(1, expit(eta)))
        elif family == "binomial":
            pm.Binomial("y", 12, logit_p=mu, observed=rng.binomial(12, expit(eta)))
        else:
            signs = np.array([0, 1, -1])
            y = rng.multinomial(1, softmax(eta[:, None] * signs, axis=1)).argmax(axis=1)
            pm.Categorical("y", logit_p=mu[:, None] * signs, observed=y)
    return model


def summary_of(model, seed, **options):
    [summary] = mc.check(
        None, model=model, kind="prior", random_seed=seed, progressbar=False, **options
    ).priors
    return summary


def trial(scenario, rng, **fault):
    model = build(scenario, rng, unit=10 ** rng.uniform(-6, 6), **fault)
    return summary_of(model, rng, n_replicates=200)


def study(scenario, size, rng):
    """Count outcomes over ``size`` data sets for each faulty prior, and twice that for none."""
    counts = Counter()
    for _ in range(2 * size):
        found = trial(scenario, rng)
        counts.update(sound=1, blamed=int(found.is_too_wide or bool(found.too_narrow)))
    for name in list(scenario.priors) * size:
        found = trial(scenario, rng, wide=name)
        counts.update(wide=1, said=int(found.is_too_wide))
        counts.update(widest=int((found.too_wide, found.too_narrow) == ((name,), ())))
        found = trial(scenario, rng, narrow=name)
        counts.update(narrow=1, rejected=int(found.is_rejected))
        counts.update(narrowest=int((found.too_wide, found.too_narrow) == ((), (name,))))
        counts.update(wrong=int(bool({*found.too_wide, *found.too_narrow} - {name})))
    return counts


def main(size=5):
    rng, total = np.random.default_rng(0), Counter()
    row = (
        "| {0} | {1[blamed]} of {1[sound]} | {1[said]} of {1[wide]} | {1[widest]} | "
        "{1[rejected]} of {1[narrow]} | {1[narrowest]} | {1[wrong]} |"
    )
    print("| Model | Sound: blamed | Wide: said | named | Narrow: rejected | named | wrong |")
    for name, scenario in SCENARIOS.items():
        total.update(counts := study(scenario, size, rng))
        print(row.format(name, counts), flush=True)
    print(row.format("All", total))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
