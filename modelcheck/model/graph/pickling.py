"""Mend the two things that stop a PyMC graph from working in another process."""

import copyreg
from importlib import import_module
from typing import Any

from pytensor.utils import lazy_scipy_module

from modelcheck.model.internals import DISTRIBUTION_RULES, CustomDistRV, CustomSymbolicDistRV

# Samplers refer to SciPy through a proxy, which recurses for ever when it is unpickled.
copyreg.pickle(type(lazy_scipy_module("stats")), lambda proxy: (import_module, (proxy._name,)))


def make_portable() -> None:
    """Let each CustomDist take its functions along: PyMC keeps them outside the graph."""
    for base in (CustomDistRV, CustomSymbolicDistRV):
        for custom in base.__subclasses__():
            if "_rules" not in vars(custom):
                custom._rules = _Rules(custom, [d.registry.get(custom) for d in DISTRIBUTION_RULES])


class _Rules:
    def __init__(self, custom: type, functions: list[Any]) -> None:
        self._arguments = custom, functions
        for dispatcher, function in zip(DISTRIBUTION_RULES, functions, strict=True):
            if function and custom not in dispatcher.registry:
                dispatcher.register(custom, function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Rules, self._arguments
