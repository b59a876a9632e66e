"""The sums of trees of pymc-bart."""

from typing import Any

from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from modelcheck.model.restated.naming import named


class Trees(RandomVariable):
    """A function of some covariates, of which only the posterior draws are known."""

    name, signature, dtype = "trees", "(m,n)->(m)", "floatX"

    @classmethod
    def rng_fn(cls, *_: Any) -> Any:
        raise NotImplementedError("pymc-bart cannot draw from its prior.")


def of_bart(dist: Variable, data: Variable | None) -> Variable:
    """Keep the covariates alone.

    The package's density is a placeholder, its draws come from the last fit, and the response that
    it holds only starts the sampler.
    """
    rng, size, covariates = dist.owner.inputs[:3]
    return Trees().make_node(rng, size, named(covariates, "X")).default_output()
