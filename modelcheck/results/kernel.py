"""The result of a kernel test."""

from dataclasses import dataclass

import pandas as pd

from modelcheck.results.pvalue import PValueResult
from modelcheck.results.witness import Witness
from modelcheck.runtime.arguments import Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KernelResult(PValueResult):
    """A p-value with the witness that shows where the difference lies.

    With one bandwidth, ``statistic`` is the squared discrepancy. With several it is the log of the
    mean of 1/p over them, and ``by_bandwidth`` has the squared discrepancies.

    Attributes
    ----------
    witness
        Data minus model, at the bandwidth with the strongest evidence.
    bandwidth
        That bandwidth. The lengthscale of column j is ``bandwidth * scale[j]``.
    scale
        All ones, unless the columns were put on scales of their own.
    by_bandwidth
        ``bandwidth``, the ``biased`` and ``unbiased`` squared discrepancy, and the ``pvalue`` that
        each would have on its own. ``compares`` says whether the kernel is on whole ``"rows"``, is
        weighted towards ``"sparse rows"``, or is the mean over single ``"columns"``.
    method
        ``"exact"`` for all pairs of rows, ``"approximate"`` for features at landmarks.
    """

    witness: Witness
    kernel: str
    bandwidth: float | None = None
    scale: Array | None = None
    by_bandwidth: pd.DataFrame | None = None
    method: str = "exact"

    def __str__(self) -> str:
        findings = self.witness.findings() if self.pvalue <= 0.05 else []
        return "\n".join([super().__str__(), *findings])
