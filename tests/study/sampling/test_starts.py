from random import Random

import pytest

from autoctr.config.config import build_config
from autoctr.inputs import parse_assignments
from autoctr.space.load import load_space
from autoctr.study.listener import Listener
from autoctr.study.sampling.starts import listed_starts, sized
from tests.nn.helpers import make_schema


def test_starts_are_sized_to_the_data():
    config = build_config({"model": {"preset": "fm", "statistics": {"pairs": 100}}})
    small, large = sized(config, 10_000), sized(config, 1_000_000)
    assert small.train.batch_size < large.train.batch_size
    assert large.model.statistics.pairs < small.model.statistics.pairs == 100


@pytest.mark.parametrize(
    ("has_requests", "metric", "shares"),
    [(False, "group_auc", {0}), (True, "auc", {0.2}), (True, "ndcg", {0.8})],
)
def test_starts_are_more_listwise_where_the_search_ranks_within_requests(has_requests, metric, shares):
    space = load_space("trees", parse_assignments([f"search.metric={metric}"]))
    space = space.for_data(make_schema(), has_requests=has_requests)
    assert {
        space.at(params).config.train.listwise for _, params in listed_starts(space, 999, 5, Listener())
    } == shares
    assert ("train.listwise" in space.sample(Random(0)).params) == has_requests


@pytest.mark.parametrize(("columns", "share"), [(8, None), (20, 0.5), (48, 0.25)])
@pytest.mark.parametrize("model_age", [None, (0, 60)])
def test_every_default_start_fits_any_log_and_those_that_follow_time_lead_in_time(columns, share, model_age):
    schema = make_schema((5,) * columns).model_copy(update={"model_age": model_age})
    space = load_space("auto").for_data(schema)
    starts = listed_starts(space, 9999, columns, Listener())
    assert len(starts) == sum(not one.config.uses_recency for one in space.search.start_from)
    first = {one.name: one for one in space.at(starts[0][1]).config.model.transforms}
    assert ("trends" in first) == bool(model_age) and getattr(first.get("columns"), "share", None) == share
