"""Calls that overlap leave the process's settings as they were."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import modelcheck as mc
from modelcheck.runtime.settings import keeping_warnings
from tests.examples import curved_data, regression


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def with_a_model(statistic):
    idata, model = regression(curved_data()[2][:20])
    mc.pvalue(idata, statistic, model=model, kind="posterior", n_replicates=100)


def on_arrays(statistic):
    mc.bootstrap((np.arange(9),), statistic, n_resamples=20, method="percentile")


@pytest.mark.parametrize("call", [with_a_model, on_arrays])
def test_the_call_that_starts_first_may_end_first(call):
    inside, done = [Event(), Event()], Event()

    def run(i):
        def statistic(y):
            if not inside[i].is_set():
                # As a library does that silences its own warnings.
                with warnings.catch_warnings(record=True, action="ignore"):
                    inside[i].set()
                    assert (inside[1], done)[i].wait(60)
            return y.mean()

        assert i == 0 or inside[0].wait(60)
        call(statistic)
        done.set()

    call(np.mean)
    with threadpool_limits(2), warnings.catch_warnings(record=True, action="always") as seen:
        before = list(warnings.filters), blas_threads()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, range(2)))
        assert (warnings.filters, blas_threads()) == before
        warnings.warn("still heard", stacklevel=1)
    assert str(seen[-1].message) == "still heard"


def test_a_filter_that_the_user_adds_during_one_call_stays():
    with warnings.catch_warnings():
        with keeping_warnings(), ThreadPoolExecutor(1) as pool:
            pool.submit(warnings.simplefilter, "error", BytesWarning).result()
        assert warnings.filters[0][:3] == ("error", None, BytesWarning)
