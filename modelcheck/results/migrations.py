"""Bring the fields of a result that an earlier release saved up to today's format."""

from collections.abc import Callable
from typing import Any

from modelcheck.results.omission import Omission

type Fields = dict[str, Any]


def _from_version_1(result_type: str, fields: Fields) -> Fields:
    if result_type != "CheckResult":
        return fields
    # An empty list would claim that everything had been examined.
    unknown = Omission("unknown", "the result was saved before omissions were recorded")
    return fields | {"not_examined": [unknown]}


# The step from each version to the next.
_STEPS: tuple[Callable[[str, Fields], Fields], ...] = (_from_version_1,)
FORMAT_VERSION = len(_STEPS) + 1


def migrated(result_type: str, fields: Fields, version: int) -> Fields:
    """Return the fields of one result, saved in ``version``, as they are today."""
    for step in _STEPS[version - 1 :]:
        fields = step(result_type, fields)
    return fields
