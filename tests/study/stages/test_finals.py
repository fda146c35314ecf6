import pytest

import autoctr
from autoctr.study.stages.finals import Finals
from tests.logs import simulated_frame, tiny_space
from tests.study.fakes import rate_of, rates


def test_finalists_are_ranked_by_their_mean_over_seeds_and_are_not_trained_again(fake):
    skills = {0.1: [0.6, 0.1, 0.1], 0.2: [0.5, 0.5, 0.5], 0.3: [0.4, 0.3, 0.3], 0.4: [0.2, 0.9, 0.9]}
    fake.skill = lambda config: skills[config.train.learning_rate][config.train.seed]
    result = fake(4, seeds=3, **rates(*skills))
    assert [rate_of(one.run) for one in result.finalists] == [0.2, 0.3, 0.1]
    assert result.finalists[0].scores == pytest.approx([result.winner.valid["auc"]] * 3)
    assert fake.folder.config_of(None)[0] == result.winner
    assert fake(4, resume=True, seeds=3, **rates(*skills)).finalists == result.finalists
    assert len(fake.fits) == 4 + 3 * 2


def test_finalists_get_more_rows_and_the_better_half_all_of_them(fake):
    result = fake(4, trial_rows=120, **rates(0.1, 0.4, 0.3, 0.2))
    fits = [(config.train.learning_rate, config.train.sample_rows) for config in fake.fits]
    assert fits[3:] == [(0.2, 120), (0.4, 480), (0.3, 480), (0.2, 480), (0.4, None), (0.3, None)]
    assert (result.winner.key, result.winner.rerun) == ("1-1200-rows", "1,200 rows")


def test_a_finalist_is_not_preferred_for_having_had_more_rows(fake):
    fake.skill = lambda config: config.train.learning_rate if config.train.sample_rows else 0.05
    result = fake(1, trial_rows=600, **rates(0.5))
    assert fake.fits[-1].train.sample_rows is None and result.winner.rerun_rows == 0


@pytest.mark.parametrize(("gain", "winner"), [(0.003, 0.3), (0.005, 0.9)])
def test_time_that_the_finals_leave_goes_to_trials_and_only_a_clear_gain_wins(
    gain, winner, fake, monkeypatch
):
    monkeypatch.setattr(Finals, "reserve", lambda self, _: 96 * bool(self.search.contenders()))
    monkeypatch.setattr("autoctr.study.evaluator.paired_difference", lambda *_: (gain, 0.002))
    result = fake(seconds=100, **rates(0.3, 0.1, 0.9))
    assert len(result.trials) == 3 and rate_of(result.winner) == winner
    assert fake.folder.config_of(None)[0] == result.winner


@pytest.mark.slow
def test_a_real_winner_that_was_given_all_rows_is_reproduced_by_its_config(tmp_path):
    frame, space = simulated_frame(), tiny_space(search={"baselines": [], "trial_rows": 300, "seeds": 1})
    result = autoctr.search(space, frame, study=tmp_path, trials=1)
    assert list(result.study.trials[0].intermediate_values)[:2] == [300, 600]
    assert result.single.config.train.sample_rows is None
    assert autoctr.train(result.winner.config, frame).metrics == result.single.metrics
