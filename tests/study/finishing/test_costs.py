from dataclasses import replace

import pytest

import autoctr
from autoctr.learners.base import Schedule
from autoctr.space.settings import SearchConfig
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.storage.records import Entry
from tests.logs import QUICK, simulated_frame

COSTS = FinishingCosts(SearchConfig(), train_rows=80_000, valid_rows=10_000, columns=40)


def run(seconds, **fields):
    config = {"model": {"statistics": {"pairs": 16}}}
    return Entry(
        name="lr", outcome="finished", seconds=seconds, config=config, schedule=Schedule(3), **fields
    )


def test_a_refit_costs_the_same_whether_its_trial_built_the_statistics_or_found_them():
    built, found = run(9, statistics_seconds=7), run(2)
    assert COSTS.seconds([built], None) == COSTS.seconds([found], None) < COSTS.seconds([run(9)], None)


def test_each_label_needs_its_own_statistics():
    one, three = (replace(COSTS, labels=labels).seconds_to_fit([run(0)], None) for labels in (1, 3))
    assert one > 0 and three == pytest.approx(3 * one)


@pytest.mark.slow
def test_a_trial_records_the_seconds_of_its_statistics(tmp_path):
    model = {"preset": "lr", "statistics": {"one_of": {"absent": None, "present": {"pairs": 2}}}}
    search = {"baselines": [], "seeds": 1, "finish": "none", "sampler": "grid"}
    space = {"model": model, "train": QUICK, "search": search}
    trials = autoctr.search(space, simulated_frame(seed=41), study=tmp_path, trials=2).trials
    plain, counted = sorted(trials, key=lambda trial: bool(trial.setting("model", "statistics")))
    assert plain.statistics_seconds == 0 < counted.statistics_seconds < counted.seconds


@pytest.mark.parametrize(
    ("valid_rows", "finish", "seconds", "is_for_bags"),
    [
        (10_000, "auto", 240, True),
        (70_000, "auto", 240, False),
        (70_000, "auto", 2400, True),
        (70_000, "bag", 240, True),
    ],
)
def test_with_many_validation_rows_bagging_gets_less_of_the_time(valid_rows, finish, seconds, is_for_bags):
    costs = FinishingCosts(SearchConfig(finish=finish), train_rows=8 * valid_rows, valid_rows=valid_rows)
    assert costs.seconds_to_reserve([run(8)], seconds)[1] == is_for_bags
