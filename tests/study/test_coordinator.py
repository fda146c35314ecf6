import pytest

from autoctr.errors import AutoCTRError
from autoctr.study.execution.supervisor import OVERTIME
from tests.study.fakes import rate_of, rates


def test_a_rerun_resumes_with_new_configs_and_keeps_the_best_few(fake):
    settings = {"baselines": ["lr"], "keep": 2, "finalists": 1}
    first, second = fake(2, **settings), fake(4, resume=True, **settings)
    assert second.trials[:2] == first.trials and second.baselines == first.baselines
    assert len({rate_of(one) for one in second.trials}) == 4 and len(fake.fits) == 5
    best_two = sorted(second.trials, key=lambda one: -one.valid["auc"])[:2]
    kept = {path.name for path in (fake.path / "trials").iterdir()}
    assert kept == {"baseline-lr", *(one.key for one in best_two)}
    record = fake.folder.record
    assert (record.winner, record.ending.stopped) == (best_two[0], second.stopped)
    assert record.summary.best == second.best.metrics


def test_time_cuts_the_last_trial_short_and_keeps_its_model(fake):
    result = fake(seconds=100, train={"epochs": 40, "learning_rate": {"float": [0.1, 1]}})
    assert [one.outcome for one in result.trials] == ["finished", "finished", "cut short"]
    assert "time is up" in result.stopped and fake.clock.now == 97


def test_a_first_trial_may_go_a_little_past_the_time_to_give_a_model(fake):
    fake.epoch_seconds = lambda config: 24
    assert fake(seconds=20, **rates(0.1, 0.2)).winner.trial == 0 and len(fake.fits) == 1


@pytest.mark.parametrize(("configs", "seconds"), [(2, 20), (1, 100)])
def test_time_ends_a_search_whose_first_trial_is_far_too_slow(configs, seconds, fake):
    fake.epoch_seconds, fake.steps = lambda config: 500, 500
    with pytest.raises(AutoCTRError, match="Time is up, and no trial has reached its first validation"):
        fake(seconds=seconds, **rates(*[0.1, 0.2][:configs]))
    assert (
        seconds < fake.clock.now < seconds + OVERTIME + 2
        and "time is up" in fake.folder.record.ending.stopped
    )
    assert fake(1, resume=True, **rates(*[0.1, 0.2][:configs])).winner.has_model


def test_a_slow_first_trial_gives_way_to_another_config(fake):
    fake.epoch_seconds = lambda config: 80 if config.train.learning_rate == 0.9 else 1
    assert rate_of(fake(1, 100, **rates(0.9, 0.1)).winner) == 0.1


def test_a_baseline_that_needs_more_than_its_share_is_left_out(fake):
    fake.epoch_seconds = lambda config: 26 if "linear" in config.model.towers else 1
    assert not fake(1, 100, baselines=["lr"]).baselines
    assert [one.outcome for one in fake(1, resume=True, baselines=["lr"]).baselines] == ["finished"]


def test_trials_that_all_fail_alike_end_in_their_error(fake):
    fake.epoch_seconds = lambda config: [][0]
    with pytest.raises(AutoCTRError, match=r"None of 8 trials.*IndexError.*test_coordinator\.py, line"):
        fake(500)


def test_ctrl_c_saves_the_best_model_so_far_without_finals(fake):
    def epoch_seconds(config):
        if len(fake.fits) == 3:
            raise KeyboardInterrupt
        return 1

    fake.epoch_seconds = epoch_seconds
    result = fake(9, seeds=3, **rates(0.2, 0.3, 0.4))
    assert (result.stopped, rate_of(result.winner), len(fake.fits)) == ("interrupted", 0.3, 3)
    assert (fake.path / "best" / "bundle.json").is_file()
