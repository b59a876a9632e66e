"""The result of a kernel check of a fitted model."""

from dataclasses import dataclass

import numpy as np

from modelcheck.results.kernel import KernelResult
from modelcheck.results.witness import Witness


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupedWitness(Witness):
    """A witness whose first axis numbers the ``groups``, which have no order."""

    groups: tuple[str, ...]

    def findings(self, limit: int = 3) -> list[str]:
        """Name the groups in which the witness leaves its band, worst first."""
        witness, places = self.grid["witness"].values, self.grid["axis_1"].values
        reach = np.abs(witness) / self.grid["upper"].values
        worst = [i for i in np.argsort(-reach.max(axis=1))[:limit] if reach[i].max() > 1]
        # Ties go to the excess, as the two values of a binary response always tie.
        peaks = (reach * (1 + 1e-6 * np.sign(witness))).argmax(axis=1)
        return [
            f"The data are {'over' if witness[i, peaks[i]] > 0 else 'under'}-represented where "
            f"{self.axes[0]} is {self.groups[i]} and {self.axes[1]} is near {places[peaks[i]]:.4g}."
            for i in worst
        ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KernelCheckResult(KernelResult):
    """An MMD or KSD check of one variable.

    Attributes
    ----------
    statistic
        The log of the weighted mean of 1/p over the kernels, by anchor where there are several.
    witness
        The data's smoothed density minus the model's, on the response's own scale, and against the
        first covariate if there is one. For a likelihood that cannot be sampled, the Stein witness.
    score_witness
        The witness on the scale that the kernels use: normal scores for the MMD, standardised
        values for the KSD. It is taken against the covariate with the strongest evidence, if any.
    map_witness
        Given two coordinates, the local mean of the scores over them: positive where the data lie
        above the model. Otherwise None.
    bandwidth, by
        The kernel with the strongest evidence: its bandwidth on that scale, and any covariate.
    by_bandwidth
        One row for each kernel: ``by``, ``bandwidth``, ``covariate_bandwidth`` (0 for groups), the
        ``biased`` squared discrepancy, the ``unbiased`` one (less the replicates' mean), and its
        own ``pvalue``.
    by_construction
        The fit reproduces all that the kernels see, so the p-value is 1.
    """

    variable: str
    score_witness: Witness
    map_witness: Witness | None = None
    by: str = ""
    point: str | None = None
    by_construction: bool = False

    def __str__(self) -> str:
        lines = [super().__str__()]
        if self.pvalue <= 0.05:
            elsewhere = self.score_witness.axes[:-1] != self.witness.axes[:-1]
            if elsewhere or not self.witness.findings():
                lines += self.score_witness.findings()
            if self.by:
                lines.append(f"The evidence is strongest along {self.by}.")
        return "\n".join(lines)
