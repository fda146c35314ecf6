"""On the fake log a trial trains on 1,200 rows, a refit on 1,350 and the model of a fold on 1,080."""

import shutil

import pandas as pd
import pytest

import autoctr
from autoctr.errors import AutoCTRError
from autoctr.space.settings import SearchConfig
from autoctr.study.finishing.costs import shortlist
from autoctr.study.storage.folder import StudyFolder
from tests.study.fakes import FRAME, entry, rates
from tests.study.storage.test_folder import SAMPLES

THREE = rates(0.2, 0.4, 0.3)


def finish_of(result):
    assert autoctr.load(result.folder / "best").config == result.best.config
    assert result.selection.model.finish == result.best.config.finish.kind
    return result.selection.model.finish


@pytest.mark.parametrize(
    ("seconds", "finish", "fits"), [(1.5, "bag", 15), (4, "refit", 1), (43, "refit", 1), (60, "none", 0)]
)
@pytest.mark.slow
def test_the_leaders_seconds_decide_how_they_are_finished_within_the_time(seconds, finish, fits, fake):
    fake.epoch_seconds, fake.steps = lambda config: seconds, 16
    result = fake(seconds=100, finish="auto", seeds=3, sampler="random")
    assert finish_of(result) == finish and len(fake.rows) - fake.rows.count(1200) == fits
    assert fake.clock.now > 80 and (fake.clock.now <= 100 or finish == "none")
    assert not fake.folder.record.reruns or finish != "bag"
    assert result.best.metrics["valid"] == fake.folder.best_model().members[0].valid


def test_a_late_leader_that_cannot_be_refitted_gives_way_to_a_run_as_good(fake):
    fake.skill = lambda config: 0.5 + config.train.learning_rate / 1e4
    fake.epoch_seconds = lambda config: 70 if config.train.learning_rate == 0.9 else 5
    result = fake(seconds=100, finish="refit", **rates(0.1, 0.9))
    assert finish_of(result) == "refit" and result.selection.model.members[0].trial == 0


def test_there_is_no_bagging_under_a_split_by_time(fake, monkeypatch):
    times = pd.date_range("2024-01-01", periods=1500, freq="min")
    monkeypatch.setattr("tests.study.fakes.FRAME", FRAME.assign(shown=times))
    assert finish_of(fake(seconds=100, finish="auto", **THREE)) == "refit" and fake.rows[-1] == 1350
    with pytest.raises(AutoCTRError, match="split by time"):
        fake(1, finish="bag")


@pytest.mark.parametrize(
    ("limit", "finish"),
    [({"max_parameters": 50}, "bag"), ({"max_parameters": 49}, "refit"), ({"max_latency_ms": 4}, "refit")],
)
@pytest.mark.slow
def test_a_bag_counts_all_its_folds_against_the_limits(limit, finish, fake):
    fake.latency = lambda config: 0.001
    assert finish_of(fake(seconds=100, finish="auto", **THREE, **limit)) == finish


def test_a_refit_that_outgrows_the_limit_or_fails_leaves_the_model_as_it_was(fake):
    fake.parameters = lambda config: 10 + (fake.rows[-1:] == [1350])
    assert finish_of(fake(1, finish="refit", max_parameters=10)) == "none" and fake.rows[-1] == 1350
    fake.epoch_seconds = lambda config: {1200: 1}[fake.rows[-1]]
    assert finish_of(fake(1, finish="refit")) == "none" and fake.rows[-1] == 1350


@pytest.mark.slow
def test_ctrl_c_saves_what_there_is_and_no_stored_fit_is_repeated(fake):
    def epoch_seconds(config):
        if len(fake.fits) in (3 + 3, 3 + 3 + 5):
            raise KeyboardInterrupt
        return 1

    fake.epoch_seconds = epoch_seconds
    assert finish_of(fake(3, finish="bag", **THREE)) == "none"
    second = fake(3, resume=True, finish="bag", **THREE)
    assert (second.stopped, finish_of(second)) == ("interrupted", "bag")
    assert finish_of(fake(3, resume=True, finish="bag", **THREE)) == "bag" and len(fake.fits) == 3 + 15 + 2
    next((fake.path / "finishing").glob("*/logits.npy")).write_bytes(b"damaged")
    assert finish_of(fake(3, resume=True, finish="bag", **THREE)) == "bag" and len(fake.fits) == 3 + 15 + 3


def test_bags_are_ranked_out_of_fold_and_not_on_the_validation_rows(fake):
    fake.skill = lambda config: abs(config.train.learning_rate - 0.6 * (fake.rows[-1:] == [1080]))
    result = fake(3, finish="bag", **THREE)
    assert (result.winner.trial, result.selection.model.members[0].trial) == (1, 0)


def test_a_baseline_wins_unless_it_is_over_a_limit(fake):
    fake.skill = lambda config: 0.9 if "linear" in config.model.towers else 0.2
    fake.parameters = lambda config: 20 if "linear" in config.model.towers else 10
    result = fake(1, baselines=["lr"], finish="refit", seeds=2, data={"min_count": 3})
    assert result.selection.model.description.startswith("baseline lr, refitted")
    assert result.best.config.data.min_count == 3 and len(result.finalists[0].scores) == 2
    assert fake(1, baselines=["lr"], max_parameters=15).winner.trial == 0


def test_the_best_of_each_family_is_finished_before_any_second():
    runs = [entry(trial=n, family=family) for n, family in enumerate("aabab")] + [entry(name="lr")]
    assert [run.trial for run in shortlist(runs, SearchConfig())] == [0, 2, None, 1, 4, 3]


@pytest.mark.slow
def test_a_winner_without_a_schedule_is_kept_as_it_was_validated(tmp_path):
    sample = shutil.copytree(SAMPLES / "v1", tmp_path / "sample")
    log = pd.read_csv(sample / "log.csv")
    assert StudyFolder.open(sample / "study").best_model().finish == "none"
    result = autoctr.search(sample / "space.yaml", log, study=sample / "study", trials=2)
    assert finish_of(result) == "none"
    again = autoctr.train(StudyFolder.open(sample / "study").best_model().config, log)
    assert again.predict(log) == pytest.approx(result.best.predict(log), abs=1e-5)
