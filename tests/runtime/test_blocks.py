"""Blocks of work."""

from hypothesis import given
from hypothesis import strategies as st

from modelcheck.runtime.blocks import block_sizes


@given(st.integers(1, 5000), st.integers(0, 300))
def test_blocks_cover_the_total(total, size):
    sizes = block_sizes(total, size)
    assert sum(sizes) == total
    assert 0 < min(sizes) <= max(sizes) <= max(1, size)
