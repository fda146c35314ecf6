from dataclasses import replace

import numpy as np
import pytest

from autoctr.config.model import StatisticsConfig
from autoctr.data.schema import NOT_KNOWN
from autoctr.features.statistics.labels import with_label_statistics
from tests.data.logs import load_whole, sample_columns


@pytest.mark.parametrize("known_rows", [(200, 20), (20, 200)])
def test_a_warm_start_smooths_by_known_rows_whatever_their_share(tmp_path, known_rows):
    columns = {**sample_columns(), "liked": [int(n % 3 == 0) for n in range(200)]}
    data = load_whole(tmp_path, columns, label=["click", "liked"]).training
    statistics = None
    for count in known_rows:
        outcomes = np.array(data.train.outcomes)
        outcomes[count:, 1] = NOT_KNOWN
        log = replace(data, train=replace(data.train, outcomes=outcomes), cache=None)
        config = StatisticsConfig(pairs=0, smoothing=10)
        statistics = with_label_statistics(config, log, lambda: None, statistics)[1]
    counted = np.concatenate([np.arange(count) for count in known_rows])
    users, liked = np.array(columns["user"])[counted], np.array(columns["liked"])[counted]
    prior, own = liked.mean(), liked[users == users[0]]
    rate = (own.sum() + 10 * prior) / (len(own) + 10)
    expected = np.log(rate / (1 - rate) * (1 - prior) / prior)
    assert statistics.tables[1].features(data.train[:1])[0, 0] == pytest.approx(expected, abs=0.01)
