import numpy as np

from autoctr.data.schema import Rows
from autoctr.data.training import spread_over


def test_validation_rows_are_sampled_in_whole_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(random.integers(2**62, size=1000), 10)
    empty = np.empty((len(groups), 0))
    places = spread_over(Rows(empty, empty, empty, random.integers(2, size=len(groups)), groups=groups), 1000)
    assert 700 < len(places) < 1300 and set(np.unique(groups[places], return_counts=True)[1]) == {10}
