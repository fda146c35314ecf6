from types import SimpleNamespace

import pytest

from autoctr.learners.base import Schedule
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.stages.bagging import BaggingStage
from tests.study.fakes import entry


@pytest.mark.parametrize(
    ("valid_rows", "finish", "seconds", "is_planned"),
    [
        (1000, "auto", 240, True),
        (10**6, "auto", 240, False),
        (10**6, "auto", 2400, True),
        (10**6, "bag", 240, True),
    ],
)
def test_with_many_validation_rows_bagging_gets_less_of_the_time(valid_rows, finish, seconds, is_planned):
    settings, budget = SearchConfig(finish=finish), Budget(None, seconds)
    dataset = SimpleNamespace(valid=range(valid_rows), why_no_folds=lambda folds: None)
    search = SimpleNamespace(
        runner=SimpleNamespace(settings=settings, budget=budget, dataset=dataset, listener=None),
        space=SimpleNamespace(sample_rows=None),
        contenders=lambda: [entry(seconds=8, schedule=Schedule(3))],
    )
    finisher = SimpleNamespace(is_possible=True, costs=FinishingCosts(settings, 8 * valid_rows, valid_rows))
    assert bool(BaggingStage(search, finisher, None).reserve(budget)) == is_planned
