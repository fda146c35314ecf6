import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import autoctr
from autoctr.ablation import run as runs
from autoctr.cli import main
from autoctr.config.document import dump_yaml
from tests.logs import TINY_CONFIG, simulated_frame

pytestmark = pytest.mark.slow


@pytest.fixture
def ablate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated_frame(3000).to_csv("log.csv", index=False)
    Path("tiny.yaml").write_text(dump_yaml(TINY_CONFIG | {"data": {"path": "log.csv"}}))

    def ablate(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["ablate", *shlex.split(line)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in line else printed.err if status else printed.out

    return ablate


@pytest.mark.parametrize("on", ["valid", "test"])
def test_each_run_is_what_train_gives_under_that_seed(ablate, on):
    found = ablate(f"tiny.yaml --switch data.ignore=[site] --seeds 3 --on {on} --json")
    (blind,) = found["switches"]
    for line, overrides in ((found["reference"], {}), (blind, {"data.ignore": ["site"]})):
        trained = autoctr.train("tiny.yaml", overrides=overrides | {"train.seed": 2})
        assert line["by_seed"]["auc"][2] == pytest.approx(trained.metrics[on]["auc"])
    assert blind["verdict"] == "worse" and blind["differences"]["auc"]["mean"] < -0.1


def test_a_switch_that_cannot_train_is_a_line_of_the_table(ablate):
    text = ablate("tiny.yaml --seeds 2 --switch 'mlp without dropout' --switch model.embedding.history=din")
    assert "failed: model.embedding.history is din" in text
    assert any(line.startswith("mlp without dropout") and "±" in line for line in text.splitlines())


def test_listing_reads_no_data(ablate):
    assert "model.towers.coupled.router.experts=5" in ablate("me_dcn --data missing.csv --list")


def test_a_switch_may_not_move_the_split(ablate):
    days = pd.date_range("2024-01-01", periods=3000, freq="min")
    simulated_frame(3000).assign(shown=days).to_csv("log.csv", index=False)
    assert "which rows are held out" in ablate("tiny.yaml --switch data.columns.shown=categorical", status=1)
    assert "needs test rows" in ablate("tiny.yaml --on test --set data.test_share=0", status=1)


def test_ctrl_c_keeps_the_complete_seeds(ablate, monkeypatch):
    fit = runs.fit

    def interrupted(config, *arguments):
        if (config.train.seed, config.train.decay) == (2, 1):
            raise KeyboardInterrupt
        return fit(config, *arguments)

    monkeypatch.setattr(runs, "fit", interrupted)
    found = ablate("tiny.yaml --switch train.decay=1 --json", status=130)
    assert found["seeds"] == len(found["reference"]["by_seed"]["auc"]) == 2
