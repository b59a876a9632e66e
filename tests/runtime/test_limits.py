"""A request that cannot fit is refused before any work, with the limit and the way round it."""

import numpy as np
import pytest

import modelcheck as mc
from tests.runtime.test_executors import CALLS, fitted


class Unused:
    def submit(self, call):
        raise AssertionError("Work was started.")


@pytest.mark.parametrize("name", ["check", "pvalue", "mmd_check", "ksd_check", "compare"])
def test_a_billion_replicates(name):
    idata, model = fitted()
    arguments = {"pvalue": (idata, "max"), "compare": ({"a": fitted(), "b": fitted()},)}
    options = {} if name == "compare" else {"model": model}
    with pytest.raises(ValueError, match=r"n_replicates=1,000,000,000 .* Use .* to 1,000,000\."):
        getattr(mc, name)(
            *arguments.get(name, [idata]), n_replicates=10**9, executor=Unused(), **options
        )


@pytest.mark.parametrize(
    "name", ["mmd_test", "ksd_test", "permutation_test", "bootstrap", "estimate_class_priors"]
)
def test_a_billion_resamples(name):
    with pytest.raises(ValueError, match=r"n_resamples=1,000,000,000 .* Use .* to [\d,]+\."):
        CALLS[name](n_resamples=10**9, executor=Unused())


def test_a_billion_data_sets():
    with pytest.raises(ValueError, match=r"n_datasets=1,000,000,000 .* to 100,000\."):
        mc.calibration_study(fitted()[1], n_datasets=10**9, executor=Unused())


@pytest.mark.parametrize("name", ["mmd_test", "ksd_test"])
def test_the_exact_method_on_ten_million_rows(name):
    x = np.random.default_rng(0).random(10_000_000)
    other = x if name == "mmd_test" else np.negative
    with pytest.raises(ValueError, match=r"at most [\d,]+ rows.*method='approximate'"):
        getattr(mc, name)(x, other, method="exact", executor=Unused())
