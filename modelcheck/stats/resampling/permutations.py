"""Uniformly random permutations and two-group assignments, many at a time."""

import numpy as np
from numpy.typing import DTypeLike

from modelcheck.runtime.arguments import Array


def random_permutations(rng: np.random.Generator, size: int, n: int) -> Array:
    """Return ``size`` independent permutations of ``range(n)``, one in each row."""
    orders = np.tile(np.arange(n), (size, 1))
    return rng.permuted(orders, axis=1, out=orders)


def random_bits(rng: np.random.Generator, size: int, n: int) -> Array:
    """Return a ``(size, n)`` boolean matrix of independent fair coins."""
    bits = np.unpackbits(random_bytes(rng, -(-size * n // 8)), count=size * n)
    return bits.view(bool).reshape(size, n)


def random_bytes(rng: np.random.Generator, count: int) -> Array:
    """Return ``count`` uniform bytes, eight from each draw of the generator."""
    return rng.integers(2**64, size=-(-count // 8), dtype=np.uint64).view(np.uint8)[:count]


def random_membership(rng: np.random.Generator, size: int, n_first: int, n_second: int) -> Array:
    """Return ``size`` random splits of ``n_first + n_second`` items, True for the first group.

    Each row starts as independent coins, and randomly chosen entries are then flipped until it has
    ``n_first`` members. No step tells one position from another, so all splits are exactly equally
    likely. That takes far fewer random numbers than shuffling does.
    """
    if n_first > n_second:
        return ~random_membership(rng, size, n_second, n_first)
    n = n_first + n_second
    if n_first >= 0.45 * n:
        members = random_bits(rng, size, n)
        missing = n_first - _row_counts(members)
    else:
        # A member of a small group is slow to find at random, so aim low and only ever add.
        threshold = int(256 * max(0.0, n_first - 2 * np.sqrt(n_first)) / n)
        members = (random_bytes(rng, size * n) < threshold).reshape(size, n)
        missing = n_first - _row_counts(members)
        overfull = missing < 0
        members[overfull], missing[overfull] = False, n_first
    _repair(rng, members, missing)
    return members


def random_signs(
    rng: np.random.Generator, size: int, n_first: int, n_second: int, dtype: DTypeLike = np.float32
) -> Array:
    """Return `random_membership` as +1 for the first group and -1 for the second."""
    members = random_membership(rng, size, n_first, n_second).view(np.int8)
    return (members + members - 1).astype(dtype)


def _row_counts(members: Array) -> Array:
    return np.bitwise_count(np.packbits(members, axis=1)).sum(axis=1, dtype=np.intp)


def _repair(rng: np.random.Generator, members: Array, missing: Array) -> None:
    """Add ``missing[i]`` members to row i in place, or remove them where that is negative."""
    n, flat = members.shape[1], members.reshape(-1)
    wanted, left = missing > 0, np.abs(missing)
    starts = np.arange(len(members)) * n
    while left.any():
        # A row tries only as many places as it has flips left, so it cannot overshoot.
        places = np.repeat(starts, left)
        places += rng.integers(n, size=len(places))
        places = np.sort(places[flat[places] != np.repeat(wanted, left)])
        distinct = np.ones(len(places), dtype=bool)
        distinct[1:] = places[1:] != places[:-1]
        places = places[distinct]
        flat[places] ^= True
        left -= np.bincount(places // n, minlength=len(left))
