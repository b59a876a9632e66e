"""A check's result, with all that went into it."""

from collections.abc import Sequence
from typing import NamedTuple

from modelcheck.checks.setup import Setup
from modelcheck.diagnoses.examination import Examination
from modelcheck.model.design.design import Design
from modelcheck.results.check import CheckResult


class Examined(NamedTuple):
    """``designs`` and ``parts`` have an entry for each subject, whose findings are as ranked."""

    result: CheckResult
    setup: Setup
    designs: Sequence[Design]
    parts: Sequence[Examination]
