from collections import Counter

import numpy as np
import pytest

import autoctr
from autoctr.console.search import say_result
from autoctr.study.selection import distilling
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Ensemble
from tests.logs import QUICK, TINY_MODEL
from tests.study.fakes import FRAME, rates

LIMITED = {"ensemble": True, "max_parameters": 15}


@pytest.fixture(autouse=True)
def always_blending(monkeypatch):
    def select(logits, score, steps, is_allowed):
        return Counter([0, 1] if len(logits) > 1 and is_allowed({0, 1}) else [0])

    module = "autoctr.study.ensemble"
    monkeypatch.setattr(f"{module}.select", select)
    monkeypatch.setattr(f"{module}.Ensemble", lambda **fields: Ensemble(**fields | {"is_taken": True}))


def students(fake):
    return [config for config in fake.fits if config.model.teacher]


def with_student_skill(fake, skill):
    fake.skill = lambda config: skill if config.model.teacher else config.train.learning_rate


@pytest.mark.parametrize(("skill", "is_taken"), [(0.5, True), (0.3, False)])
def test_the_student_wins_only_if_it_beats_the_best_single_model(skill, is_taken, fake, capsys):
    with_student_skill(fake, skill)
    result = fake(2, **rates(0.2, 0.4), **LIMITED)
    assert result.winner.is_distilled == result.selection.distillation.is_taken == is_taken
    assert [one.train.learning_rate for one, _ in students(fake)[0].teachers()] == [0.4, 0.2]
    assert bool(result.best.config.teachers()) == is_taken and result.selection.model.parameters == 10
    say_result(result, None)
    assert "20 parameters, and search.max_parameters is 15" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("keys", [{"max_parameters": 20}, {"distill": False}])
def test_nothing_is_distilled_if_the_blend_fits_or_that_is_turned_off(keys, fake):
    assert fake(2, **rates(0.2, 0.4), **LIMITED | keys).selection.distillation is None and not students(fake)


def test_a_search_that_died_after_distilling_does_not_train_the_student_again(fake, monkeypatch):
    with_student_skill(fake, 0.5)
    with monkeypatch.context() as patch:
        patch.setattr("autoctr.study.coordinator.save_best", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fake(2, **rates(0.2, 0.4), **LIMITED)
    assert fake(2, resume=True, **rates(0.2, 0.4), **LIMITED).winner.is_distilled and len(students(fake)) == 1


@pytest.mark.slow
def test_time_is_kept_for_the_student_and_its_refit(fake):
    with_student_skill(fake, 2)
    fake.epoch_seconds = lambda config: 8 if config.model.teacher else 2
    result = fake(seconds=100, sampler="random", finish="refit", **LIMITED)
    assert result.winner.is_distilled and result.selection.model.finish == "refit"
    assert 80 < fake.clock.now <= 100


@pytest.mark.slow
def test_the_config_of_a_distilled_winner_repeats_it(tmp_path, monkeypatch):
    monkeypatch.setattr(distilling.Distillation, "is_taken", True)
    network = TINY_MODEL | {"statistics": {"pairs": 1}}
    models = {"one_of": {"network": network, "trees": {"kind": "gbdt", "rounds": 20, "patience": 20}}}
    size = autoctr.train({"model": network, "train": QUICK}, FRAME, refit=True).parameter_count
    monkeypatch.setattr("autoctr.learners.trees.boosting.TreeModel.parameter_count", size - 1)
    search = {"baselines": [], "seeds": 1, "max_parameters": size + 10}
    result = autoctr.search(
        {"model": models, "train": QUICK, "search": search}, FRAME, study=tmp_path, trials=2
    )
    best = StudyFolder.open(tmp_path).best_model()
    assert best.finish == "refit" and len(result.best.config.teachers()) == 2
    assert "Distillation: a blend of 2 models" in result.report.read_text("utf-8")
    (tmp_path / "best.yaml").write_text(result.best.config.to_yaml(), "utf-8")
    again = autoctr.train(tmp_path / "best.yaml", FRAME)
    np.testing.assert_allclose(
        autoctr.load(tmp_path / "best").predict(FRAME), again.predict(FRAME), atol=1e-6
    )
