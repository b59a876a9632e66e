"""Mend the two things that stop a PyMC graph from working in another process."""

import copyreg
from importlib import import_module
from typing import Any

from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.utils import lazy_scipy_module

_DISPATCHERS = (_logprob, _logcdf, _support_point, _change_dist_size)

# Samplers refer to SciPy through a proxy, which recurses for ever when it is unpickled.
copyreg.pickle(type(lazy_scipy_module("stats")), lambda proxy: (import_module, (proxy._name,)))


def make_portable() -> None:
    """Let each CustomDist take its functions along: PyMC keeps them outside the graph."""
    for base in (CustomDistRV, CustomSymbolicDistRV):
        for custom in base.__subclasses__():
            if "_rules" not in vars(custom):
                custom._rules = _Rules(custom, [d.registry.get(custom) for d in _DISPATCHERS])


class _Rules:
    def __init__(self, custom: type, functions: list[Any]) -> None:
        self._arguments = custom, functions
        for dispatcher, function in zip(_DISPATCHERS, functions, strict=True):
            if function and custom not in dispatcher.registry:
                dispatcher.register(custom, function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rules, self._arguments
