"""The leading features of a kernel on each covariate, and their products for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from modelcheck.runtime.arguments import Array
from modelcheck.stats.binning import Bins
from modelcheck.stats.kernels.radial import KERNELS, kernel_root

# On a covariate's normal scores. The first two features are then a line and a bend.
BANDWIDTH = 1.5
# A factor with more levels than this is a grouping, whose products would be mostly noise.
MOST_LEVELS = 12
# Each column costs a multiplication for each row of each data set.
_MOST_COLUMNS = 300


def centred_root(places: Array, counts: Array, bandwidth: float) -> Array:
    """Return the features (cells, k) of a Gaussian kernel on cells, less their mean over rows."""
    root = kernel_root(KERNELS["gaussian"], places, bandwidth)
    return root - counts @ root / counts.sum()


@dataclass(frozen=True)
class Leading:
    """One covariate's features (bins, k), each with its ``degree``. A factor's are all of one."""

    codes: Array
    table: Array
    degrees: Array

    @classmethod
    def of(cls, bins: Bins, count: int = 2) -> "Leading":
        shares = bins.counts / len(bins.codes)
        if bins.positions is None:
            root, count = np.eye(len(shares)) - shares, len(shares)
        else:
            root = centred_root(ndtri(bins.ranks), bins.counts, BANDWIDTH)
        axes = np.linalg.svd(root * np.sqrt(shares)[:, None], full_matrices=False).Vh
        table = root @ axes[: min(count, len(shares) - 1)].T
        size = table.shape[1]
        degrees = np.ones(size, int) if bins.positions is None else 1 + np.arange(size)
        return cls(bins.codes, table / np.sqrt(shares @ table[:, 0] ** 2), degrees)

    def at(self, rows: slice) -> Array:
        """Return the features of some rows, (k, rows)."""
        return self.table.T.astype(np.float32).take(self.codes[rows], axis=1)


@dataclass(frozen=True)
class Products:
    """The products of the features of each pair of the first ``n_paired`` covariates.

    Each of the ``columns`` (k, rows) has the numbers of its ``pair``, and their summed ``degrees``.
    """

    columns: Array
    pairs: Array
    degrees: Array
    n_paired: int

    @classmethod
    def of(cls, covariates: Sequence[Leading], rows: slice = slice(None)) -> "Products":
        widths = np.array([len(x.degrees) for x in covariates], int)
        totals = (widths.cumsum() ** 2 - (widths**2).cumsum()) / 2
        paired = covariates[: int(np.sum(totals <= _MOST_COLUMNS))]
        features = [x.at(rows) for x in paired]
        cells = [
            (a, b, i, j)
            for a, b in combinations(range(len(paired)), 2)
            for i, j in np.ndindex(widths[a], widths[b])
        ]
        columns = np.empty((len(cells), features[0].shape[1] if features else 0), np.float32)
        for column, (a, b, i, j) in zip(columns, cells, strict=True):
            np.multiply(features[a][i], features[b][j], out=column)
            column -= column.mean()
        degrees = [paired[a].degrees[i] + paired[b].degrees[j] for a, b, i, j in cells]
        pairs = np.array(cells, int).reshape(-1, 4)[:, :2]
        return cls(columns, pairs, np.array(degrees, int), len(paired))
