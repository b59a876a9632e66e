"""One data set of a calibration study: simulate it, fit it, and check the fit."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.checks.study.folder import Record
from modelcheck.model.twin.sampling import LOCK, FitError, Sampler, UnmixedError, fit, twin_of
from modelcheck.model.twin.simulation import Blueprint, Data, Truth
from modelcheck.runtime.streams import StudyStream, resolve_seed, stream

SOURCES = ("observed", "model", "generator")
STAGES = ("simulation", "fit")
# Chains that disagree are run once more, this many times as long, as a user would run them.
_LONGER = 4


@dataclass(frozen=True)
class Trial:
    """All that a worker needs. A set depends on its source and number, and on no other set."""

    blueprint: Blueprint
    truth: Truth
    sampler: Sampler
    checks: Mapping[str, Callable[..., Any]]
    generator: Callable[..., Any] | None
    potentials: str
    seed: int

    def __call__(self, task: tuple[str, int], _: np.random.Generator) -> Record:
        try:
            data = self.data(*task)
        except ValueError as error:
            if task[0] == "generator":
                raise
            return Record(*task, {}, {"simulation": _brief(error)})
        try:
            tree = self._fit(data, self._stream(*task, StudyStream.FIT))
        except FitError as error:
            return Record(*task, {}, {"fit": _brief(error)})
        pvalues, failures = {}, {}
        for name, check in self.checks.items():
            try:
                found = self._apply(
                    check, tree.copy(), data, resolve_seed(self._stream(*task, StudyStream.CHECK))
                )
            except ValueError as error:
                failures[name] = _brief(error)
            else:
                pvalues[name] = _pvalue(name, found)
        stats: Any = tree.children.get("sample_stats", {})
        divergences = int(stats["diverging"].values.sum()) if "diverging" in stats else 0
        return Record(*task, pvalues, failures, divergences)

    def data(self, source: str, number: int) -> Data:
        """Return the values of one data set."""
        rng = self._stream(source, number, StudyStream.DATA)
        with LOCK:
            twin = twin_of(self.blueprint)
            if source == "observed":
                return twin.observed
            if source == "model":
                return twin.simulate(twin.parameters(self.truth, rng), rng)
            assert self.generator is not None
            if "params" not in _arguments(self.generator):
                return twin.read(self.generator(rng), twin.example)
            point = {name: x[0].copy() for name, x in twin.parameters(self.truth, rng).items()}
            return twin.read(self.generator(rng, params=point), twin.example)

    def _stream(self, source: str, number: int, step: StudyStream) -> np.random.Generator:
        return stream(self.seed, SOURCES.index(source), number, step)

    def _fit(self, data: Data, rng: np.random.Generator) -> xr.DataTree:
        usual = self.sampler
        with suppress(UnmixedError):
            return fit(self.blueprint, usual, data, resolve_seed(rng))
        longer = replace(usual, draws=_LONGER * usual.draws, tune=_LONGER * usual.tune)
        return fit(self.blueprint, longer, data, resolve_seed(rng))

    def _apply(self, check: Callable[..., Any], tree: xr.DataTree, data: Data, seed: int) -> Any:
        offered: dict[str, Any] = {"random_seed": seed, "progressbar": False}
        offered |= {"potentials": "prior"} if self.potentials == "prior" else {}
        taken = _arguments(check)
        takes_any = any(argument.kind == argument.VAR_KEYWORD for argument in taken.values())
        with LOCK:
            twin = twin_of(self.blueprint)
            twin.hold(data)
            offered["model"] = twin.model
            with twin.model:
                return check(tree, **{k: x for k, x in offered.items() if takes_any or k in taken})


def _arguments(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _pvalue(name: str, found: Any) -> float:
    value = getattr(found, "pvalue", found)
    value = np.asarray(value).item() if getattr(value, "size", 0) == 1 else value
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise TypeError(
            f"checks[{name!r}] returned {value!r}. Return a p-value, or a result that has one."
        )
    return float(value)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
