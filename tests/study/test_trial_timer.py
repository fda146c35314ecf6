import pytest

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.trial_timer import TrialTimer
from tests.study.fakes import FakeClock, entry, rate_of


def search(fake, rate, epoch_seconds, **settings):
    """A quick trial at the rate 0.2, then a slow one of ten epochs."""
    fake.epoch_seconds = lambda config: 0.1 if config.train.learning_rate == 0.2 else epoch_seconds
    train = {"epochs": 10, "learning_rate": {"choice": [0.2, rate]}}
    result = fake(seconds=1000, train=train, **{"sampler": "grid", "pruner": "percentile"} | settings)
    assert rate_of(result.trials[1]) == rate
    return result.trials[1]


@pytest.mark.parametrize(
    ("rate", "settings", "outcome", "seconds"),
    [(0.1, {}, "cut short", 160), (0.4, {}, "finished", 400), (0.1, {"pruner": "none"}, "finished", 400)],
)
def test_a_slow_trial_gets_a_tenth_of_the_time_unless_it_leads(fake, rate, settings, outcome, seconds):
    trial = search(fake, rate, 40, **settings)
    assert (trial.outcome, trial.seconds) == (outcome, seconds)


def test_a_trial_with_no_score_by_then_is_recorded_as_too_slow(fake):
    trial = search(fake, 0.4, 150)
    assert trial.outcome == "pruned" and "too slow" in trial.reason


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def timer(clock):
    return TrialTimer(Budget(None, 1000, clock), lambda: [entry(auc=0.7)], SearchConfig())


@pytest.mark.parametrize(("seconds_a_step", "is_overdue"), [(0.8, False), (1.2, True)])
def test_the_pace_after_the_first_step_foretells_an_overrun(seconds_a_step, is_overdue, clock, timer):
    clock.now = 90  # compiling
    for step in range(1, 21):
        clock.now += seconds_a_step
        timer.note_progress(step / 100)
    assert timer.is_overdue() == is_overdue


@pytest.mark.parametrize(("gain_a_round", "is_overdue"), [(0.002, False), (0.001, True)])
def test_boosting_stops_once_it_cannot_catch_up(gain_a_round, is_overdue, clock, timer):
    for number in range(30):
        clock.now += 1
        timer.note_progress(0)
        timer.note_round(0.6 + gain_a_round * number)
    assert timer.is_overdue() == is_overdue


def test_a_leader_that_another_worker_finds_meanwhile_counts(clock):
    trials = [entry(auc=0.6)]
    timer = TrialTimer(Budget(None, 1000, clock), lambda: trials, SearchConfig())
    timer.note_progress(0)
    for is_overdue in (False, True):
        clock.now += 200
        timer.note_score(0.65)
        assert timer.is_overdue() == is_overdue
        trials.append(entry(auc=0.7))
