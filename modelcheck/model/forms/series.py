"""Time series, which are scored on their one-step-ahead innovations."""

from typing import ClassVar

import pymc as pm
import pytensor.tensor as pt
from pytensor import scan
from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.graph.nodes import inlined
from modelcheck.model.internals import CustomSymbolicDistRV, Op, change_dist_size, is_a, made_by
from modelcheck.model.outcome import Support


class Series(Form):
    """What all time series share."""

    # The position of the initial values among the distribution's inputs.
    start: ClassVar[int] = 0

    def support(self, known: Known) -> Support | None:
        return Support.CONTINUOUS if self.dist.dtype.startswith("float") else None

    @property
    def time_axis(self) -> int:
        return self.dist.ndim - self.dist.owner.op.ndim_supp

    @property
    def n_initial(self) -> int:
        return 1

    def training_rows_needed(self, n: int) -> int | None:
        return self.n_initial

    def started_from(self, value: Variable) -> Variable:
        """Put the observed first values in place of the vague initial distribution."""
        inputs = list(self.dist.owner.inputs)
        first = value[(slice(None),) * self.time_axis + (slice(self.n_initial),)]
        inputs[self.start] = inputs[self.start].type.filter_variable(self.as_start(first))
        return self.dist.owner.clone_with_new_inputs(inputs).outputs[self.dist.index]

    def as_start(self, first: Variable) -> Variable:
        """Lay the first values out as the distribution takes them."""
        return first[..., 0]

    def after_start(self, later: Variable, value: Variable) -> Variable:
        """Pad what is known of the later values to the length of the series."""
        return pt.concatenate([pt.zeros_like(value[..., : self.n_initial]), later], axis=-1)


class NormalSteps(Series):
    """A series in which each value is normal, given those before it."""

    def next_step(self, value: Variable) -> tuple[Variable, Variable]:
        """Return the mean and the standard deviation of each value after the first ones."""
        raise NotImplementedError

    def mean(self, value: Variable) -> Variable:
        return self.after_start(self.next_step(value)[0], value)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        expected, spread = self.next_step(value)
        innovations = (value[..., self.n_initial :] - expected) / spread
        return pm.Normal.dist(), self.after_start(innovations, value)


class Autoregression(NormalSteps):
    """A linear function of the last few values, plus normal noise."""

    distributions = (pm.AR,)
    start = 2

    @property
    def n_initial(self) -> int:
        return self.dist.owner.op.ar_order

    def as_start(self, first: Variable) -> Variable:
        return first

    def next_step(self, value: Variable) -> tuple[Variable, Variable]:
        rho, sigma = self.dist.owner.inputs[:2]
        order, skip = self.n_initial, int(self.dist.owner.op.constant_term)
        expected = rho[..., :1] if skip else 0
        for lag in range(1, order + 1):
            expected += rho[..., skip + lag - 1, None] * value[..., order - lag : -lag]
        return expected, sigma[..., None]


class Diffusion(NormalSteps):
    """A stochastic differential equation in Euler steps."""

    distributions = (pm.EulerMaruyama,)

    def next_step(self, value: Variable) -> tuple[Variable, Variable]:
        op, parameters = self.dist.owner.op, self.dist.owner.inputs[2:-1]
        drift, noise = op.sde_fn(value[..., :-1], *(x[..., None] for x in parameters))
        return value[..., :-1] + op.dt * drift, pt.sqrt(op.dt) * noise


class Garch(NormalSteps):
    """Normal values whose variance follows the last value and the last variance."""

    distributions = (pm.GARCH11,)
    start = 4

    def training_rows_needed(self, n: int) -> None:
        return None

    def next_step(self, value: Variable) -> tuple[Variable, Variable]:
        omega, alpha, beta, initial = self.dist.owner.inputs[:4]
        series = pt.moveaxis(value, -1, 0)
        variance = scan(
            lambda y, last, w, a, b: w + a * y**2 + b * last,
            sequences=[series[:-1]],
            outputs_info=[initial**2 * pt.ones_like(series[0])],
            non_sequences=[omega, alpha, beta],
            return_updates=False,
        )
        return pt.zeros_like(value[..., 1:]), pt.moveaxis(pt.sqrt(variance), 0, -1)


class RandomWalk(Series):
    """Sums of independent steps, which PyMC lays out with time as their first axis."""

    distributions = (pm.RandomWalk,)

    def as_start(self, first: Variable) -> Variable:
        return pt.moveaxis(first, self.time_axis, 0)

    def mean(self, value: Variable) -> Variable | None:
        form, steps = self._steps(value)
        if (drift := form.mean(steps)) is None:
            return None
        return value + self.in_value_order(drift - steps)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        form, steps = self._steps(value)
        return form.univariate(steps)

    def _steps(self, value: Variable) -> tuple[Form, Variable]:
        # The law of the steps is the same at every time.
        size = (1, *tuple(value.shape)[: self.time_axis])
        law = change_dist_size(self.dist.owner.inputs[1], size)
        steps = pt.diff(pt.moveaxis(value, self.time_axis, 0), axis=0)
        return self.form_of(law), pt.concatenate([steps[:1], steps])

    def in_value_order(self, innovations: Variable) -> Variable:
        return pt.moveaxis(pt.atleast_Nd(innovations, n=self.dist.ndim), 0, self.time_axis)


class Whole(Series):
    """A series whose replicates draw their own first values."""

    @property
    def n_initial(self) -> int:
        return 0

    def training_rows_needed(self, n: int) -> None:
        return None

    def started_from(self, value: Variable) -> Variable:
        return self.dist


class Summed(Whole):
    """A random walk that is written as the cumulative sum of its steps, in a CustomDist."""

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        if not is_a(dist, CustomSymbolicDistRV):
            return False
        inner = dist.owner.op.inner_outputs[0]
        return made_by(inner, Op.CUMULATE) and inner.owner.op.mode == "add"

    @property
    def time_axis(self) -> int:
        return self.dist.owner.op.inner_outputs[0].owner.op.axis

    def mean(self, value: Variable) -> Variable | None:
        form, steps = self._steps(value)
        return None if (drift := form.mean(steps)) is None else value - steps + drift

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        form, steps = self._steps(value)
        return form.univariate(steps)

    def _steps(self, value: Variable) -> tuple[Form, Variable]:
        first = value[(slice(None),) * self.time_axis + (slice(1),)]
        steps = pt.concatenate([first, pt.diff(value, axis=self.time_axis)], self.time_axis)
        return self.form_of(inlined(self.dist).owner.inputs[0]), steps
