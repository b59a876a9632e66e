"""Names for arrays that a package puts in a graph without one."""

import pytensor.tensor as pt
from pytensor.graph import Constant, Variable


def named(data: Variable, name: str) -> Variable:
    """Give a constant the name by which findings should speak of it."""
    return pt.constant(data.data, name=name) if isinstance(data, Constant) else data
