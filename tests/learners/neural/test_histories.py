"""Attention over a history must find what its mean loses. The logs here are simulated."""

import numpy as np
import pytest

from tests.learners.simulated import simulated, train
from tests.nn.helpers import make_schema


@pytest.mark.slow
def test_din_beats_mean_pooling_where_clicks_depend_on_the_candidate_being_in_the_history():
    def seen_before(rows):
        return np.where((rows.sequences == rows.ids).any(1), 3.0, -3.0)

    data = simulated(seen_before, make_schema([40], history=20), 9000)
    assert train("din", data).valid["auc"] > train("dnn", data).valid["auc"] + 0.03


@pytest.mark.slow
def test_dien_beats_mean_pooling_where_clicks_depend_on_the_latest_interest():
    def same_topic_as_the_latest_event(rows):
        latest = rows.sequences[np.arange(len(rows)), (rows.sequences >= 0).sum(1) - 1]
        return np.where(latest % 2 == rows.ids[:, 0] % 2, 3.0, -3.0)

    data = simulated(same_topic_as_the_latest_event, make_schema([12], history=6), 6000)
    assert train("dien", data).valid["auc"] > train("dnn", data).valid["auc"] + 0.05
