"""Results as plain values for JSON."""

import math
from dataclasses import fields
from typing import Any

from modelcheck.results.base import Result
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import Comparison

_LEFT_OUT = ("library_version", "created_at", "evidence")


def as_record(result: CheckResult | Comparison) -> dict[str, Any]:
    """Return a check or a comparison without its curves, with None for undefined numbers."""
    record = {"verdict": result.verdict, "pvalue": result.pvalue, **_simple_fields(result)}
    if isinstance(result, CheckResult):
        for field in ("findings", "hints"):
            record[field] = [
                {name: x for name, x in _simple_fields(finding).items() if name not in _LEFT_OUT}
                for finding in getattr(result, field)
            ]
        del record["portraits"]
        record["structure"] = [found._asdict() for found in result.structure]
        record["not_examined"] = [omission._asdict() for omission in result.not_examined]
    else:
        record["models"] = result.summary().reset_index().to_dict("records")
        record["closeness"] = result.closeness.to_dict("records")
        record["checks"] = {name: as_record(check) for name, check in result.checks.items()}
    return _finite(record)


def _simple_fields(result: Result) -> dict[str, Any]:
    values = {item.name: getattr(result, item.name) for item in fields(result)}
    return {name: x for name, x in values.items() if isinstance(x, str | int | float | tuple)}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
