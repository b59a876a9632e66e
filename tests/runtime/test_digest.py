"""The hash by which a folder knows its study."""

import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from modelcheck.runtime.digest import digest


class Settings:
    def __init__(self, nu):
        self.nu = nu


def reading(value):
    return lambda rng: value


@pytest.mark.parametrize(
    "make",
    [
        float,
        stats.t,
        Settings,
        lambda k: stats.t(k).rvs,
        lambda k: (stats.t if k == 3 else stats.chi2)(5),
        lambda k: SimpleNamespace(nu=k),
        lambda k: partial(np.quantile, q=1 / k),
        lambda k: pd.DataFrame({"x": [k], "site": ["a"]}),
        lambda k: xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": ("draw", [k])})}),
    ],
)
def test_a_function_counts_with_what_it_reads(make):
    assert digest(reading(make(3))) == digest(reading(make(3))) != digest(reading(make(4)))


nested = st.recursive(st.integers(0, 2) | st.text("ab", max_size=2), st.lists, max_leaves=4)


@given(nested, nested)
def test_only_equal_values_share_a_digest(a, b):
    assert (digest(a) == digest(b)) == (a == b)


def test_the_digest_is_the_same_in_another_process():
    code = (
        "from modelcheck.runtime.digest import digest; import numpy as np; x = np.arange(3);"
        "print(digest(lambda name: name in {'a', 'b', 'c'} and x))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second
