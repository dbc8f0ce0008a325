import numpy as np
import pytest

from fedslice.explain.latency.ranking import ranked


def test_a_clear_lead_is_sure_and_a_near_tie_is_not():
    folds = np.array([[9.0, 1.0, 2.0], [9.0, 2.0, 1.01]] * 5)
    ranks = ranked(["lead", "tied", "other"], folds, lambda summed: summed)
    assert [rank.rank for rank in ranks.values()] == [1, 3, 2]
    assert ranks["lead"].share == pytest.approx(0.75, abs=0.001)
    assert ranks["lead"].certainty == 1
    assert 0.4 < ranks["tied"].certainty < 0.75


@pytest.mark.parametrize("folds", [np.zeros((10, 2)), np.array([[2.0, 1.0], [0, 0], [0, 0]])])
def test_no_evidence_gives_no_certainty(folds):
    assert ranked("ab", folds, lambda summed: summed)["a"].certainty == 0
