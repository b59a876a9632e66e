"""Evaluate PyTensor graphs on a batch of inputs in NumPy, with nothing to compile.

Compiling takes seconds, which is longer than a whole check, and PyTensor's own vectorisation
cannot batch symbolic random variables and may reuse one noise draw across the batch. Here every
value has a leading batch axis, of length 1 where the batch shares it, and every random node draws
for the whole batch. An operation with no rule of its own is run row by row through ``perform``.
"""

from modelcheck.model.batched import elementwise, functions, indexing, linalg, random, scan, shapes
from modelcheck.model.batched.program import Program

__all__ = ["Program", "elementwise", "functions", "indexing", "linalg", "random", "scan", "shapes"]
