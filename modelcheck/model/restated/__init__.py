"""Distributions from other packages, as the same laws in terms that a check can use.

None of those packages is imported: their operations are known by name.
"""

from pytensor.graph import Variable

from modelcheck.model.internals import Foreign, is_foreign
from modelcheck.model.restated import dims, marginal, purchases, state_space, trees

_RULES = {
    Foreign.FINITE_MARGINAL: marginal.as_mixture,
    Foreign.KALMAN_FILTER: state_space.of_filter,
    Foreign.STATIONARY_VAR: state_space.of_autoregression,
    Foreign.BART: trees.of_bart,
    **dict.fromkeys(purchases.LAWS, purchases.of_customers),
}


def restated(dist: Variable, data: Variable | None) -> Variable:
    """Return ``dist``, or its law in other terms. ``data`` is the graph of any observed values."""
    rule = next((rule for name, rule in _RULES.items() if is_foreign(dist, name)), None)
    if rule is not None:
        return rule(dist, data)
    return dist if data is None else dims.as_distribution(dist)
