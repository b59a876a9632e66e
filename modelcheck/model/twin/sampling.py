"""Fit one model to data set after data set."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from modelcheck.model.inputs.convergence import require_mixed
from modelcheck.model.inputs.fitted import fitted_subjects
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.inputs.source import read_source
from modelcheck.model.internals import assign_step_methods
from modelcheck.model.twin.simulation import Blueprint, Data, Twin
from modelcheck.runtime.arguments import one_of
from modelcheck.runtime.executors import local_cores

# Neither a twin nor PyTensor may be used by two threads at once. nutpie's sampling needs neither.
LOCK = threading.RLock()

_MOST_KEPT = 2
_twins: dict[bytes, Twin] = {}
_compiled: dict[bytes, Any] = {}


class FitError(Exception):
    """The sampler failed on one data set."""


class UnmixedError(FitError):
    """The sampler ran, but its draws cannot be trusted."""


@dataclass(frozen=True)
class Sampler:
    """How each data set is fitted. ``name`` is ``"nutpie"`` or ``"pymc"``."""

    name: str
    draws: int
    tune: int
    chains: int
    target_accept: float | None

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that both samplers take."""
        accept = {} if self.target_accept is None else {"target_accept": self.target_accept}
        return {"draws": self.draws, "tune": self.tune, "chains": self.chains, **accept}


def twin_of(blueprint: Blueprint) -> Twin:
    """Return this process's copy of the model. Hold `LOCK` while using it."""
    if blueprint.packed not in _twins:
        _keep(_twins, blueprint, Twin(blueprint))
    return _twins[blueprint.packed]


def choose_sampler(blueprint: Blueprint, wanted: str) -> str:
    """Pick nutpie if it is installed and every free variable has a gradient."""
    if one_of("sampler", wanted, ("auto", "nutpie", "pymc")) == "pymc":
        return wanted
    _, steps = assign_step_methods(twin_of(blueprint).model)
    if set(steps) <= {pm.NUTS} and find_spec("nutpie"):
        return "nutpie"
    if wanted == "nutpie":
        raise ValueError(
            'sampler="nutpie" needs nutpie installed, and a gradient for every free variable. '
            'Use sampler="pymc".'
        )
    return "pymc"


def fit(blueprint: Blueprint, sampler: Sampler, data: Data, seed: int) -> xr.DataTree:
    """Sample the posterior given ``data``, and raise `FitError` unless the chains agree."""
    with LOCK:
        twin = twin_of(blueprint)
    tree = xr.DataTree()
    if twin.graph.free:
        tree = (_nutpie if sampler.name == "nutpie" else _pymc)(blueprint, sampler, data, seed)
    with LOCK:
        twin.hold(data)
        # With these in the fit, a check that reaches for the original model is refused.
        tree["observed_data"] = twin.labelled(data)
        try:
            for subject in fitted_subjects(read_source(tree, twin.model), potentials="prior"):
                _require_mixed(subject)
        except ValueError as error:
            raise UnmixedError(str(error)) from error
    return tree


def _require_mixed(subject: ModelledSubject) -> None:
    likelihood, posterior = subject.likelihood, subject.fit
    nodes, draws = likelihood.graph.lineage(likelihood.node.dist), posterior.draws
    # The data may settle discrete parameters, and then no chain has reason to move.
    if not all(node.discrete and (draws[node.name] == draws[node.name][0]).all() for node in nodes):
        require_mixed(likelihood, posterior)


def _nutpie(blueprint: Blueprint, sampler: Sampler, data: Data, seed: int) -> xr.DataTree:
    import nutpie

    with LOCK:
        if blueprint.packed not in _compiled:
            # Starting points are read from the compiled model, so it is a twin that never changes.
            own = Twin(blueprint)
            _keep(_compiled, blueprint, (own.slots, nutpie.compile_pymc_model(own.model)))
        slots, compiled = _compiled[blueprint.packed]
    compiled = compiled.with_data(**{slots[name].name: values for name, values in data.items()})
    cores = min(sampler.chains, local_cores())
    with _sampling():
        return nutpie.sample(
            compiled,
            seed=seed,
            cores=cores,
            progress_bar=False,
            save_warmup=False,
            **sampler.options,
        )


def _pymc(blueprint: Blueprint, sampler: Sampler, data: Data, seed: int) -> xr.DataTree:
    with LOCK, np.errstate(all="ignore"):
        # pm.sample advances the model's own generators, so each fit starts from a new twin.
        own = Twin(blueprint)
        own.hold(data)
        with _sampling():
            return pm.sample(
                model=own.model,
                nuts_sampler="pymc",
                random_seed=seed,
                cores=1,
                quiet=True,
                compute_convergence_checks=False,
                **sampler.options,
            )


class _Interrupt(BaseException):
    pass


@contextmanager
def _sampling() -> Iterator[None]:
    """Report a sampler's failure as a `FitError`, and let Ctrl-C through.

    Both samplers catch KeyboardInterrupt and return a short trace, so it passes under another name.
    """

    def interrupt(*_: Any) -> None:
        raise _Interrupt

    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if ours:
            signal.signal(signal.SIGINT, interrupt)
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    except (ArithmeticError, RuntimeError, ValueError) as error:
        raise FitError(f"The sampler stopped: {error}") from error
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _keep(cache: dict[bytes, Any], blueprint: Blueprint, value: Any) -> None:
    cache[blueprint.packed] = value
    for old in list(cache)[:-_MOST_KEPT]:
        del cache[old]
