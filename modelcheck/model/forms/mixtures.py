"""Mixtures, zero inflation and hurdles, which take their form from their components."""

import pymc as pm

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.internals import HurdleRV
from modelcheck.model.outcome import Support


class Mixture(Form):
    """A draw from one of some components. PyMC writes zero inflation as one."""

    distributions = (pm.Mixture,)

    @property
    def components(self) -> list[Form]:
        # The first two inputs are the random generator and the weights.
        return [self.form_of(component) for component in self.dist.owner.inputs[2:]]

    def support(self, known: Known) -> Support | None:
        supports = {component.support(known) for component in self.components} - {None}
        return supports.pop() if len(supports) == 1 else None

    @property
    def may_have_atoms(self) -> bool:
        return any(component.may_have_atoms for component in self.components)


class Hurdle(Mixture):
    """Zero, or else a positive amount."""

    distributions = (HurdleRV,)
