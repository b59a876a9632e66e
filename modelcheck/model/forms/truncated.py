"""Values that were recorded only between two bounds."""

from pytensor.graph import Variable

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.internals import TruncatedRV
from modelcheck.model.outcome import Support


class Truncated(Form):
    """A draw that is repeated until it lies within its bounds."""

    distributions = (TruncatedRV,)

    @property
    def untruncated(self) -> Variable:
        node = self.dist.owner
        return node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()

    def support(self, known: Known) -> Support | None:
        return self.form_of(self.untruncated).support(known)

    @property
    def may_have_atoms(self) -> bool:
        return self.form_of(self.untruncated).may_have_atoms
