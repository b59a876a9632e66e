"""The Markov chains of pymc-extras, seen or hidden. Each value is scored given those before it."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import pymc as pm
import pytensor.tensor as pt
from pytensor import scan
from pytensor.graph import Variable

from modelcheck.model.forms.base import Known
from modelcheck.model.forms.series import Series, Whole
from modelcheck.model.internals import Foreign, is_foreign
from modelcheck.model.outcome import Support
from modelcheck.model.restated.marginal import Hidden, chances, hidden_in


class Chain(Series):
    """States along the last axis, each of which depends on the last alone."""

    start = 2
    advice: ClassVar[Mapping[str, str]] = {
        "serial dependence": "Try more states, or a chain with more lags.",
    }

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        return is_foreign(dist, Foreign.CHAIN) and dist.owner.op.n_lags == 1

    def as_start(self, first: Variable) -> Variable:
        return first

    def mean(self, value: Variable) -> Variable:
        chances = self._chances(value)
        return (chances * pt.arange(chances.shape[-1])).sum(axis=-1)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        return pm.Categorical.dist(self._chances(value)), value

    def _chances(self, value: Variable) -> Variable:
        moves = self.dist.owner.inputs[0]
        moves = moves if self.dist.owner.op.time_varying_P else moves[..., None, :, :]
        last = pt.eq(value[..., :-1, None], pt.arange(moves.shape[-1]))
        later = (last[..., None] * moves).sum(axis=-2)
        return pt.concatenate([later[..., :1, :], later], axis=-2)


class HiddenChain(Whole):
    """Values along the last axis whose chain has been marginalised: a mixture at each time."""

    advice: ClassVar[Mapping[str, str]] = {
        "serial dependence": "Try more states, or a mean that depends on the last value.",
        "shape": "Try more states, or another distribution within each.",
    }

    @classmethod
    def matches(cls, dist: Variable) -> bool:
        return is_foreign(dist, Foreign.CHAIN_MARGINAL) and hidden_in(dist) is not None

    @cached_property
    def _hidden(self) -> Hidden:
        hidden = hidden_in(self.dist)
        assert hidden is not None
        return hidden

    def support(self, known: Known) -> Support | None:
        return self.form_of(self._hidden.emissions[0]).support(known)

    @property
    def predictor_inputs(self) -> list[Variable]:
        # The operation itself also takes the response, for its shape.
        return [*self._hidden.emissions, self._hidden.state.owner.inputs[0]]

    @property
    def time_axis(self) -> int:
        return self.dist.ndim - 1

    def mean(self, value: Variable) -> Variable | None:
        return self.form_of(self.univariate(value)[0]).mean(value)

    def univariate(self, value: Variable) -> tuple[Variable, Variable]:
        return pm.Mixture.dist(self._predicted(value), self._hidden.emissions), value

    def filtered_terms(self, value: Variable) -> Variable:
        return pm.logp(*self.univariate(value), warn_rvs=False)

    def _predicted(self, value: Variable) -> Variable:
        """Return each state's chance given the earlier values, by the forward algorithm."""
        hidden = self._hidden
        moves, _, initial = hidden.state.owner.inputs[:3]
        terms = [pm.logp(law, value, warn_rvs=False) for law in hidden.emissions]
        # A value that no state can emit tells nothing of the state.
        fits = pt.maximum(pt.moveaxis(pt.stack(terms, axis=-1), -2, 0), -1e30).astype("float64")
        first = pt.broadcast_to(chances(initial, hidden.levels)[..., 0, :], fits.shape[1:])
        if hidden.state.owner.op.time_varying_P:
            moves = pt.moveaxis(moves, -3, 0)
        else:
            moves = pt.broadcast_to(moves, (fits.shape[0] - 1, *moves.shape))

        def step(fit: Variable, move: Variable, before: Variable) -> Variable:
            filtered = pt.special.softmax(pt.log(before) + fit, axis=-1)
            return pt.specify_shape((filtered[..., None] * move).sum(axis=-2), before.type.shape)

        first = first.astype("float64")
        later = scan(step, sequences=[fits[:-1], moves], outputs_info=[first], return_updates=False)
        return pt.moveaxis(pt.concatenate([first[None], later]), 0, -2)
