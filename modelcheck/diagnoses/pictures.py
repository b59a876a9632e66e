"""What the pictures of several diagnoses share."""

import numpy as np
from scipy.special import ndtri

from modelcheck.diagnoses.base import BAND_PROB
from modelcheck.runtime.arguments import Array


def independent_band(information: Array) -> Array:
    """Return the band for independent normal estimates, each with this inverse variance.

    It serves pictures that are chosen after the search, for which no replicate was kept. A refit
    only narrows the true band.
    """
    return -ndtri((1 - BAND_PROB ** (1 / len(information))) / 2) / np.sqrt(information)
