"""What the report says, and the command that writes it."""

import html
import json
import re
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from optuna.trial import TrialState
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.api.report import report_search, write_report
from autoctr.bundle.bundle import model_of
from autoctr.cli import main
from autoctr.config.config import load_config
from autoctr.config.presets import preset_names
from autoctr.data.dataset import cached_dataset
from autoctr.metrics.paired import Lift
from autoctr.metrics.scores import measure_rows
from autoctr.report.evaluation import evaluate_models
from autoctr.report.page.render import write_page
from autoctr.report.sections.architecture import model
from autoctr.report.sections.search import search
from autoctr.report.sections.winner import verdict
from autoctr.report.study_results import read_results
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Ensemble, Finalist, Outcome
from tests.logs import simulated_frame, tiny_space
from tests.report.studies import FRAME, make_running, text_of

pytestmark = pytest.mark.slow


def opened(study):
    folder = StudyFolder.open(study)
    return folder, cached_dataset(folder.record.fingerprint)


@pytest.fixture
def always_blending(monkeypatch):
    module = "autoctr.study.ensemble"
    monkeypatch.setattr(f"{module}.select", lambda logits, *_: Counter([0, *range(min(len(logits), 3))]))
    monkeypatch.setattr(f"{module}.Ensemble", lambda **fields: Ensemble(**fields | {"is_taken": True}))


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(["report", *map(str, arguments)])
        assert stop.value.code == status
        return capsys.readouterr()

    return run


def test_the_verdict_has_the_saved_models_scores_on_the_test_rows(searched):
    folder, dataset = opened(searched.folder)
    text, own = text_of(searched.folder / "report.html"), searched.best.metrics["test"]["auc"]
    assert f"Test AUC {own:.4f}" in text and "all 300 test rows" in text
    for name, entry in folder.record.baselines.items():
        theirs = roc_auc_score(dataset.test.labels, model_of(folder.bundle(entry)).logits(dataset.test))
        assert f"{name} AUC {own:.4f} against {theirs:.4f}: {own - theirs:+.4f} (95% interval" in text


@pytest.mark.parametrize(
    ("gains", "heading"),
    [
        ((0.02, 0.03), "The winner beats baselines lr and gbdt"),
        ((0.02, 0.009), "No clear difference between the winner and baseline gbdt"),
        ((-0.009, 0.0), "No clear difference between the winner and baselines lr and gbdt"),
        ((-0.02, 0.03), "The winner is worse than baseline lr"),
        ((0.02,), "The winner beats baseline lr"),
    ],
)
def test_the_headline_claims_no_more_than_the_intervals(searched, gains, heading):
    folder, dataset = opened(searched.folder)
    results = read_results(folder)
    analysis = evaluate_models(folder, results, dataset, np.inf)
    comparisons = sorted(analysis.scored.comparisons, key=lambda other: other.entry.name != "lr")
    comparisons = [
        one._replace(lift=Lift(g, g - 0.01, g + 0.01)) for one, g in zip(comparisons, gains, strict=False)
    ]
    analysis.scored = replace(analysis.scored, comparisons=comparisons)
    assert verdict(results, analysis, None).heading == heading


@pytest.mark.parametrize(
    "handicap", [{"outcome": Outcome.CUT_SHORT}, {"config": {"train": {"sample_rows": 9}}}]
)
def test_no_win_is_claimed_over_a_baseline_without_a_fair_run(searched, handicap):
    folder, dataset = opened(searched.folder)
    results = read_results(folder)
    analysis = evaluate_models(folder, results, dataset, np.inf)
    comparisons = [
        one._replace(lift=Lift(0.02, 0.01, 0.03), entry=one.entry.model_copy(update=handicap))
        for one in analysis.scored.comparisons
        if one.entry.trial is None
    ]
    analysis.scored = replace(analysis.scored, comparisons=comparisons)
    section = verdict(results, analysis, None)
    assert section.heading.startswith("No fair comparison") and section.tone == "unclear"
    assert "Better than" not in str(section.parts)


def test_no_test_row_is_read_before_there_is_a_winner(study):
    make_running(study)
    folder, dataset = opened(study)
    text = text_of(report_search(folder, replace(dataset, test=object()), None))
    assert "all 300 validation rows" in text and "optimistic" in text and "Test AUC" not in text


def test_a_blend_under_logloss_with_groups_and_weights_and_no_test_rows(tmp_path, always_blending):
    frame = simulated_frame().assign(buyer=lambda f: f.index % 50, weight=lambda f: 1 + f.index % 3)
    space = tiny_space(
        data={"group": "buyer", "weight": "weight", "test_share": 0, "valid_share": 0.3},
        search={"baselines": [], "metric": "logloss", "seeds": 2, "pruner": "none"},
    )
    result = autoctr.search(space, frame, study=tmp_path, trials=3)
    text, ours, single = (
        text_of(write_report(tmp_path)),
        *(one.metrics["valid"]["logloss"] for one in (result.best, result.single)),
    )
    assert f"blend of {len(result.ensemble.members)} models" in text
    assert f"top finalist logloss {ours:.4f} against {single:.4f}: a fall of {single - ours:+.4f}" in text
    for words in (
        "The data has no test rows",
        "which groups were held out",
        "users in 'buyer'",
        "no cross layer",
    ):
        assert words in text


def table(report, title):
    """Its rows, each as a mapping from the header."""
    card = report.read_text(encoding="utf-8").partition(f"<h3>{title}</h3>")[2].partition("</table>")[0]
    cells = (re.findall(r"(?s)<t[hd]\b[^>]*>(.*?)</t", row) for row in card.split("</tr>")[:-1])
    header, *rows = ([html.unescape(cell) for cell in row] for row in cells)
    return [dict(zip(header, row, strict=True)) for row in rows]


def traces(report, title):
    card = report.read_text(encoding="utf-8").partition(f"<h3>{title}</h3>")[2]
    data, _ = json.loads(re.search(r'(?s)application/json">(.*?)</script>', card)[1])
    return {trace["name"]: trace for trace in data}


def test_each_model_on_the_latency_front_has_commands_that_give_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated_frame().to_csv("my log.csv", index=False)
    search = {"baselines": ["lr"], "seeds": 1, "pruner": "none", "ensemble": False, "keep": 1, "finalists": 1}
    result = autoctr.search(tiny_space(search=search), "my log.csv", study="my study", trials=2)
    shutil.rmtree("my study/trials/baseline-lr")
    Path("my study/logits/baseline-lr.npy").unlink()
    monkeypatch.setattr("autoctr.report.sections.search.pareto_front", lambda costs, _: range(len(costs)))
    exported = []
    monkeypatch.setattr(autoctr, "export_onnx", lambda bundle, _: exported.append(autoctr.load(bundle)) or 0)
    rows = table(write_report("my study"), "Models on the latency front")
    assert [row["model"] for row in rows[1:]] == [run.title for run in (*result.trials, *result.baselines)]
    assert sum("autoctr train" in row["to export it"] for row in rows) == 2
    for row in rows:
        for command in row["to export it"].split(" && "):
            with pytest.raises(SystemExit, match="0"):
                main(shlex.split(command)[1:])
        assert f"{exported.pop().metrics['valid']['auc']:.4f}" == row["AUC"]
    for wrong in (["--baseline", "fm"], ["--baseline", "lr", "--trial", "0"]):
        with pytest.raises(SystemExit, match=r"[12]"):
            main(["export", "my study", *wrong])


@pytest.mark.parametrize("finish", ["refit", "bag"])
def test_the_page_shows_the_saved_blend_and_retrains_it(tmp_path, monkeypatch, always_blending, finish):
    monkeypatch.chdir(tmp_path)
    simulated_frame().to_csv("my log.csv", index=False)
    space = tiny_space(search={"baselines": ["lr"], "seeds": 2, "pruner": "none", "finish": finish})
    result = autoctr.search(space, "my log.csv", study="my study", trials=3)
    report, best = write_report("my study"), StudyFolder.open(result.folder).best_model()
    assert len(best.members) > 1 and best.finish == finish
    assert table(report, "Scores")[0]["AUC"] == f"{result.best.metrics['test']['auc']:.4f}"

    first, *others = table(report, "Leaderboard")
    score, size = best.metrics["valid"]["auc"], result.best.parameter_count
    assert (first["role"], first["AUC"], first["parameters"]) == ("winner", f"{score:.4f}", f"{size:,}")
    assert first["predicted over observed"] == f"{best.metrics['valid']['predicted_over_observed']:.3f}"
    shares = [int(row["role"].partition("%")[0]) for row in others if row["role"].endswith("of the winner")]
    assert sum(shares) == pytest.approx(100, abs=2)
    for title, cost in (("AUC against parameters", size), ("AUC against latency", best.latency_ms)):
        point = traces(report, title)["winner"]
        assert (point["x"], point["y"]) == ([cost], [score])

    *_, commands, config = map(html.unescape, re.findall(r"(?s)<pre>(.*?)</pre>", report.read_text("utf-8")))
    export, train = (shlex.split(line)[1:] for line in commands.splitlines())
    assert Path(export[1]).is_absolute()
    with pytest.raises(SystemExit, match="0"):
        main(export)
    assert Path("best.yaml").read_text(encoding="utf-8").partition("\n")[2] == config
    with pytest.raises(SystemExit, match="0"):
        main(train)
    assert autoctr.load("model").predict("my log.csv") == pytest.approx(
        result.best.predict("my log.csv"), abs=1e-5
    )


@pytest.mark.parametrize(
    ("change", "words"), [({"variant": "distilled"}, "distilled"), ({"rerun_rows": 900}, "on more rows")]
)
def test_the_leaderboard_says_how_a_finalist_was_trained_again(searched, change, words):
    results = read_results(StudyFolder.open(searched.folder))
    finalist = Finalist(run=results.leader.model_copy(update=change), scores=[0.7])
    leaderboard = search(replace(results, finalists=[finalist]), {}).parts[0]
    assert f"of 1 seed, {words}." in leaderboard.caption


def test_the_leaderboard_has_paired_intervals_on_validation_rows(searched):
    rows = table(searched.folder / "report.html", "Leaderboard")
    top, *others = (row for row in rows if row["gap, 95% interval"])
    assert top["gap, 95% interval"] == "best run" and {"lr", "gbdt"} <= {
        row["model"] for row in (top, *others)
    }
    for row in others:
        low, high = map(float, row["gap, 95% interval"].split(" to "))
        assert low < high and (low + high) / 2 == pytest.approx(
            float(row["AUC"]) - float(top["AUC"]), abs=2e-4
        )


@pytest.mark.parametrize(("finish", "words"), [("refit", "refitted on"), ("bag", "bagged over 5 folds")])
def test_a_finished_winner_is_scored_only_on_rows_that_it_has_not_learnt(study, finish, words):
    """best/ is removed: it has an encoder of its own, so it must never score the searched dataset's rows."""
    folder, dataset = opened(study)
    best, baseline = folder.best_model(), folder.record.baselines["gbdt"]
    logits = np.random.default_rng(0).normal(dataset.test.labels)
    metrics = {"valid": baseline.valid, "test": measure_rows(logits, dataset.test)}
    own = {"members": [baseline], "weights": [1.0], "finish": finish, "folds": 5, "metrics": metrics}
    folder.record.summary.model = best.model_copy(update=own)
    folder.set_ending(folder.record.ending, folder.record.summary)
    folder.store_best_test_logits(logits)
    shutil.rmtree(study / "best")

    report = write_report(study)
    text = text_of(report)
    assert (
        "The winner is baseline gbdt: no trial did better" in text
        and f"best/: baseline gbdt, {words}" in text
    )
    assert f"validation {baseline.valid['auc']:.4f} before finishing" in text
    assert table(report, "Scores")[0]["AUC"] == f"{roc_auc_score(dataset.test.labels, logits):.4f}"
    assert "This is the winner before finishing" in text and "Permutation importance" in text
    assert [row["model"] for row in table(report, "Leaderboard") if "100%" in row["role"]] == ["gbdt"]

    folder.store_best_test_logits(logits[::-1])
    first = table(write_report(study), "Scores")[0]
    assert (first["model"], first["AUC"]) == ("winner before finishing", f"{baseline.valid['auc']:.4f}")
    assert "has lost the winner's scores of test rows" in text_of(report)


def test_trials_that_were_too_slow_are_counted_but_never_ranked(study):
    folder = StudyFolder.open(study)
    slow = folder.study.trials[-1]
    slow.state, slow.values, slow.intermediate_values = TrialState.PRUNED, None, {0: 0.5}
    slow.user_attrs = {
        "name": "slow",
        "outcome": "pruned",
        "seconds": 20,
        "reason": "too slow for this --time",
    }
    folder.study.add_trial(slow)
    text = text_of(write_report(study))
    assert "1 too slow" in text and "That leaves out" in text


def test_a_study_of_trees_says_what_it_lacks_and_a_leak_stands_beside_the_verdict(tmp_path):
    space = {"model": {"kind": "gbdt", "rounds": 10}, "search": {"baselines": [], "seeds": 1}}
    space["data"] = {"columns": {"paid": "numeric"}}
    autoctr.search(space, simulated_frame().assign(paid=lambda f: f.click * 2.5), study=tmp_path, trials=1)
    text = text_of(autoctr.write_report(tmp_path))
    assert "'paid' may give the label 'click' away" in text.partition("How the search went")[0]
    for words in ("boosted trees", "Permutation importance", "no learning curves", "No choice can be tested"):
        assert words in text


def test_slow_scoring_is_fitted_to_the_time_by_sampling(study, monkeypatch):
    folder, dataset = opened(study)
    large = replace(dataset, test=dataset.test[np.arange(51_000) % 300])
    folder.store_best_test_logits(np.tile(folder.best_test_logits(), 170))
    monkeypatch.setattr("autoctr.report.evaluation.seconds_per_row", lambda *_: 1.0)
    text = text_of(report_search(folder, large, 5000))
    assert "The lifts come from a sample of 2,000 of the 51,000 test rows" in text
    assert "Permutation importance" in text
    text = text_of(report_search(folder, large, 600))
    assert "a sample of 1,000 of" in text and "importance of columns is left out: there was no time" in text
    text = text_of(report_search(folder, large, 0))
    assert "No rows were scored" in text and "Leaderboard" in text and "Not compared with lr" in text


def test_missing_models_are_named(study, run):
    shutil.rmtree(study / "trials" / "baseline-gbdt")
    assert "Baseline gbdt is not compared" in run(study).err
    text = text_of(study / "report.html")
    assert "Not compared with gbdt" in text and "Not compared with lr" not in text
    for weights in study.rglob("network.safetensors"):
        weights.write_text("damaged")
    assert "network.safetensors is missing or damaged" in run(study).err
    assert "left out: the winner's model cannot be loaded" in text_of(study / "report.html")


def test_a_table_that_left_the_cache_can_be_given_again(study, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))
    text = text_of(write_report(study))
    assert "no longer in the cache. It was given as a table" in text and "Test AUC" in text
    assert "Permutation importance" in text_of(write_report(study, data=FRAME))


def test_a_file_is_read_again_and_other_rows_are_never_scored(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOCTR_CACHE", "cache")
    simulated_frame().to_csv("log.csv", index=False)
    autoctr.search(tiny_space(search={"baselines": [], "seeds": 1}), "log.csv", study="study", trials=1)
    shutil.rmtree("cache")
    printed = run("study", "-o", "out/page.html", "--json")
    assert (json.loads(printed.out), printed.err) == ({"report": "out/page.html", "warnings": []}, "")
    assert "Calibration" in text_of(Path("out/page.html")) and "No baseline was trained" in text_of(
        Path("out/page.html")
    )

    shutil.rmtree("cache")
    Path("log.csv").rename("moved.csv")
    simulated_frame(seed=1).to_csv("log.csv", index=False)
    assert "not those that study was searched on" in run("study").err
    assert "No rows were scored" in text_of(Path("study/report.html"))
    assert "not those that study was searched on" in run("study", "--data", "log.csv", status=1).err
    assert run("study", "--data", "moved.csv").err == ""


def test_bad_arguments_get_one_message_and_change_nothing(study, tmp_path, run):
    before = (study / "study.json").read_bytes()
    assert "ends in .html" in run(study, "-o", study / "study.json", status=1).err
    assert "is not a study" in run(tmp_path / "nowhere", status=1).err
    assert "--time" in run(study, "--time", "soon", status=1).err
    assert (study / "study.json").read_bytes() == before and not (tmp_path / "nowhere").exists()


def test_every_preset_has_a_diagram_that_names_its_blocks(searched, tmp_path):
    results, sections, blocks = read_results(StudyFolder.open(searched.folder)), [], set()
    for name in preset_names():
        config = load_config(name)
        leader = results.leader.model_copy(update={"config": config.to_document()})
        sections.append(model(replace(results, leader=leader, winner=None), None))
        blocks |= {step.block for chain in getattr(config.model, "towers", {}).values() for step in chain}
    write_page(tmp_path / "all.html", "", "", sections)
    boxes = re.findall(
        r'class="box \w+">\s*<b>(.*?)</b>', (tmp_path / "all.html").read_text(encoding="utf-8")
    )
    assert boxes.count("click probability") == len(sections)
    assert blocks | {"boosted trees", "logistic regression", "regulation"} <= set(boxes)
