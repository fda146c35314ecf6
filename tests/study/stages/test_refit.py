from types import SimpleNamespace

import optuna
import pytest

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.stages.refit import Refit
from tests.study.fakes import entry


@pytest.mark.parametrize(
    ("rows", "glimpse", "is_reserved"),
    [(5_000_000, 0.75, False), (5_000_000, 0.701, True), (5000, 0.75, True)],
)
def test_a_refit_leaves_its_time_to_a_long_trial_that_is_far_ahead(rows, glimpse, is_reserved):
    study, settings, budget = optuna.create_study(), SearchConfig(), Budget(None, 100)
    study.ask().report(glimpse, 1)
    folder, dataset = SimpleNamespace(study=study), SimpleNamespace(train=range(rows))
    search = SimpleNamespace(
        runner=SimpleNamespace(
            folder=folder, dataset=dataset, settings=settings, budget=budget, listener=None
        ),
        space=SimpleNamespace(sample_rows=None),
        contenders=lambda: [entry(auc=0.7)],
        finalists=[],
    )
    finisher = SimpleNamespace(is_possible=True, costs=FinishingCosts(settings, rows, rows // 8))
    assert bool(Refit(search, finisher).reserve(budget)) == is_reserved
