"""The Kalman filter on batches of models and series.

The state follows a' = c + T a + noise of covariance W, and is seen as y = d + Z a + noise of
covariance H. Every array has a batch axis first. All but the initial values have time as their
second axis. Either axis may have length one, and is then shared.

Covariances do not depend on the values, so many series at one set of parameters share `gains`.
"""

from contextlib import suppress

import numpy as np

from modelcheck.runtime.arguments import Array

# Once a step changes the state's covariance by less than this share, all later steps are the same.
_SETTLED = 1e-13


def gains(
    initial: Array, t: Array, z: Array, w: Array, h: Array, jitter: Array, missing: Array
) -> tuple[Array, Array]:
    """Return the Cholesky root of each prediction's covariance, and each gain.

    A gain moves the next state for each unit of whitened innovation. A missing value has unit
    variance and no gain. ``jitter`` is added to the variances of the values and of the state.
    """
    seen = ~(missing[:1] if (missing == missing[0]).all() else missing)
    size, (n, p), m = max(map(len, (initial, t, z, w, h, seen))), seen.shape[1:], t.shape[-1]
    roots, found = np.empty((size, n, p, p)), np.empty((size, n, m, p))
    constant = seen.all() and all(x.shape[1] == 1 for x in (t, z, w, h))
    z, h = z * seen[..., None], h * (seen[..., None] & seen[..., None, :])
    floor = np.where(seen, jitter.item(), 1.0)[..., None] * np.eye(p)
    state, identity = initial, np.eye(m)
    for i in range(n):
        move, view, noise = _at(t, i), z[:, i], h[:, i]
        cross = state @ view.mT
        roots[:, i] = root = _root(view @ cross + noise + floor[:, i])
        whiten = _inverse(root)
        white = cross @ whiten.mT
        found[:, i], gain = move @ white, white @ whiten
        # Joseph's form stays positive after a diffuse start, where the short one would not.
        rest = identity - gain @ view
        filtered = rest @ state @ rest.mT + gain @ noise @ gain.mT + jitter.item() * identity
        last, state = state, move @ filtered @ move.mT + _at(w, i)
        if constant and (np.abs(state - last) <= _SETTLED * np.abs(state)).all():
            roots[:, i:], found[:, i:] = roots[:, i, None], found[:, i, None]
            break
    return roots, found


def follow(
    given: Array, noise: Array, missing: Array, roots: Array, gain: Array, *system: Array
) -> tuple[Array, Array]:
    """Return a series' one-step-ahead means and its whitened innovations.

    It has the values ``given`` at first, and from there on the innovations ``noise``. The
    ``system`` is the initial state, c, d, T and Z.
    """
    state, c, d, t, z = system
    size = max(map(len, (given, noise, missing, roots, *system)))
    means, innovations = np.empty((2, size, *missing.shape[1:]))
    whiten, n_given = _inverse(roots), given.shape[1]
    for i in range(missing.shape[1]):
        means[:, i] = mean = _at(d, i) + _times(_at(z, i), state)
        new = _times(whiten[:, i], given[:, i] - mean) if i < n_given else noise[:, i - n_given]
        innovations[:, i] = new = np.where(missing[:, i], 0, new)
        state = _at(c, i) + _times(_at(t, i), state) + _times(gain[:, i], new)
    return means, innovations


def _at(x: Array, time: int) -> Array:
    return x[:, time if x.shape[1] > 1 else 0]


def _times(matrix: Array, vector: Array) -> Array:
    return vector @ matrix[0].T if len(matrix) == 1 else (matrix @ vector[..., None])[..., 0]


def _root(covariance: Array) -> Array:
    """Factorise each matrix, with NaN for one that is not positive definite."""
    if covariance.shape[-1] == 1:
        return np.sqrt(covariance)
    with suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(covariance)
    if len(covariance) == 1:
        return np.full_like(covariance, np.nan)
    return np.concatenate([_root(x[None]) for x in covariance])


def _inverse(root: Array) -> Array:
    return 1 / root if root.shape[-1] == 1 else np.linalg.inv(root)
