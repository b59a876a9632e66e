"""Calibrated checks of whether a PyMC model fits its data, and where it does not."""

from importlib import import_module
from typing import Any

from modelcheck.version import __version__

# Names load on first use, so that importing the package costs nothing.
_HOME = {
    "check": "checks.check",
    "Diagnosis": "diagnoses.custom",
    "impact": "checks.impact",
    "pvalue": "checks.pvalue",
    "mmd_check": "checks.kernel.mmd_check",
    "ksd_check": "checks.kernel.ksd_check",
    "compare": "checks.compare.compare",
    "calibration_study": "checks.study.calibration_study",
    "mmd_test": "arrays.kernel.mmd_test",
    "ksd_test": "arrays.kernel.ksd_test",
    "permutation_test": "arrays.resampling.permutation_test",
    "bootstrap": "arrays.resampling.bootstrap",
    "estimate_class_priors": "arrays.label_shift.class_priors",
    "adjust_class_probabilities": "arrays.label_shift.class_priors",
    "plot_check": "plots.check",
    "plot_fit": "plots.fit",
    "plot_impact": "plots.impact",
    "plot_witness": "plots.witness",
    "plot_pvalue": "plots.pvalue",
    "plot_compare": "plots.compare",
    "report": "reporting.report",
    "from_datatree": "results.base",
    "load_newcomb": "datasets",
}

__all__ = ["__version__", *_HOME]


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'modelcheck' has no attribute {name!r}")
    return getattr(import_module(f"modelcheck.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
