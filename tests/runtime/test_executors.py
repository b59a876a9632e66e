"""Every executor gives the serial answer, gets the work once, and can be interrupted."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pymc as pm
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import modelcheck as mc
from modelcheck.runtime.blocks import run_blocks
from modelcheck.runtime.executors import local_cores
from modelcheck.runtime.streams import stream
from tests.benchmarks import models
from tests.zoo import as_fit, normal_logp

X, Y = np.random.default_rng(0).normal(size=(2, 600, 3))
PROBS = np.exp(2 * X) / np.exp(2 * X).sum(axis=1, keepdims=True)


@cache
def fitted(name="normal"):
    data = models.simulate("normal", 150)
    return models.fit(name, 150, data), models.build(name, 150, data)


def on_fit(function, *arguments, **options):
    return lambda **work: getattr(mc, function)(
        fitted()[0], *arguments, model=fitted()[1], n_replicates=200, **options, **work
    )


def draw_normal(mu, sigma, rng, size):
    return rng.normal(mu, sigma, size)


def with_likelihood(make, **work):
    with pm.Model() as model:
        make(pm.Normal("mu"), observed=X[:50, 0])
    idata = as_fit({"mu": np.random.default_rng(1).normal(X[:50, 0].mean(), 0.14, 400)})
    return mc.check(idata, model=model, n_replicates=200, **work)


CALLS = {
    "check": on_fit("check"),
    "check, prior": on_fit("check", kind="prior"),
    "check, SciPy's sampler": partial(with_likelihood, partial(pm.Cauchy, "y", beta=1)),
    "check, CustomDist": partial(
        with_likelihood,
        lambda mu, **k: pm.CustomDist("y", mu, 1.0, logp=normal_logp, random=draw_normal, **k),
    ),
    "check, no sampler": partial(
        with_likelihood, lambda mu, **k: pm.CustomDist("y", mu, 1.0, logp=normal_logp, **k)
    ),
    "pvalue": on_fit("pvalue", lambda y, params: y.max() - params["a"]),
    "mmd_check": on_fit("mmd_check"),
    "ksd_check": on_fit("ksd_check"),
    "compare": lambda **work: mc.compare(
        {name: fitted(name) for name in ("normal", "student")}, n_replicates=200, **work
    ),
    "mmd_test": partial(mc.mmd_test, X, Y),
    "mmd_test, approximate": partial(mc.mmd_test, X, Y, method="approximate"),
    "ksd_test": partial(mc.ksd_test, X, lambda x: -x),
    "ksd_test, PyMC": lambda **work: mc.ksd_test(X[:, 0], pm.Normal.dist(), **work),
    "permutation_test": partial(mc.permutation_test, (X[:, 0], Y[:, 0]), "mean_difference"),
    "bootstrap": partial(mc.bootstrap, (X[:, 0],), lambda x: x.std(), n_resamples=999),
    "estimate_class_priors": partial(
        mc.estimate_class_priors,
        PROBS[:300],
        validation_probs=PROBS[300:],
        validation_labels=(X + Y / 2)[300:].argmax(axis=1),
    ),
}


@pytest.mark.filterwarnings("ignore::modelcheck.results.comparison.ComparisonWarning")
@pytest.mark.parametrize("name", CALLS)
def test_every_executor_gives_the_serial_answer(name, client, processes):
    serial = CALLS[name](random_seed=3)
    with ThreadPoolExecutor(3) as threads:
        for executor in (threads, processes, client):
            assert CALLS[name](random_seed=3, executor=executor) == serial, executor


def uniform(task, rng):
    return rng.random()


def test_streams_are_named_by_seed_key_and_position(client):
    expected = [stream(5, 2, 7, i).random() for i in range(9)]
    for executor in (None, client, client.get_executor()):
        assert run_blocks(uniform, [None] * 9, seed=5, key=(2, 7), executor=executor) == expected


@pytest.mark.parametrize("kind", ["processes", "client"])
def test_the_work_is_not_sent_with_every_block(kind, request):
    executor, table, sent = request.getfixturevalue(kind), np.arange(50_000.0), []

    class Counting:
        def submit(self, call):
            sent.append(sum(len(x) for x in call.args if isinstance(x, bytes)))
            return executor.submit(call)

    found = run_blocks(lambda i, _: table[i], range(60), seed=0, executor=Counting())
    assert found == list(range(60))
    # Once for each of two workers, but the executor may hand a copy to the one that has it.
    assert table.nbytes < sum(sent) < 15 * table.nbytes


def blas_threads(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_block_has_one_core_and_the_limit_is_lifted_afterwards(processes):
    with threadpool_limits(2), ThreadPoolExecutor(3) as threads:
        before = blas_threads()
        for executor in (threads, processes):
            found = run_blocks(
                lambda *_: (blas_threads(), local_cores()), range(12), seed=0, executor=executor
            )
            assert found == [({1}, 1)] * 12
        assert blas_threads() == before


def test_a_killed_worker_does_not_change_the_answer(client, tmp_path):
    here, data = os.getpid(), (X[:200, 0],)

    def deadly_mean(x):
        # One worker dies, once, after some blocks are finished and before others have begun.
        if os.getpid() != here:
            with (tmp_path / "calls").open("a") as calls:
                calls.write(".")
                late = calls.tell() > 900
            if late and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return x.mean()

    call = partial(mc.bootstrap, data, deadly_mean, n_resamples=3000, batch=100, random_seed=1)
    assert call(executor=client) == call()
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2, timeout=300)


@pytest.mark.parametrize("kind", ["serial", "local", "processes", "client"])
def test_ctrl_c_abandons_the_remaining_blocks(kind, request, tmp_path):
    executor = None if kind in ("serial", "local") else request.getfixturevalue(kind)

    def slow(i, _):
        (tmp_path / str(i)).touch()
        time.sleep(0.05)

    def press():
        while len(list(tmp_path.iterdir())) < 4:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # Python ignores an interrupt that arrives while it is collecting earlier tests' garbage.
    gc.disable()
    request.addfinalizer(gc.enable)
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_blocks(slow, range(200), seed=0, executor=executor, threads=kind == "local")
    # The executor still works, and whatever was left in its queue has run by now.
    assert len(run_blocks(uniform, range(4), seed=0, executor=executor)) == 4
    assert len(list(tmp_path.iterdir())) < 100 + 2 * local_cores()


def test_a_blocks_error_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        run_blocks(lambda i, _: 1 / i, [1, 0, 2], seed=0, executor=client)


def test_what_cannot_be_an_executor_or_be_sent_to_one_is_refused(client):
    for wrong in (4, "dask", ThreadPoolExecutor):
        with pytest.raises(TypeError, match="executor must be"):
            run_blocks(uniform, [1], seed=0, executor=wrong)
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent"):
        run_blocks(lambda *_: lock.locked(), [1], seed=0, executor=client)
