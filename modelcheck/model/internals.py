"""All that is assumed of PyMC's private modules, and of the names of operations.

A release that moves or renames something is mended here alone.
"""

from enum import StrEnum

from pymc.data import MinibatchOp
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.distribution import _support_point as support_point_rule
from pymc.distributions.mixture import _HurdleRV as HurdleRV
from pymc.distributions.moments.means import mean
from pymc.distributions.shape_utils import _change_dist_size as resize_rule
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.simulator import SimulatorRV
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.abstract import _logcdf as logcdf_rule
from pymc.logprob.abstract import _logprob as logp_rule
from pymc.logprob.transforms import CircularTransform
from pymc.logprob.utils import CheckParameterValue
from pymc.pytensorf import resolve_shapes, rewrite_pregrad
from pymc.sampling.mcmc import assign_step_methods
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor import ifelse
from pytensor.graph import Apply, Variable
from pytensor.tensor import scalar

__all__ = [
    "DISTRIBUTION_RULES",
    "FACTORISATIONS",
    "PRODUCTS",
    "REARRANGEMENTS",
    "SCALAR_ONLY",
    "STATE_SPACE_MATRICES",
    "SUPPORT_SHAPE_ASSERTION",
    "TAIL_FUNCTIONS",
    "CheckParameterValue",
    "CircularTransform",
    "CustomDistRV",
    "CustomSymbolicDistRV",
    "Foreign",
    "HurdleRV",
    "IfElse",
    "MinibatchOp",
    "MinibatchRandomVariable",
    "Op",
    "PartialObservedRV",
    "SimulatorRV",
    "TruncatedRV",
    "UndefinedMomentException",
    "assign_step_methods",
    "censored_with_dims",
    "change_dist_size",
    "is_a",
    "is_foreign",
    "logp_rule",
    "made_by",
    "mean",
    "operation_name",
    "resolve_shapes",
    "rewrite_pregrad",
]

# PyTensor 3.3 and 3.4 keep this class in different modules.
IfElse = type(ifelse(scalar(dtype="bool"), scalar(), scalar()).owner.op)
# The tables in which PyMC keeps a distribution's functions, outside its graph.
DISTRIBUTION_RULES = (logp_rule, logcdf_rule, support_point_rule, resize_rule)
# The words of the TypeError from a logcdf that PyMC has for one value at a time only.
SCALAR_ONLY = "logcdf expects a scalar value"
# A multivariate walk asserts a false length that nothing uses, and compiling removes it. The shapes
# that it guards are compared with the fit and with the data in any case.
SUPPORT_SHAPE_ASSERTION = "support_shape does not match respective shape dimension"


class Op(StrEnum):
    """Operations, by what `operation_name` calls them."""

    ADD = "Add"
    ALLOC = "Alloc"
    ASSERT = "CheckParameterValue"
    BETA_TAIL = "BetaInc"
    CAST = "Cast"
    CHOLESKY = "Cholesky"
    CLIP = "Clip"
    CUMULATE = "CumOp"
    DETERMINANT = "Det"
    DOT = "Dot"
    EIGEN = "Eigh"
    EIGENVALUES = "Eigvalsh"
    EINSUM = "Einsum"
    EQUAL = "EQ"
    ERF = "Erf"
    ERFC = "Erfc"
    ERFCX = "Erfcx"
    EXP = "Exp"
    EYE = "Eye"
    GAMMA_LOWER_TAIL = "GammaInc"
    GAMMA_UPPER_TAIL = "GammaIncC"
    IDENTITY = "Identity"
    INDEX = "AdvancedSubtensor"
    INVERSE = "MatrixInverse"
    JOIN = "Join"
    LOG_COMPLEMENT = "Log1mexp"
    LOG_DETERMINANT = "SLogDet"
    LOG_SOFTMAX = "LogSoftmax"
    MAKE_VECTOR = "MakeVector"
    MULTIPLY = "Mul"
    REPEAT = "Repeat"
    RESHAPE = "Reshape"
    SHAPE = "Shape"
    SIGMOID = "Sigmoid"
    SLICE = "Subtensor"
    SOFTMAX = "Softmax"
    SOFTPLUS = "Softplus"
    SOLVE = "Solve"
    SPECIFY_SHAPE = "SpecifyShape"
    SUBTRACT = "Sub"
    TRANSPOSE = "DimShuffle"
    VIEW = "ViewOp"


class Foreign(StrEnum):
    """The distributions of pymc-extras, pymc-marketing and pymc-bart, by their classes' names."""

    BART = "BARTRV"
    BETA_GEOMETRIC_BETA_BINOMIAL = "BetaGeoBetaBinomRV"
    BETA_GEOMETRIC_NBD = "BetaGeoNBDRV"
    CHAIN = "DiscreteMarkovChainRV"
    CHAIN_MARGINAL = "MarginalDiscreteMarkovChainRV"
    FINITE_MARGINAL = "MarginalFiniteDiscreteRV"
    KALMAN_FILTER = "KalmanFilterRV"
    LAPLACE_MARGINAL = "MarginalLaplaceRV"
    MARGINAL = "MarginalRV"
    MODIFIED_BETA_GEOMETRIC_NBD = "ModifiedBetaGeoNBDRV"
    PARETO_NBD = "ParetoNBDRV"
    STATIONARY_VAR = "StationaryVARRV"


# What pymc-extras calls the graphs of a0, P0, c, d, T, Z, R, H and Q.
STATE_SPACE_MATRICES = (
    *("initial_state", "initial_state_cov", "state_intercept", "obs_intercept", "transition"),
    *("design", "selection", "obs_cov", "state_cov"),
)
FACTORISATIONS = {
    *(Op.CHOLESKY, Op.DETERMINANT, Op.EIGEN, Op.EIGENVALUES),
    *(Op.INVERSE, Op.LOG_DETERMINANT, Op.SOLVE),
}
PRODUCTS = {Op.MULTIPLY, Op.DOT, Op.EINSUM}
REARRANGEMENTS = {
    *(Op.INDEX, Op.ALLOC, Op.CUMULATE, Op.TRANSPOSE, Op.IDENTITY, Op.JOIN, Op.RESHAPE),
    *(Op.SPECIFY_SHAPE, Op.SLICE, Op.VIEW),
}
# What the normalising constant of a truncation, or the term of a censored value, is made of.
TAIL_FUNCTIONS = {
    *(Op.BETA_TAIL, Op.ERF, Op.ERFC, Op.ERFCX),
    *(Op.GAMMA_LOWER_TAIL, Op.GAMMA_UPPER_TAIL, Op.LOG_COMPLEMENT),
}


def operation_name(node: Apply) -> str:
    """Name what a graph node does, looking through Elemwise and Blockwise."""
    op = getattr(node.op, "core_op", node.op)
    return type(op.scalar_op if type(op).__name__ == "Elemwise" else op).__name__


def made_by(variable: Variable, *operations: Op) -> bool:
    """Say whether a variable is the output of one of ``operations``."""
    return variable.owner is not None and operation_name(variable.owner) in operations


def is_a(dist: Variable, *distributions: type) -> bool:
    """Say whether a variable is drawn from one of some distributions, such as ``pm.Poisson``."""
    types = tuple(getattr(distribution, "rv_type", distribution) for distribution in distributions)
    return dist.owner is not None and isinstance(dist.owner.op, types)


def is_foreign(dist: Variable, *names: Foreign) -> bool:
    """Recognise another package's distribution, without importing that package."""
    kinds = type(dist.owner.op).__mro__ if dist.owner else ()
    return any(kind.__name__ in names and kind.__module__.startswith("pymc_") for kind in kinds)


def censored_with_dims(dist: Variable) -> Apply | None:
    """Find a ``pymc.dims.Censored``, transposed or not, without the slow import of that package."""
    name = type(dist.owner.op).__name__ if dist.owner else ""
    if name == "Transpose":
        return censored_with_dims(dist.owner.inputs[0])
    return dist.owner if name == "DimCensoredRV" else None
