"""What the pictures of one variable have in common."""

from functools import cached_property

import numpy as np

from modelcheck.diagnoses.base import Context
from modelcheck.model.design.column import as_numbers, with_own_type
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.times import Timeline
from modelcheck.model.outcome import Support
from modelcheck.references.judges import RankJudge
from modelcheck.results.portrait import Subplot
from modelcheck.runtime.arguments import Array
from modelcheck.stats.summaries import scattered

# Pictures along covariates rest on a tenth of the rows, within these bounds. Their bands are then
# about as thin as a line, and their cost stays a small part of the check's.
_FEWEST_ROWS, _MOST_ROWS = 1600, 20_000
# With more groups than this, the rows are chosen group by group, so that some groups are whole.
_MANY_GROUPS = 200
_MOST_UNNAMED_CATEGORIES = 200


class Sitter:
    """One variable's form, and the rows that are kept of each set."""

    def __init__(self, context: Context) -> None:
        self.context, self.outcome = context, context.subject.outcome
        self.name, self.support = self.outcome.name, context.support
        self.rows = self._kept_rows()
        self.weights = None if self.outcome.weights is None else self.outcome.weights[self.rows]
        self.has_mean = context.pilot.judge.fitted_name == "fitted mean"

    def _kept_rows(self) -> Array | slice:
        n, groupings = self.context.n, self.context.design.groupings
        count = int(np.clip(n // 10, _FEWEST_ROWS, _MOST_ROWS))
        if n <= 2 * count:
            return slice(None)
        many = [g.codes for g in groupings if g.size > _MANY_GROUPS and n < g.size * count / 50]
        keys = scattered(many[0] if many else np.arange(n))
        return np.sort(np.argpartition(keys, count)[:count])

    @cached_property
    def y(self) -> Array:
        """The data in the kept rows."""
        return self.context.subject.y[self.rows].astype(float)

    def allows(self, diagnosis: str) -> bool:
        """Say whether a picture is valid that rests on the same sums as a diagnosis."""
        restriction = self.context.subject.restriction
        return restriction is None or diagnosis in restriction.diagnoses

    @cached_property
    def is_lifetime(self) -> bool:
        """Whether survival curves suit it. Ranks cannot tell which values are censored."""
        context = self.context
        return (
            self.support is Support.CONTINUOUS
            and self.weights is None
            and not isinstance(context.pilot.judge, RankJudge)
            and (context.is_lifetime or bool(context.pilot.scores.is_censored.any()))
        )

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The names of the values 0, 1, ... of a variable that is not an amount."""
        context = self.context
        if context.has_spread:
            return ()
        if context.chances:
            return context.chances.labels
        highest = max(1, context.pilot.y.max(), context.subject.y.max())
        return tuple(map(str, range(min(int(highest) + 1, _MOST_UNNAMED_CATEGORIES))))

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        """All that a picture may run along, those that the user named first."""
        design = self.context.design
        found = {covariate.name: covariate for covariate in design.covariates}
        if isinstance(time := design.timeline, Timeline):
            own = found.get(time.name)
            if (labels := self.time_labels) is not None:
                axis = self.outcome.dims.index(time.name)
                found[time.name] = Covariate(
                    time.name, self.outcome.along(axis, as_numbers(labels))
                )
            elif own is None or own.measure is None:
                found[time.name] = Covariate(time.name, time.times)
        return found | {hint.name: hint for hint in design.hints if hint.name not in found}

    @cached_property
    def time_labels(self) -> Array | None:
        """The numbers or dates along the dimension that is the time, if one is."""
        time, dims = self.context.design.timeline, self.outcome.dims
        if not isinstance(time, Timeline) or time.name not in dims:
            return None
        labels = with_own_type(np.asarray(self.outcome.labels(dims.index(time.name))))
        return labels if labels.dtype.kind in "iufM" else None

    @property
    def quantity(self) -> str:
        """What a mean of the variable is called."""
        if self.support is Support.BINARY:
            return f"share with {self.name} = {self.categories[-1]}"
        return f"mean category of {self.name}, from 0" if self.categories else self.name

    @cached_property
    def limits(self) -> tuple[float, float]:
        """What no mean or quantile of the variable can pass."""
        if self.categories:
            return 0.0, len(self.categories) - 1.0
        if self.support is Support.COUNTS:
            return -0.5, np.inf
        # A hurdle or a censoring bound shows as a pile at the least value.
        least, pilot = self.y.min(), self.context.pilot.y
        return (least if least == pilot.min() else -np.inf), np.inf

    def about(self, kind: str, axis: str, quantity: str, by: str = "") -> Subplot:
        """Describe a picture of the kept rows."""
        return Subplot(kind, by, axis, quantity, len(self.y))
