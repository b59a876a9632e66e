"""Long columns of any type, as arrays that netCDF and zarr return unchanged."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelcheck.runtime.arguments import Array


class StoredColumn(NamedTuple):
    """Numbers and dates as they are, or anything else as codes into ``levels``.

    ``dtype`` names the type of levels that are stored as text, if they are not text.
    """

    name: str
    values: Array
    levels: Array | tuple[str, ...] | None = None
    dtype: str = ""

    @classmethod
    def of(cls, name: str, values: Any) -> "StoredColumn":
        if _is_plain(values):
            return cls(name, np.asarray(values))
        is_coded = isinstance(values, pd.Categorical)
        codes, levels = (values.codes, values.categories) if is_coded else pd.factorize(values)
        if isinstance(levels.dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
            return cls(name, codes, tuple(map(_text, levels)), str(levels.dtype))
        levels = pd.Index(np.asarray(levels)).infer_objects()
        return cls(name, codes, levels.values if _is_plain(levels) else tuple(map(_text, levels)))

    def restored(self) -> Any:
        """Return the values. Whatever had levels comes back as a Categorical."""
        if self.levels is None:
            return self.values
        # Unlike things may be written alike, as 1 and "1" are.
        merged, index = pd.factorize(pd.Index(self.levels, tupleize_cols=False))
        codes = np.append(merged, -1)[self.values]
        return pd.Categorical.from_codes(codes, index.astype(self.dtype or index.dtype))


def _is_plain(values: Any) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM"


def _text(label: object) -> str:
    """Half of a surrogate pair can be neither printed nor drawn, and a null ends a C string."""
    return str(label).encode(errors="backslashreplace").decode().replace("\0", r"\x00")
