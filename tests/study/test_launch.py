"""Whole searches with real models."""

import numpy as np
import pytest

import autoctr
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space
from tests.study.fakes import PLAIN

FRAME = simulated_frame()


@pytest.mark.slow
def test_a_search_repeats_exactly_whatever_its_test_rows(tmp_path):
    train, valid, test = FRAME[:900], FRAME[900:1200], FRAME[1200:]
    plain, flipped = (
        autoctr.search(
            tiny_space(search={"baselines": [], "seeds": 1}),
            train,
            valid=valid,
            test=rows,
            study=tmp_path / name,
            trials=2,
        )
        for name, rows in [("a", test), ("b", test.assign(click=1 - test.click))]
    )
    assert [entry.valid for entry in plain.trials] == [entry.valid for entry in flipped.trials]
    assert plain.best.metrics["test"]["auc"] == pytest.approx(1 - flipped.best.metrics["test"]["auc"])


@pytest.mark.slow
def test_a_trial_cut_short_by_time_is_kept_and_reproducible(tmp_path):
    result = autoctr.search(tiny_space(), FRAME, study=tmp_path, time=0.001)
    assert [entry.outcome for entry in result.trials] == ["cut short"]
    config = StudyFolder.open(tmp_path).config_of(None)[1]
    assert autoctr.train(config.to_document(), FRAME).metrics == result.best.metrics


def test_a_folder_of_other_files_is_not_made_a_study(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(AutoCTRError, match="not a study"):
        autoctr.search(tiny_space(), FRAME, study=tmp_path, trials=1)


@pytest.mark.slow
def test_a_winner_no_better_than_the_click_rate_is_flagged(tmp_path):
    coin_flips = FRAME.assign(click=np.random.default_rng(5).integers(2, size=len(FRAME)))
    flagged = autoctr.search(tiny_space(), coin_flips, study=tmp_path / "a", trials=1).warnings
    assert "no better than the click rate" in flagged[0]
    assert not autoctr.search(tiny_space(train=QUICK), FRAME, study=tmp_path / "b", trials=1).warnings


@pytest.mark.slow
def test_a_search_ends_with_a_report_but_does_not_depend_on_it(with_reports, tmp_path, monkeypatch):
    result = autoctr.search(tiny_space(), FRAME, study=tmp_path / "a", trials=1)
    assert f"{result.winner.valid['auc']:.4f}" in result.report.read_text(encoding="utf-8")
    monkeypatch.setattr("autoctr.api.report.report_search", lambda *_: 1 / 0)
    with pytest.warns(autoctr.AutoCTRWarning, match=r"report was not written \(division"):
        result = autoctr.search(tiny_space(), FRAME, study=tmp_path / "b", trials=1)
    assert result.report is None
    assert autoctr.load(tmp_path / "b" / "best").metrics == result.best.metrics


@pytest.mark.slow
def test_a_leak_that_the_user_keeps_is_repeated_beside_the_final_score(tmp_path, capsys):
    leaking = FRAME.assign(purchase=FRAME.click * (FRAME.index % 3 == 0))
    space = tiny_space() | {"data": {"columns": {"purchase": "numeric"}}}
    with pytest.warns(autoctr.AutoCTRWarning) as caught:
        result = autoctr.search(space, leaking, label="click", study=tmp_path, trials=1, verbose=True)
    assert "too good: 'purchase' may give the label 'click' away" in result.warnings[0]
    assert str(caught[-1].message) == result.warnings[0]
    assert "Next:" in capsys.readouterr().out


def test_group_auc_needs_groups(tmp_path):
    with pytest.raises(AutoCTRError, match=r"needs data\.group"):
        autoctr.search(tiny_space(search={"metric": "group_auc"}), FRAME, study=tmp_path, trials=1)


@pytest.mark.slow
def test_a_real_model_that_is_too_large_is_not_trained(tmp_path):
    def mlp(width, depth):
        return {"towers": {"implicit": {"block": "mlp", "width": width, "depth": depth}}}

    model = {"one_of": {"wide": mlp(2048, 3), "tiny": TINY_MODEL}}
    search = PLAIN | {"max_parameters": 5000}
    result = autoctr.search(tiny_space(model=model, search=search), FRAME, study=tmp_path / "a", trials=2)
    assert [(one.outcome, bool(one.valid)) for one in result.trials] == [
        ("over limit", False),
        ("finished", True),
    ]
    with pytest.raises(AutoCTRError, match=r"None of 1 trials gave a model.*'ruled out'.*GB"):
        autoctr.search(tiny_space(model=mlp(65_536, 60)), FRAME, study=tmp_path / "b", trials=1)
