"""Add a result to the fit that it describes."""

from typing import Any

import xarray as xr

from modelcheck.results.base import GROUP, Result


def require_extendable(idata: Any, extend: bool) -> None:
    """Refuse, before any work is done, a fit that cannot take the result."""
    if extend and not isinstance(idata, xr.DataTree):
        raise TypeError(
            "extend_inferencedata=True needs idata as a DataTree in memory, not "
            f"{type(idata).__name__}. Open it first, or save result.to_datatree() yourself."
        )


def stored_in[R: Result](idata: Any, result: R, extend: bool) -> R:
    """Return ``result``, after putting it in ``idata`` as the group ``model_check`` if asked."""
    if extend:
        idata[GROUP] = result.to_datatree()
    return result
