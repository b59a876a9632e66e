"""ArviZ's leave-future-out cross-validation, with the refits that it asks for."""

import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np
import xarray as xr
from arviz_stats import SamplingWrapper, lfo_cv
from arviz_stats.utils import ELPDData

from modelcheck.model.inputs.predictive.base import Refits
from modelcheck.runtime.arguments import Array, require_finite

# Refits are cheap here, so they come well before the weights would fail.
_WORST_K = 0.4
_WORST_ERROR = 0.5


def leave_future_out(refits: Refits, given: int, rng: np.random.Generator) -> ELPDData:
    """Score each step after the first ``given`` by the posterior of the steps before it."""
    whole = _labelled(refits.steps())
    require_finite("The log-likelihood", whole.values, "Check that the model allows all the data.")
    fit = xr.DataTree.from_dict({"log_likelihood": whole.to_dataset(name="y")})
    wrapper = _Wrapper(refits, rng)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LFO-CV triggered")
        found = lfo_cv(fit, wrapper, given, 1, pointwise=True, k_threshold=_WORST_K)
    wrapper.sample(whole.sizes["time"])
    elpd = found.elpd_i.copy()
    # A step that surprises every draw gets far too low an average, and also forces a refit. The
    # evidence that was gained on the way to that refit is the true sum since the one before.
    for (start, _), (end, gain) in pairwise(wrapper.gains):
        error = gain - float(elpd[start - given : end - given].sum())
        elpd[end - given - 1] += error if error > _WORST_ERROR else 0
    total, se = float(elpd.sum()), float(np.sqrt(elpd.size * elpd.var()))
    p = found.p + found.elpd - total
    return replace(found, elpd=total, se=se, p=p, elpd_i=elpd, warning=not refits.mixed)


class _Wrapper(SamplingWrapper):
    """Its "data" are the number of steps to fit, and its "fit" their log-likelihood."""

    def __init__(self, refits: Refits, rng: np.random.Generator) -> None:
        super().__init__(refits)
        self._rng = rng
        self.gains: list[tuple[int, float]] = []

    def sel_observations(self, idx: Array) -> tuple[int, Array]:
        return int(idx[0]), idx

    def sample(self, modified_observed_data: int) -> Array:
        cutoff = modified_observed_data
        self.gains.append((cutoff, self.model.move_to(cutoff, self._rng)))
        return self.model.steps()

    def get_inference_data(self, fitted_model: Array) -> xr.DataTree:
        return xr.DataTree.from_dict({"posterior": _labelled(fitted_model).to_dataset(name="y")})

    def log_likelihood__i(self, excluded_obs: Array, idata__i: xr.DataTree) -> xr.DataArray:
        return idata__i["posterior"].to_dataset()["y"].isel(time=excluded_obs)


def _labelled(steps: Array) -> xr.DataArray:
    coords = {"chain": [0], "time": np.arange(steps.shape[1])}
    return xr.DataArray(steps[None], dims=("chain", "draw", "time"), coords=coords)
