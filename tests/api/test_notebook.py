from dataclasses import replace
from xml.etree import ElementTree

import autoctr
from tests.logs import simulated_frame
from tests.study.fakes import FakeSearch, rates

MARKUP = "<b onclick='x()'>&"


def lines(shown):
    page = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>")
    assert {one.tag for one in page.iter()} <= {"div", "table", "caption", "thead", "tbody", "tr", "th", "td"}
    return [[cell.text for cell in row] for row in page.iter("tr")]


def test_a_bundle_and_its_scores_are_tables_in_which_names_stay_text():
    label, frame = f"{MARKUP}click", simulated_frame()
    frame = frame.rename(columns={"click": label, "site": MARKUP})
    bundle = autoctr.train({"model": {"kind": "gbdt", "rounds": 3}}, frame, label=label)
    shown = lines(bundle)
    assert ["auc", *(f"{bundle.metrics[part]['auc']:.4f}" for part in ("valid", "test"))] in shown
    assert any(row[0] == "Rates" and row[1].startswith(label) for row in shown)

    scored = bundle.evaluate(frame.assign(**{MARKUP: "new"}), importance=True)
    shown = lines(scored)
    assert ["auc", f"{scored.metrics['auc']:.4f}"] in shown and [MARKUP, "100.0%"] in shown
    assert ["Warning", scored.warnings[0]] in shown
    assert ["price", *(f"{one:.4f}" for one in scored.importance.losses["price"])] in shown

    fresh = simulated_frame(seed=1).set_axis(frame.columns, axis=1)
    shown = lines(autoctr.compare(bundle, fresh, against=bundle, by=MARKUP, require="better"))
    assert shown[1][0] == "AUC" and any(row[0] == MARKUP for row in shown)
    assert shown[-1] == ["Neither AUC nor logloss is clearly better."]


def test_a_search_is_a_leaderboard_and_a_frame_of_trials(tmp_path, monkeypatch):
    result = FakeSearch(tmp_path, monkeypatch)(3, **rates(0.1, 0.5, 0.2))
    shown = lines(replace(result, warnings=[MARKUP]))
    assert [row[0] for row in shown[-3:]] == ["trial 1", "trial 2", "trial 0"]
    assert ["Warning", MARKUP] in shown

    frame = result.trials_dataframe()
    assert list(frame)[:4] == ["trial", "name", "outcome", "valid_auc"]
    assert frame["params_train.learning_rate"].tolist() == [0.1, 0.5, 0.2]
    assert frame["valid_auc"].tolist() == [one.valid["auc"] for one in result.trials]
    assert frame["parameters"].tolist() == [10] * 3 and set(frame["outcome"]) == {"finished"}
