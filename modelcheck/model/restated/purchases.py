"""The recency and frequency of customers' purchases, as pymc-marketing models them.

The package draws one customer at a time. Its beta-geometric/beta-binomial draws also disagree with
its density: they run a period too long, and give a customer with no purchase a recency of T.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.special import betaln

from modelcheck.model.internals import Foreign, is_foreign, logp_rule
from modelcheck.model.restated.naming import named
from modelcheck.runtime.arguments import Array
from modelcheck.stats.purchases import Geometric, Law, Pareto, Periods

LAWS = {
    Foreign.PARETO_NBD: Pareto(),
    Foreign.BETA_GEOMETRIC_NBD: Geometric(first=1),
    Foreign.MODIFIED_BETA_GEOMETRIC_NBD: Geometric(first=0),
    Foreign.BETA_GEOMETRIC_BETA_BINOMIAL: Periods(),
}


class Purchases(RandomVariable):
    """Pairs that follow ``law``, with times rounded up to a ``unit``, as ``rfm_summary`` does.

    ``written`` is the package's own operation, which has the density.
    """

    __props__ = (*RandomVariable.__props__, "written", "law", "unit")
    name, signature, dtype = "purchases", "(),(),(),(),()->(2)", "floatX"

    def __init__(self, written: RandomVariable, law: Law, unit: float, **options: Any) -> None:
        self.written, self.law, self.unit = written, law, unit
        super().__init__(**options)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        *parameters, size = arguments
        size = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
        time, count = self.law.draw(rng, *(np.broadcast_to(x, size) for x in parameters))
        if unit := self.unit:
            age = parameters[-1]
            time = np.minimum(np.maximum(age - unit * ((age - time) // unit), unit), age)
        return np.stack([time * (count > 0), count], axis=-1, dtype=float)


@logp_rule.register(Purchases)
def _logp(op: Purchases, values: Sequence[Variable], *inputs: Variable, **_: Any) -> Variable:
    if op.law != Periods():
        return logp_rule(op.written, values, *inputs)
    # The package loops over the customers. This sums over every lifetime at once.
    alpha, beta, gamma, delta, age = (x[..., None] for x in inputs[2:])
    last, count, life = values[0][..., :1], values[0][..., 1:], pt.arange(age.max() + 1)
    buying = betaln(alpha + count, beta + pt.maximum(life - count, 0)) - betaln(alpha, beta)
    living = betaln(gamma + (life < age), delta + life) - betaln(gamma, delta)
    return pt.logsumexp(pt.switch((last <= life) & (life <= age), buying + living, -np.inf), -1)


def of_customers(dist: Variable, data: Variable | None) -> Variable:
    """Keep the package's parameters, with a sampler that draws all customers at once."""
    law = next(law for name, law in LAWS.items() if is_foreign(dist, name))
    *inputs, age = dist.owner.inputs
    op = Purchases(dist.owner.op, law, unit=float(law == Periods()))
    return op.make_node(*inputs, named(age, "T")).default_output()
