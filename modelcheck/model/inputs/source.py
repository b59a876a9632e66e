"""Accept a fit and a model in every form that users hold them."""

import os
import sys
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.model.inputs.foreign import refuse_unconverted

# As ``model``, this asks for stored replicates even inside a ``with model:`` block.
NO_MODEL = object()
_BAMBI_ROWS = "__obs__"


@dataclass(frozen=True)
class Formula:
    """A Bambi model as written, with its mean's ``terms`` and its family's ``parameters``."""

    main: str
    additionals: tuple[str, ...]
    family: str
    terms: tuple[str, ...]
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """A fit and its PyMC model, either of which may be missing.

    ``columns`` is the data frame behind a formula model, and ``predictors`` the columns it uses.
    ``notes`` say how the model differs from the one that was passed.
    """

    tree: xr.DataTree | None
    model: Any
    columns: Mapping[str, Any] = field(default_factory=dict)
    predictors: tuple[str, ...] | None = None
    formula: Formula | None = None
    notes: tuple[str, ...] = ()


def read_source(idata: Any, model: Any) -> Source:
    """Resolve ``idata`` and ``model``; ``model=None`` means the enclosing ``with model:`` block."""
    tree = open_fit(idata)
    if model is NO_MODEL:
        return Source(tree, None)
    if model is None:
        # No model can be open unless PyMC has been imported, and importing it is slow.
        pymc = sys.modules.get("pymc")
        model = pymc.Model.get_context(error_if_none=False) if pymc else None
        if model is None:
            return Source(tree, None)
    if type(model).__module__.startswith("bambi."):
        return _from_bambi(tree, model)
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "pymc_marketing" in packages:
        from modelcheck.model.inputs.marketing import unwrapped

        return Source(tree, *unwrapped(model))
    if not hasattr(model, "observed_RVs"):
        way = " Pass the pm.Model in which its graph was built." * ("pymc_extras" in packages)
        raise TypeError(
            f"model must be a PyMC or Bambi model, or one of pymc-marketing's, not "
            f"{type(model).__name__}.{way}"
        )
    posterior = None if tree is None else tree.children.get("posterior")
    if posterior is not None and posterior.attrs.get("modeling_interface") == "bambi":
        raise ValueError(
            "idata comes from Bambi, whose stored intercept is not that of its PyMC model. "
            "Pass the Bambi model itself as model=."
        )
    # A calibration study's copy of a Bambi model carries the data frame with it.
    return Source(tree, model, *getattr(model, "formula_data", ()))


def open_fit(idata: Any) -> xr.DataTree | None:
    """Return ``idata`` as a DataTree, opening it lazily if it is a netCDF or zarr path."""
    if idata is None or isinstance(idata, xr.DataTree):
        return idata
    refuse_unconverted(idata)
    if not isinstance(idata, str | os.PathLike):
        raise TypeError(
            f"idata must be an InferenceData (an xarray.DataTree) or the path of one, not "
            f"{type(idata).__name__}. pm.sample returns one, and arviz.from_dict builds one."
        )
    path = Path(idata)
    if not path.exists():
        raise ValueError(f"There is no file {str(path)!r}. Pass the path of a saved fit.")
    try:
        return xr.open_datatree(path, engine="zarr" if path.is_dir() else "h5netcdf")
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(
            f"{str(path)!r} is not a whole netCDF-4 file or zarr store ({error}). "
            "Save the fit again with idata.to_netcdf."
        ) from error


def divergence_note(tree: xr.DataTree) -> str | None:
    """Return a warning if the sampler diverged."""
    stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree.children else {}
    count = int(stats["diverging"].sum()) if "diverging" in stats else 0
    return f"The sampler had {count} divergences, so the draws may be biased." if count else None


def _from_bambi(tree: xr.DataTree | None, model: Any) -> Source:
    if not model.built:
        model = copy(model)
        model.build()
    if tree is not None and "posterior" in tree.children:
        # Bambi stores an uncentred intercept and drops the offsets; this undoes both.
        tree = model._re_center_intercept(_as_sampled(tree, model.backend.model))
    used: set[str] = set()
    complete = np.ones(len(model.data), bool)
    for component in model.conditional_parameters.values():
        design = component.design
        # With dropna=True the model keeps the whole frame, and fits the rows that are complete.
        complete &= model.data[design.data.columns].notna().all(axis=1).to_numpy()
        for matrix in (design.common, design.group):
            used.update(*(term.var_names for term in (matrix.terms.values() if matrix else ())))
    columns = {str(name): model.data[name][complete] for name in model.data.columns}
    likelihood = model.family.likelihood
    terms = tuple(model.conditional_parameters[likelihood.parent].terms)
    written = model.formula.main, tuple(model.formula.additionals), model.family.name
    formula = Formula(*written, terms, tuple(likelihood.params))
    return Source(
        tree, model.backend.model, columns, tuple(n for n in columns if n in used), formula
    )


def _as_sampled(tree: xr.DataTree, model: Any) -> xr.DataTree:
    """Leave out what Bambi has since computed for each row, outside its PyMC model.

    That may be for other data or without group effects, and it ignores censoring and weights.
    """
    posterior, free = tree["posterior"].to_dataset(), {rv.name for rv in model.free_RVs}
    added = [name for name, x in posterior.items() if _BAMBI_ROWS in x.dims and name not in free]
    posterior = posterior.drop_vars(added)
    if not any(_BAMBI_ROWS in x.dims for x in posterior.values()):
        posterior = posterior.drop_vars(_BAMBI_ROWS, errors="ignore")
    tree = tree.drop_nodes("log_likelihood", errors="ignore")
    tree["posterior"] = posterior
    return tree
