from dataclasses import replace

import pytest

import autoctr
from autoctr.learners.base import Schedule
from autoctr.space.settings import SearchConfig
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.storage.records import Entry
from tests.logs import QUICK, simulated_frame

COSTS = FinishingCosts(SearchConfig(), train_rows=80_000, valid_rows=10_000)


def run(seconds, **fields):
    config = {"model": {"statistics": {"pairs": 16}}}
    return Entry(
        name="lr", outcome="finished", seconds=seconds, config=config, schedule=Schedule(3), **fields
    )


def test_a_refit_costs_the_same_whether_its_trial_built_the_statistics_or_found_them():
    built, found = run(9, statistics_seconds=7), run(2)
    costs = replace(COSTS, measured=[built, found])
    assert costs.seconds([built], None) == costs.seconds([found], None) == COSTS.seconds([run(9)], None)
    assert costs.seconds([built, found], None) == pytest.approx(COSTS.seconds([run(11)], None))


@pytest.mark.slow
def test_a_trial_records_the_seconds_of_its_statistics(tmp_path):
    model = {"preset": "lr", "statistics": {"one_of": {"absent": None, "present": {"pairs": 2}}}}
    search = {"baselines": [], "seeds": 1, "finish": "none", "sampler": "grid"}
    space = {"model": model, "train": QUICK, "search": search}
    trials = autoctr.search(space, simulated_frame(seed=41), study=tmp_path, trials=2).trials
    plain, counted = sorted(trials, key=lambda trial: bool(trial.setting("model", "statistics")))
    assert plain.statistics_seconds == 0 < counted.statistics_seconds < counted.seconds
