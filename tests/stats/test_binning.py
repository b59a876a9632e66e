"""Cutting a covariate into bins."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from modelcheck.stats.binning import Bins, BinSums


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=300), st.floats(1e-6, 1e6))
def test_bins_keep_order_and_ties_in_any_units(values, unit):
    x = np.array(values, float)
    assume(np.ptp(x))
    bins = Bins.of_numbers(x)
    assert len(bins.counts) > 1
    assert bins.counts.all()
    assert (np.diff(bins.codes[np.argsort(x)]) >= 0).all()
    assert all(np.ptp(bins.codes[x == value]) == 0 for value in x)
    assert (Bins.of_numbers(x * unit).codes == bins.codes).all()


def test_sums_match_a_loop(rng):
    bins, values = (
        [Bins.of_numbers(rng.normal(size=50)), Bins(np.arange(50) % 7)],
        rng.normal(size=(3, 50)),
    )
    summer = BinSums(bins, 50)
    for one, span in zip(bins, summer.spans, strict=True):
        expected = [np.bincount(one.codes, row) for row in values]
        np.testing.assert_allclose(summer(values)[:, span], expected, atol=1e-12)


def test_folded_groups_lose_no_row_and_ignore_their_numbers(rng):
    codes, renumbered = rng.permutation(100) % 20, rng.permutation(20)
    folded = Bins(codes).at_most(6)
    assert (len(folded.counts), folded.counts.sum()) == (6, 100)
    assert (Bins(renumbered[codes]).at_most(6).codes == folded.codes).all()
