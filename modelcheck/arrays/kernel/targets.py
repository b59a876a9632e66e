"""Read the draws and the target of a Stein test, and refuse pairs that it would misjudge."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from modelcheck.arrays.kernel.inputs import Sample, choose_method, read_sample
from modelcheck.runtime.arguments import Array
from modelcheck.runtime.tables import as_frame, column_names
from modelcheck.stats.stein.support import refuse_jumps, refuse_point_masses, with_found_bounds
from modelcheck.stats.stein.target import Target, whole_space

LEAST_ROWS = 10


def read_target(
    x: Any, target: Any, support: Any, method: str, n_resamples: int
) -> tuple[Sample, Target, tuple[str, ...]]:
    """Return the rows, the target in the same coordinates, and notes for the result."""
    is_model = hasattr(target, "free_RVs") or type(target).__module__.startswith("bambi.")
    is_distribution = hasattr(target, "owner")
    if not (is_model or is_distribution or (callable(target) and not isinstance(target, type))):
        raise TypeError(
            f"target is {target!r}. Pass a score function, a PyMC distribution such as "
            "pm.Gamma.dist(2, 1), or a pm.Model."
        )
    if support is not None and (is_model or is_distribution):
        raise ValueError(
            "support goes with a score function; a PyMC target has its own. To narrow that, use "
            "pm.Truncated."
        )
    notes: tuple[str, ...] = ()
    if not is_model:
        sample = read_sample("x", x)
        _require_size(sample, method, n_resamples)
    if is_model or is_distribution:
        from modelcheck.model.inputs.target import distribution_target, model_target

        if is_model:
            if (frame := as_frame(x)) is not None and column_names(x) is not None:
                x = {name: frame[name].to_numpy() for name in frame.columns}
            draws = model_target(target, x)
        else:
            draws = distribution_target(target, sample.rows.reshape(-1, *sample.shape))
            draws = replace(draws, n_chains=sample.n_chains)
        if is_model or draws.transformed:
            sample = Sample(draws.rows, draws.rows.shape[1:], draws.labels, draws.n_chains)
            _require_size(sample, method, n_resamples)
        if draws.transformed:
            notes = ("Bandwidths and the witness are on the sampler's unconstrained scale.",)
        target = draws.target
    else:
        d = sample.rows.shape[1]
        target = Target(_checked(target), _read_support(support, d), np.zeros(d, dtype=bool))
    rows, labels = sample.rows, sample.labels()
    _require_inside(target, rows)
    refuse_point_masses(target, rows, labels)
    target = with_found_bounds(target, rows, labels)
    refuse_jumps(target, rows, labels)
    return sample, target, notes


def _require_size(sample: Sample, method: str, n_resamples: int) -> None:
    choose_method(method, len(sample.rows), n_resamples)
    if len(sample.rows) < LEAST_ROWS:
        raise ValueError(
            f"x has {len(sample.rows)} row(s), and the test needs {LEAST_ROWS}. Pass one draw in "
            "each row; for several chains, use a DataArray with the dimensions chain and draw."
        )


def _require_inside(target: Target, rows: Array) -> None:
    outside = ~((rows >= target.bounds[0]) & (rows <= target.bounds[1])).all(axis=1)
    if target.logp is not None:
        outside |= ~(target.logp(rows) > -np.inf)
    if outside.any():
        raise ValueError(
            f"{outside.sum()} row(s) of x lie outside the target's support, the first at position "
            f"{outside.argmax()}, so the target cannot have produced them. Check both."
        )


def _read_support(support: Any, d: int) -> Array:
    bounds = whole_space(d)
    if support is None:
        return bounds
    try:
        for end, given in zip(bounds, support, strict=True):
            given = np.broadcast_to(np.array(given, dtype=object), d)
            end[:] = [old if new is None else new for old, new in zip(end, given, strict=True)]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"support={support!r} cannot be read. Pass (lower, upper), each a number, None, or one "
            f"of those for each of the {d} column(s)."
        ) from error
    if not (bounds[0] < bounds[1]).all():
        raise ValueError(f"support={support!r} is empty. Pass (lower, upper) with lower < upper.")
    return bounds


def _checked(function: Callable[[Array], Any]) -> Callable[[Array], Array]:
    def score(rows: Array) -> Array:
        # A copy, in case the function works in place.
        values = np.asarray(function(rows.copy()), dtype=float)
        if values.shape != rows.shape and (rows.shape[1] > 1 or values.shape != rows.shape[:1]):
            raise ValueError(
                f"target returned shape {values.shape} for rows of shape {rows.shape}. Return the "
                "gradient of the log-density at each row, in the same shape."
            )
        return values.reshape(rows.shape)

    return score
