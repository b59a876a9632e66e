"""Lloyd and Ghahramani's (2015) table of 13 time series."""

from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from case_studies import held_out
from tests.bounds import CHANCE

DATA = Path(__file__).resolve().parents[2].parent / "shared" / "data"
REPLICATES = 999


@pytest.mark.skipif(not DATA.is_dir(), reason="the paper's series are not in ../shared/data")
def test_the_published_table_is_reproduced():
    ours = held_out.paper_table(DATA, n_replicates=REPLICATES)
    published = pd.read_csv(DATA / "published_table1.csv").pivot(index="series", columns="model")
    discovered = published["bh_discovery"][ours.columns] == 1
    assert ours.shape == (13, 4)
    assert discovered.sum().sum() == 32
    assert (held_out.discoveries(published["p"][ours.columns]) == discovered).all(axis=None)

    # Each discovery has p below 0.0025, which these replicates resolve up to binomial error.
    most = (1 + stats.binom.isf(CHANCE, REPLICATES, 0.0025)) / (1 + REPLICATES)
    assert ours[discovered].max(axis=None) <= most
    assert (held_out.discoveries(ours) >= discovered).all(axis=None)
    assert (ours.loc["temperature"] > 0.05).all()
    assert (ours.loc["mauna", ["se", "sp", "abcd"]] > 0.05).all()
    assert (ours.loc[["solar", "gas_production", "sulphuric"], "abcd"] > 0.05).all()


def test_a_folder_without_series_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has no timeseries"):
        held_out.paper_table(tmp_path)
