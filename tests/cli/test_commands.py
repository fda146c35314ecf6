import json
import os
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from autoctr.cli import main
from autoctr.config.document import dump_yaml
from tests.logs import simulated_frame, tiny_space


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulated_frame().to_csv("log.csv", index=False)
    Path("space.yaml").write_text(dump_yaml(tiny_space(search={"baselines": ["lr", "gbdt", "gbdt_lr"]})))

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else json.loads(printed.out) if "--json" in line else printed.out

    return run


@pytest.mark.slow
def test_search_export_train_predict_evaluate(run):
    text = run("search --space space.yaml --data log.csv --label Click --trials 3 --study study")
    for expected in (
        "log.csv",
        "1,200 train",
        "validation AUC",
        "3 trials",
        "gbdt_lr",
        "Test",
        "autoctr export study",
    ):
        assert expected in text
    searched = run("search --space space.yaml --data log.csv --label Click --trials 3 --study study --json")
    assert len(searched["trials"]) == 3

    run("export study -o configs/best.yaml")
    assert text.splitlines()[
        -1
    ] == f"study/best holds the winner: {searched['best']['description']}.".replace("/", os.sep, 1)
    assert "before refitting" in text and "predicted/observed" in text
    trained = run("train configs/best.yaml -o model --json")
    assert (trained["valid"], trained["test"]) == (searched["valid"], searched["test"])
    run("export study --trial 1 -o one.yaml")
    assert run("train one.yaml -o other --json")["valid"] == searched["trials"][1]["valid"]

    for bundle, output in (("model", "scores.csv"), ("study/best", "best.csv")):
        assert "1,500" in run(f"predict {bundle} log.csv -o {output}")
        scores = pd.read_csv(output)
        assert list(scores) == ["probability"]
        auc = roc_auc_score(pd.read_csv("log.csv").click, scores.probability)
        assert run(f"evaluate {bundle} log.csv --include-learnt --json")["test"]["auc"] == pytest.approx(
            auc, abs=1e-5
        )


@pytest.mark.slow
def test_without_data_it_says_that_the_log_is_simulated(run):
    text = run(
        "search --space space.yaml --trials 1 --set data.simulated_rows=2000 --set search.baselines=[]"
    )
    assert "simulated click log" in text and "best possible AUC" in text
    assert Path("studies/space-simulated/best/bundle.json").exists()


def test_inspect_space_and_models(run):
    simulated_frame().rename(columns={"site": "[bold]site"}).to_csv("odd.csv", index=False)
    assert "[bold]site" in run("inspect --data odd.csv")
    columns = run("inspect log.csv --set data.columns.price=categorical --json")["columns"]
    assert {column["name"]: column["kind"] for column in columns}["price"] == "categorical"
    assert "model.twin.loss.fixed.weight" in run("space dcn_family")
    assert len(run("space search_spaces/trees.yaml --samples 3 --json")["samples"]) == 3
    assert "dcn_v3" in run("models") and "crossing: exponential" in run("models ecn")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("search --data missing.csv --set train.learning_rat=1", "'learning_rate'"),
        ("search --data missing.csv --time soon", "length of time"),
        ("search --data missing.csv", "missing.csv"),
        ("search --space dcn_famly", "'dcn_family'"),
        ("search --trials 0", "at least 1"),
        ("train deepfn -o model", "'deepfm'"),
        ("train lr --data log.csv --label clack -o model", "'click'"),
        ("train lr --data log.csv -o log.csv", "is a file"),
        ("train lr --data log.csv -o .", "would delete"),
        ("train din --data log.csv -o model", "no history column"),
        ("train space.yaml -o model", "autoctr search"),
        ("predict nowhere log.csv -o scores.csv --set train.seed=1", "only data"),
        ("export nowhere -o best.yaml", "not a study"),
        ("dashboard nowhere", "not a study"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_error_and_writes_nothing(run, line, expected):
    (error,) = (line for line in run(line, status=1).splitlines() if not line.startswith("Warning: "))
    assert error.startswith("Error: ") and expected in error
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "space.yaml"]


@pytest.mark.slow
def test_a_real_log_from_search_to_scores(run, real_data):
    Path("criteo.tsv.gz").symlink_to(real_data / "criteo" / "criteo_head10k.tsv.gz")
    short = "--trials 2 --set search.baselines=[lr] --set search.seeds=1"
    searched = run(f"search --space space.yaml --data criteo.tsv.gz {short} --study study --json")
    assert searched["test"]["auc"] > 0.65
    assert run("predict study/best criteo.tsv.gz -o scores.parquet --json")["rows"] == 10_000
