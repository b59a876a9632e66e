"""Seeds, and the independent random streams under one seed."""

from enum import IntEnum, unique
from numbers import Integral

import numpy as np

type RandomSeed = int | np.random.Generator | None


@unique
class Stream(IntEnum):
    """The streams of a model check. Changing a number changes every seeded result that uses it."""

    BLOCKS = 0
    LATER_BLOCKS = 1
    ANCHORS = 10
    REFERENCE_DRAWS = 20
    CURVATURE = 30
    PILOT = 40
    STEIN_FRAME = 41
    UNFITTED = 42
    LANDMARKS = 50
    COMPARISON = 60
    VARIABLE = 70
    MORE_REPLICATES = 71
    EFFECTS = 72
    SHAPES_ONLY = 80
    CENSORING = 90
    ROWS = 91
    RECOVERED = 92
    PRIOR_SUMMARY = 95
    PRIOR_PILOT = 96
    PORTRAIT = 110


@unique
class KernelStream(IntEnum):
    """The streams of a kernel test on arrays."""

    RESAMPLES = 1
    FRAME = 2
    BANDWIDTHS = 3
    SPLIT = 4
    PLANE = 5
    LANDMARKS = 6
    BAND = 7
    COVER = 8


@unique
class BootstrapStream(IntEnum):
    """The streams of the bootstrap, besides that of its blocks."""

    JACKKNIFE = 1
    STANDARD_ERROR = 2
    RANGE = 3


@unique
class PriorsStream(IntEnum):
    """The streams of an estimate of class priors."""

    INTERVALS = 0
    TEST = 1


@unique
class StudyStream(IntEnum):
    """The streams of one data set in a calibration study."""

    DATA = 0
    FIT = 1
    CHECK = 2


def resolve_seed(random_seed: RandomSeed) -> int:
    """Return an integer that repeats the run when passed as ``random_seed``."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**53))
    if not isinstance(random_seed, Integral):
        raise TypeError(
            f"random_seed must be an integer, a Generator or None, not {random_seed!r}."
        )
    if random_seed < 0:
        raise ValueError(f"random_seed={random_seed} is negative. Use an integer from 0 up.")
    return int(random_seed)


def stream(seed: int, *key: int) -> np.random.Generator:
    """Return the independent random stream that ``key`` names under ``seed``."""
    # The leading tag keeps streams apart from those of a user who seeds with the same number.
    return np.random.Generator(
        np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(7331, *key)))
    )
