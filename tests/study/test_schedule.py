from dataclasses import replace

import pytest

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.schedule import SearchSchedule
from tests.study.fakes import FakeClock, entry


def schedule_of(seconds):
    return SearchSchedule(Budget(None, seconds, FakeClock()), SearchConfig())


def test_trials_leave_time_for_the_finals_of_the_present_leaders():
    schedule, leaders = schedule_of(1000), [entry(seconds=10)] * 5
    assert schedule.for_trials([]).remaining == schedule.for_finishing(leaders).remaining == 970
    assert schedule.for_trials(leaders).remaining == pytest.approx(970 - 2 * 3 * 11.5)  # seeds, finalists
    assert schedule.for_late_trials(leaders, []).remaining == 970
    assert schedule.for_trials([entry(seconds=200)] * 5).remaining == 970  # no round of seeds is affordable
    assert replace(schedule, is_sampled=True).for_trials(leaders).remaining == 370


@pytest.mark.parametrize(("latency_ms", "left"), [(1, 960), (1000, 860)])
def test_scoring_the_test_rows_is_planned_for_up_to_a_share(latency_ms, left):
    assert (
        replace(schedule_of(1000), test_rows=10**6).for_finals([entry(latency_ms=latency_ms)]).remaining
        == left
    )


def test_shares_shrink_as_the_clock_runs():
    schedule = schedule_of(1000)
    assert (schedule.for_baselines([]).seconds, schedule.for_first_validation().seconds) == (120, 0.75 * 970)
    assert schedule.has_spare_time([], [])
    schedule.budget.clock.now = 940
    assert (schedule.for_baselines([]).seconds, schedule.for_first_validation().seconds) == (
        pytest.approx(30),
        None,
    )
    assert not schedule.has_spare_time([], [])


def test_without_a_time_limit_no_stage_has_one():
    schedule, leaders = schedule_of(None), [entry()] * 3
    stages = [schedule.for_baselines([]), schedule.for_trials(leaders), schedule.for_finals(leaders)]
    assert [one.seconds for one in stages] == [None] * 3 and not schedule.has_spare_time(leaders, [])
