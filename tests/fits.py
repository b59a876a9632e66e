"""Small models whose posterior is known exactly, so that many fits cost nothing."""

import numpy as np
import pymc as pm
from scipy import optimize

from modelcheck.model.graph.nodes import graph_of
from modelcheck.model.graph.objective import Objective
from modelcheck.model.inputs.observed import observed_values
from tests.zoo import as_fit


def linear_model(x, y, **coords):
    """Regress on the columns of ``x`` with flat priors on the coefficients and on log sigma."""
    dims = next(iter(coords), None)
    with pm.Model(coords=coords) as model:
        mu = pm.Flat("a")
        for name, values in x.items():
            mu = mu + pm.Flat(f"b_{name}") * pm.Data(name, values, dims=dims)
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        pm.Normal("y", mu, sigma, observed=pm.Data("response", y, dims=dims), dims=dims)
    return model


def linear_fit(x, y, rng, size=400):
    design = np.column_stack([np.ones(len(y)), *x.values()])
    inverse = np.linalg.inv(design.T @ design)
    best = inverse @ design.T @ y
    variance = np.sum((y - design @ best) ** 2) / rng.chisquare(len(y) - len(best), size)
    noise = rng.normal(size=(size, len(best))) @ np.linalg.cholesky(inverse).T
    coefficients = best + noise * np.sqrt(variance)[:, None]
    names = ["a", *(f"b_{name}" for name in x)]
    return as_fit(
        {**dict(zip(names, coefficients.T, strict=True)), "log_sigma": np.log(variance) / 2}
    )


def linear(x, y, seed=0, size=400, **coords):
    return linear_fit(x, y, np.random.default_rng(seed), size), linear_model(x, y, **coords)


def repeated(test, response, count, x=None, seed=0):
    """Apply ``test(idata, model, rng)`` to ``count`` data sets from ``response(rng)``."""
    rng, x = np.random.default_rng(seed), x or {}
    model, found = linear_model(x, response(rng)), []
    for _ in range(count):
        y = response(rng)
        pm.set_data({"response": y}, model=model)
        found.append(test(linear_fit(x, y, rng), model, rng))
    return found


def intercepts_draws(y, columns, group, rng, size=400):
    """Gibbs-sample sigma, tau, the intercept with the slopes, and the groups' effects.

    The priors are flat on the coefficients, on tau and on log sigma.
    """
    n_fixed, n_groups = 1 + len(columns), group.max() + 1
    design = np.column_stack([np.ones(len(y)), *columns, np.eye(n_groups)[group]])
    y, squares, sigma, tau, draws = np.asarray(y), design.T @ design, 1.0, 1.0, []
    for _ in range(60 + 3 * size):
        precision = squares / sigma**2 + np.diag([0] * n_fixed + [tau**-2] * n_groups)
        noise = np.linalg.cholesky(precision) @ rng.normal(size=len(precision))
        b = np.linalg.solve(precision, design.T @ y / sigma**2 + noise)
        sigma = np.sqrt(np.sum((y - design @ b) ** 2) / rng.chisquare(len(y)))
        tau = np.sqrt(np.sum(b[n_fixed:] ** 2) / rng.chisquare(n_groups - 1))
        draws.append([sigma, tau, *b])
    sigma, tau, b, effect = np.split(np.array(draws[60::3]), [1, 2, 2 + n_fixed], axis=1)
    return sigma[:, 0], tau[:, 0], b, effect


def grid_fit(log_density, grids, rng, size=400):
    """Draw from a posterior on a fine grid. ``log_density`` takes one array for each name."""
    mesh = [axis.ravel() for axis in np.meshgrid(*grids.values())]
    logp = log_density(*mesh)
    weights = np.exp(logp - logp.max())
    cells = rng.choice(len(weights), size, p=weights / weights.sum())
    return {
        name: axis[cells] + (grid[1] - grid[0]) * rng.uniform(-0.5, 0.5, size)
        for (name, grid), axis in zip(grids.items(), mesh, strict=True)
    }


def laplace_fit(model, rng, size=400):
    """Draw from the normal approximation, for models with many observations and no transforms."""
    names = [rv.name for rv in model.free_RVs]
    slope = model.compile_dlogp(mode="FAST_COMPILE")
    point, steps = np.zeros(len(names)), 1e-5 * np.eye(len(names))

    def gradient(at):
        return slope(dict(zip(names, at, strict=True)))

    for _ in range(8):
        covariance = np.linalg.inv(
            [(gradient(point - h) - gradient(point + h)) / 2e-5 for h in steps]
        )
        point = point + covariance @ gradient(point)
    draws = rng.multivariate_normal(point, (covariance + covariance.T) / 2, size)
    return as_fit(dict(zip(names, draws.T, strict=True)))


def normal_approximation(model, rng, size=400):
    """Draw from the normal approximation on the unconstrained scale, without compiling."""
    graph = graph_of(model)
    start = {
        rv.name: np.asarray(
            pm.distributions.distribution.support_point(rv).eval(mode="FAST_COMPILE"), float
        )[None]
        for rv in model.free_RVs
    }
    target = Objective(
        graph,
        observed_values(graph),
        graph.free,
        list(graph.nodes.values()),
        start,
        jacobian=graph.free,
    )

    def loss(point):
        value, gradient = target(point[None], start)
        return -value[0], -gradient[0]

    mode = optimize.minimize(loss, target.pack(start)[0], jac=True, method="BFGS").x
    steps = 1e-5 * np.eye(len(mode))
    curvature = (target(mode - steps, start)[1] - target(mode + steps, start)[1]) / 2e-5
    draws = rng.multivariate_normal(mode, np.linalg.inv((curvature + curvature.T) / 2), size)
    return as_fit(target.unpack(draws, start))


def nuts(model, seed=0, **options):
    options = {"chains": 2, "cores": 1, "tune": 500, "draws": 500} | options
    return pm.sample(
        model=model,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        **options,
    )
