import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

import autoctr
from autoctr.ablation import run as runs
from autoctr.cli import main
from autoctr.config.document import dump_yaml
from tests.logs import TINY_MODEL, simulated_frame

pytestmark = pytest.mark.slow
SAMPLES = Path(__file__).parents[1] / "study" / "storage" / "samples"
TRAIN = {"epochs": 1, "batch_size": 256, "learning_rate": 0.05}
TINY_CONFIG = {"model": TINY_MODEL, "train": TRAIN}


@pytest.fixture
def ablate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("autoctr.ablation.tuning._FARTHEST", (0, 1))  # few runs
    simulated_frame(3000).to_csv("log.csv", index=False)
    Path("tiny.yaml").write_text(dump_yaml(TINY_CONFIG | {"data": {"path": "log.csv"}}))

    def ablate(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["ablate", *shlex.split(line)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in line else printed.err if status else printed.out

    return ablate


@pytest.fixture
def fitted(monkeypatch):
    """The config and data of every run."""
    seen, fit = [], runs.fit
    monkeypatch.setattr(runs, "fit", lambda *given: seen.append(given[:2]) or fit(*given))
    return seen


@pytest.fixture
def study(ablate):
    cross = {"block": "cross", "depth": 1, "crossing": {"choice": ["linear", "exponential"]}}
    towers = {"one_of": {"plain": {"only": "fm"}, "crossed": {"only": cross}}}
    search = {"baselines": [], "seeds": 1, "finalists": 1, "ensemble": False, "finish": "none"}
    space = {"model": {"embedding": {"dim": 4}, "towers": towers}, "train": TRAIN, "search": search}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("autoctr.api.report.report_search", lambda *_: None)
        autoctr.search(space, "log.csv", study="study", trials=1)


def test_a_column_that_matters_is_found_under_fresh_seeds(ablate, fitted):
    found = ablate("tiny.yaml --switch data.ignore=[site] --seeds 3 --json")
    (blind,), (answer,) = found["switches"], found["choices"]
    assert blind["verdict"] == "worse" and blind["differences"]["auc"]["mean"] < -0.1
    assert (answer["verdict"], answer["take"]) == ("better", "as configured")
    assert len(blind["by_seed"]["auc"]) == 3 == len({config.train.seed for config, _ in fitted} - {0}) - 1


def test_a_switch_keeps_the_l2_that_it_sets_and_one_that_cannot_train_is_a_line(ablate, fitted):
    text = ablate("tiny.yaml --seeds 2 --switch train.embedding_l2=0.07 --switch model.embedding.history=din")
    assert "failed: model.embedding.history is din" in text
    assert any(line.startswith("train.embedding_l2") and " 0.07 " in line for line in text.splitlines())


def test_a_study_is_answered_in_its_report_and_a_second_run_adds_to_the_first(
    ablate, study, fitted, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("autoctr.api.report.report_search", lambda *_: None)
        first = autoctr.ablate("study", choices=["crossing type"], seeds=2)
    assert [one.seeds for one in first.choices[0].options] == [2, 2]
    fitted.clear()
    (answer,) = ablate("study --choice crossing --seeds 3 --json")["choices"]
    assert len(fitted) == 2 and answer["name"] == "crossing" and answer["options"][1]["parameters"]
    assert answer["summary"].partition("±")[0] in Path("study/report.html").read_text()
    assert "test rows" in ablate("study --on test", status=1)
    assert "Did you mean 'crossing'" in ablate("study --choice crosing", status=1)
    assert "--switch" in ablate("tiny.yaml --choice crossing", status=1)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_older_study_without_choices_gets_the_switches_of_its_best_run(ablate, version, monkeypatch):
    monkeypatch.setattr("autoctr.api.report.report_search", lambda *_: None)
    shutil.copytree(SAMPLES / version, version)
    found = autoctr.ablate(f"{version}/study", pd.read_csv(f"{version}/log.csv"), seeds=2)
    assert found.seeds == 2 and "mlp without dropout" in [one.name for one in found.choices]


def test_time_that_runs_out_leaves_the_answer_open(ablate, fitted):
    found = ablate("tiny.yaml --switch train.decay=1 --time 0.001s --json")
    assert (found["stopped"], found["choices"][0]["verdict"], fitted) == ("out of time", "undecided", [])


def test_listing_reads_no_data(ablate):
    assert "model.towers.coupled.router.experts=5" in ablate("me_dcn --data missing.csv --list")


def test_a_switch_may_not_move_the_split(ablate):
    days = pd.date_range("2024-01-01", periods=3000, freq="min")
    simulated_frame(3000).assign(shown=days).to_csv("log.csv", index=False)
    assert "which rows are held out" in ablate("tiny.yaml --switch data.columns.shown=categorical", status=1)
    assert "needs test rows" in ablate("tiny.yaml --on test --set data.test_share=0", status=1)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_keeps_the_complete_seeds_and_sets_the_status(ablate, monkeypatch, number, status):
    fit = runs.fit

    def interrupted(config, *arguments):
        if config.train.seed == 1003:
            os.kill(os.getpid(), number)
        return fit(config, *arguments)

    monkeypatch.setattr(runs, "fit", interrupted)
    found = ablate("tiny.yaml --switch train.decay=1 --json", status=status)
    assert found["seeds"] == len(found["reference"]["by_seed"]["auc"]) == 2
