"""Write the fits in this folder. Run it here, with CmdStan, CmdStanPy, NumPyro and arviz-base.

The files came from CmdStan 2.39, CmdStanPy 2.0, NumPyro 0.22 and arviz-base 1.3. line_1.csv is the
first lines of what CmdStan itself writes for line.stan.
"""

import arviz_base as az
import cmdstanpy
import jax
import numpy as np
import numpyro
from numpyro.distributions import HalfNormal, Normal
from numpyro.infer import MCMC, NUTS, Predictive


def save(tree, name):
    encoding = {
        f"/{group}": {key: {"zlib": True} for key, x in tree[group].items() if x.size > 1000}
        for group in tree.children
    }
    tree.to_netcdf(name, engine="h5netcdf", encoding=encoding)


def line(x, y=None):
    a, b = numpyro.sample("a", Normal(0, 5)), numpyro.sample("b", Normal(0, 5))
    sigma = numpyro.sample("sigma", HalfNormal(5))
    with numpyro.plate("row", len(x)):
        numpyro.sample("y", Normal(a + b * x, sigma), obs=y)


rng = np.random.default_rng(0)
x = np.round(rng.normal(size=30), 2)
y = np.round(1 + 2 * x + rng.normal(size=30), 2)
data = {"N": 30, "x": x, "y": y}

fit = cmdstanpy.CmdStanModel(stan_file="line.stan").sample(
    data, chains=2, iter_warmup=300, iter_sampling=100, seed=1, sig_figs=4
)
save(az.from_cmdstanpy(fit, observed_data={"y": y}, constant_data={"x": x}), "cmdstanpy.nc")
groups = {"posterior_predictive": "y_rep", "log_likelihood": "log_lik", "observed_data": data}
save(az.from_cmdstanpy(fit, **groups), "cmdstanpy_grouped.nc")

mcmc = MCMC(NUTS(line), num_warmup=300, num_samples=100, num_chains=2, chain_method="sequential")
mcmc.run(jax.random.PRNGKey(0), x, y)
replicates = Predictive(line, mcmc.get_samples())(jax.random.PRNGKey(1), x)
groups = {"posterior_predictive": replicates, "constant_data": {"x": x}, "log_likelihood": True}
save(az.from_numpyro(mcmc, **groups), "numpyro.nc")
