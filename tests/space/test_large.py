import pytest

from autoctr.config.document import parse_assignment
from autoctr.data.training import TrainingData
from autoctr.space.large import space_for_large_log
from autoctr.space.load import edited_spaces, load_space
from tests.nn.helpers import make_schema


def stand_in(source="auto", sets=(), rows=8_000_000, seconds=300, columns=10):
    overrides = list(map(parse_assignment, sets))
    data = TrainingData(make_schema([3] * columns), range(rows), None)
    return space_for_large_log(load_space(source, overrides), source, overrides, data, seconds)


@pytest.mark.slow
def test_large_stands_in_for_auto_with_the_users_keys_and_a_study_resumes_with_it():
    source = {"extends": "auto", "search": {"metric": "logloss"}}
    space = stand_in(source, ["train.seed=3"])
    assert space.parameters().keys() == load_space("large").parameters().keys()
    assert (space.search.metric, space.at({}).config.train.seed) == ("logloss", 3)
    assert load_space(source, kept=space.shipped).parameters().keys() == space.parameters().keys()
    assert not edited_spaces(space.shipped)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [{"rows": 1_000_000}, {"seconds": 36_000}, {"source": "trees"}, {"sets": ["search.trial_rows=all"]}],
    ids=str,
)
def test_a_smaller_log_a_long_budget_and_the_users_own_choices_keep_their_space(case):
    assert stand_in(**case) is None


@pytest.mark.slow
def test_a_wide_log_keeps_only_the_families_whose_cost_grows_with_its_columns():
    space = stand_in(columns=50)
    assert list(space.families.options) == ["linear", "fm"]
    assert space.at({space.families.name: "fm"}).config.model.describe().startswith("linear + fm")
