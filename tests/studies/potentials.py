"""Survival models that are written with a Potential: ``python -m tests.studies.potentials``."""

import numpy as np
import pymc as pm
from scipy import stats

import modelcheck as mc
from tests.zoo import as_fit

N_ROWS, N_NULL, N_FAULTY = 100, 200, 30


def by_hand(rate, time, event):
    pm.Exponential("life", rate, observed=time[event])
    pm.Potential("survivors", -rate * time[~event])


def by_switch(rate, time, event):
    law, time, event = pm.Exponential.dist(rate), pm.Data("time", time), pm.Data("event", 1 * event)
    pm.Potential("life", pm.math.switch(event, pm.logp(law, time), pm.logccdf(law, time)))


def rejections(likelihood, shape, count):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(count):
        life, stop = rng.weibull(shape, N_ROWS), rng.uniform(0.5, 2.5, N_ROWS)
        time, event = np.minimum(life, stop), life < stop
        with pm.Model() as model:
            likelihood(pm.Exponential("rate", 1), time, event)
        fit = as_fit({"rate": rng.gamma(1 + event.sum(), 1 / (1 + time.sum()), 400)})
        hits += mc.check(fit, model=model, n_replicates=200, random_seed=rng).pvalue <= 0.05
    return hits


if __name__ == "__main__":
    for likelihood in (by_hand, by_switch):
        alarms = rejections(likelihood, 1.0, N_NULL)
        low, high = stats.binomtest(alarms, N_NULL).proportion_ci()
        found = rejections(likelihood, 1.6, N_FAULTY)
        print(
            f"{likelihood.__name__}: false alarms {alarms / N_NULL:.3f} ({low:.3f} to {high:.3f}); "
            f"a rising hazard found in {found} of {N_FAULTY}"
        )
