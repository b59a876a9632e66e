"""Observed variables that ``pymc.dims`` leaves as operations on a draw."""

import numpy as np
import pymc as pm
from pytensor.graph import FunctionGraph, Variable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.rewriting.basic import local_dimshuffle_rv_lift

from modelcheck.model.internals import Op, is_a, made_by


def as_distribution(draw: Variable) -> Variable:
    """Move a transposition into the parameters, and write clipping as censoring.

    A draw is transposed to suit its data. PyMC 6.3 clips it, with itself for a missing bound.
    """
    if made_by(draw, Op.TRANSPOSE) and not draw.owner.op.augment:
        graph = FunctionGraph(outputs=[draw], clone=False)
        return (local_dimshuffle_rv_lift.transform(graph, draw.owner) or {}).get(draw, draw)
    if made_by(draw, Op.CLIP):
        inner, *bounds = draw.owner.inputs
        if is_a(law := as_distribution(inner), RandomVariable, pm.SymbolicRandomVariable):
            ends = zip(bounds, (-np.inf, np.inf), strict=True)
            return pm.Censored.dist(law, *(end if x is inner else x for x, end in ends))
    return draw
