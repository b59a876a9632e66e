"""Robust spreads and shifts for the variables of one fit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from modelcheck.checks.consequences.repairs import Cause, repaired_step
from modelcheck.checks.consequences.units import Clusters, find_units
from modelcheck.checks.examined import Examined
from modelcheck.model.inputs.modelled import ModelledSubject
from modelcheck.model.local.linearised import Linearised
from modelcheck.model.local.neighbourhood import Neighbourhood, UnavailableError
from modelcheck.model.local.quantities import Quantity, Reported
from modelcheck.model.local.terms import Terms, rows_of
from modelcheck.results.impact import consequence_of
from modelcheck.results.omission import Omission
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.streams import Stream, stream
from modelcheck.stats.impact.sandwich import sandwich

# Slopes are averaged over draws. With many rows each is nearly the same at all of them.
_MOST_DRAWS, _CELLS_OF_ONE, _CELLS_OF_ALL = 100, 10**5, 10**7
# For each parameter, this many units are kept as candidates for the most influential.
_MOST_UNITS = 200
# Each coefficient takes up to eight passes over the data, where a check takes over a thousand.
_MOST_COEFFICIENTS, _CELLS_OF_COEFFICIENTS = 20, 10**5


class Assessed(NamedTuple):
    """A row for each entry, and the change in each from leaving out the units that sway it most."""

    table: pd.DataFrame
    influences: pd.DataFrame
    omissions: list[Omission]


class Assessment:
    """What the findings of a check mean for the fit in ``tree``."""

    def __init__(
        self,
        tree: xr.DataTree,
        examined: Examined,
        clusters: Sequence[Clusters | None] | None = None,
    ) -> None:
        self._examined, result = examined, examined.result
        self._subjects = cast("Sequence[ModelledSubject]", examined.setup.subjects)
        self.near = Neighbourhood(self._subjects[0])
        self.reported = Reported(tree, self.near)
        self._rows = rows_of(self.near, self._subjects)
        self.n_terms = sum(len(part.rows) for part in self._rows)
        self.cost = self.n_terms + self.near.matrix_cost
        self.units = find_units(self._rows, examined.designs, result.flagged, clusters)
        self.cause = next(iter(result.causes), None)
        self._which = result.variables.index(self.cause.variable) if self.cause else 0

    @cached_property
    def coefficients(self) -> list[str]:
        """The top-level variables, without those that only set a spread if there are others."""
        near = self.near
        top = [n for n in near.smooth if n not in near.latent and n.name in self.reported.sizes]
        spreads = [node for node in top if node.bijection]
        with suppress(UnavailableError):
            spreads = [*near.scales, *self._linear.spreads]
        return [node.name for node in [n for n in top if n not in spreads] or top]

    # A step may leave the support, or overflow. What is not finite is reported as not estimated.
    @np.errstate(all="ignore")
    def of(self, quantities: Sequence[Quantity], *, influences: bool = True) -> Assessed:
        """Assess every entry of some variables."""
        draws = np.hstack([quantity.draws for quantity in quantities])
        labels = [label for quantity in quantities for label in quantity.labels]
        cells = min(_CELLS_OF_ONE, _CELLS_OF_ALL // len(labels))
        # The leverage of a group on its own effect, which only `impact` reports, takes more draws.
        fewest = 2 if self.n_terms > _CELLS_OF_ONE else 16 if influences else 4
        n_draws = int(np.clip(cells // self.cost, fewest, _MOST_DRAWS))
        terms = Terms(self.near, self._rows, self.units.effects, n_draws)
        sd, ratios, swaying = draws.std(axis=0, ddof=1), np.full(len(labels), np.nan), []
        chances = ratios.copy()
        varies = np.isfinite(sd) & (np.ptp(draws, axis=0) > 0)
        for i in np.flatnonzero(varies):
            ratios[i], chances[i], left_out = sandwich(
                *terms.along(draws[:, i]), self.units.pooling
            )
            if influences and np.isfinite(ratios[i]):
                count = min(len(left_out), max(5, min(_MOST_UNITS, 10**4 // len(labels))))
                units = np.argpartition(-np.abs(left_out), count - 1)[:count]
                swaying += [(unit, labels[i], left_out[unit]) for unit in units]
        omissions = [
            Omission(f"the robust spread of {labels[i]}", why)
            for i in np.flatnonzero(np.isnan(ratios))
            for why in ["the posterior is not smooth along it" if varies[i] else "it does not vary"]
        ]
        shifts = self._changes(quantities, omissions) / np.where(varies, sd, np.nan)
        columns = {"mean": draws.mean(axis=0), "sd": sd, "robust_sd": sd * ratios}
        table = pd.DataFrame(
            columns | {"ratio": ratios, "shift": shifts, "chance": chances}, labels
        )
        found = pd.DataFrame(swaying, columns=["label", "parameter", "change"])
        names = {unit: self.units.label(unit) for unit in found["label"].unique()}
        return Assessed(table, found.assign(label=found["label"].map(names)), omissions)

    def consequence(self) -> tuple[str, list[Omission]]:
        """Say in a sentence or two what becomes of the coefficients."""
        most = max(_MOST_COEFFICIENTS, _CELLS_OF_COEFFICIENTS // self.cost)
        names = sorted(self.coefficients, key=self.reported.sizes.__getitem__)
        totals = np.cumsum([self.reported.sizes[name] for name in names])
        kept = [name for name, total in zip(names, totals, strict=True) if total <= most]
        if not kept:
            raise UnavailableError(f"the model has no top-level variable of up to {most} entries")
        found = self.of([self.reported[name] for name in kept], influences=False)
        left = [
            Omission(f"the consequence for {name}", "there are too many coefficients", "mc.impact")
            for name in names[len(kept) :]
        ]
        is_whole = not left and not self.units.notes
        text = consequence_of(found.table, len(self._examined.result.causes), is_whole=is_whole)
        return " ".join([*self.units.notes[:1], text]), [*found.omissions, *left]

    @cached_property
    def _linear(self) -> Linearised:
        examined, which = self._examined, self._which
        if self._subjects[which].latent:
            raise UnavailableError("it is a finding on a free variable")
        rng = stream(examined.setup.seed, Stream.SHAPES_ONLY)
        return Linearised(self.near, self._subjects[which], examined.designs[which], rng)

    def _changes(self, quantities: Sequence[Quantity], omissions: list[Omission]) -> Array:
        """Return how far the first cause's repair moves each mean, or NaN with the reason."""
        none = np.full(sum(len(quantity.labels) for quantity in quantities), np.nan)
        if self.cause is None:
            omissions.append(Omission("shift", "no misfit was found, so there is no repair"))
            return none
        part, design = self._examined.parts[self._which], self._examined.designs[self._which]
        explanation = part.explanations[[f.title for f in part.findings].index(self.cause.title)]
        cause = Cause(self.cause, self._subjects[self._which], design, explanation, part.scores)
        try:
            step = repaired_step(cause, self._linear)
        except UnavailableError as error:
            omissions.append(
                Omission("shift", f"the first cause is {self.cause.title}, and {error}")
            )
            return none
        changes = [self.reported.change(x, step, self._linear.unknown) for x in quantities]
        lacking = [x.name for x, y in zip(quantities, changes, strict=True) if np.isnan(y).any()]
        if lacking:
            why = "the repair is fitted only for what sets the location"
            omissions.append(Omission(f"the shift of {', '.join(lacking)}", why))
        return np.concatenate(changes)
