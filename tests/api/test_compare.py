"""`autoctr.compare` with real bundles, on simulated logs."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logit
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from autoctr import AutoCTRError, AutoCTRWarning
from tests.logs import simulated_frame

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")  # of training on so few rows
SITES = pd.DataFrame({"site": [f"s{n}" for n in range(8)], "topic": list("ab") * 4})


def log(rows, seed):
    frame, random = simulated_frame(rows, seed), np.random.default_rng(seed + 100)
    return frame.assign(
        user=[f"u{n}" for n in random.integers(60, size=rows)],
        slot=random.integers(1, 4, rows),
        time=pd.Timestamp("2024-05-01") + pd.to_timedelta(86_400 * seed + 60 * np.arange(rows), "s"),
        buy=frame.click * (random.random(rows) < 0.5),
    )


def trained(columns, label="click", model=(), joins=None, **data):
    config = {"model": {"kind": "gbdt", "rounds": 5, **dict(model)}, "data": data}
    return autoctr.train(config, log(800, 0)[columns], label=label, joins=joins)


@pytest.fixture(scope="module")
def new():
    return trained(["site", "price", "click"])


@pytest.fixture(scope="module")
def old():
    return trained(["device", "price", "click"])


@pytest.fixture
def fresh(old):
    frame = log(600, 1)
    return frame.assign(score=old.predict(frame))


def warned(*arguments, **more):
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = autoctr.compare(*arguments, **more)
    return found, [str(one.message) for one in caught]


def numbers(found):
    return pytest.approx(np.array([one[:5] for one in found.metrics.values()]), abs=1e-6)


def test_a_bundle_with_other_columns_and_its_logged_scores_give_the_same(new, old, fresh):
    found, said = warned(new, fresh, against=old, group="user", by="device")
    for key, measure in (("auc", roc_auc_score), ("logloss", log_loss)):
        scores = [measure(fresh.click, one) for one in (new.predict(fresh), fresh.score)]
        assert found.metrics[key][:2] == pytest.approx(scores)
    assert (found.rows, found.group, found.passed, said) == (600, "user", None, [])
    assert "ndcg" in found.metrics and found.evaluation.metrics == new.evaluate(fresh, group="user").metrics
    assert numbers(found).expected == numbers(autoctr.compare(new, fresh, against="Score", group="user"))
    for value, rows, metrics in found.segments:
        own = fresh[fresh.device == value]
        assert rows == len(own) and metrics["auc"].other == pytest.approx(roc_auc_score(own.click, own.score))


def test_the_rows_may_be_an_arrow_stream(new, old, fresh):
    stream = pa.Table.from_pandas(fresh).to_reader()
    assert autoctr.compare(new, stream, against=old) == autoctr.compare(new, fresh, against=old)


def test_scores_may_be_percentages_logits_or_have_a_decimal_comma(new, fresh, tmp_path):
    expected = numbers(autoctr.compare(new, fresh, against="score"))
    signed = [f"{100 * one:.8f}%" for one in fresh.score]
    forms = [
        (100 * fresh.score, "percent"),
        (logit(fresh.score), "logit"),
        (signed, None),
        (signed, "percent"),
    ]
    for scores, scale in forms:
        found = autoctr.compare(new, fresh.assign(score=scores), against="score", scale=scale)
        assert numbers(found).expected == expected
    fresh.assign(price=fresh.price.map(str)).to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    assert numbers(autoctr.compare(new, tmp_path / "rows.csv", against="score")).expected == expected


@pytest.mark.parametrize(
    ("cell", "problem"), [("-1", "--scale logit"), ("35", "--scale percent"), ("high", "is not a number")]
)
def test_a_score_that_is_no_probability_is_refused_by_its_line(new, fresh, tmp_path, cell, problem):
    fresh.assign(score=fresh.score.map(str).mask(fresh.index == 7, cell)).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.raises(AutoCTRError, match=f"line 9, column 'score': '{cell}'.*{problem}"):
        autoctr.compare(new, tmp_path / "a.csv", against="score")


def test_rows_without_a_score_or_a_label_are_left_out_for_both(new, fresh):
    gaps = fresh.assign(score=fresh.score.mask(fresh.index < 100), click=fresh.click.mask(fresh.index >= 550))
    found, said = warned(new, gaps, against="score", by="device", reading={"skip_bad_rows": True})
    expected = autoctr.compare(new, fresh[100:550], against="score", by="device")
    assert (found.metrics, found.segments) == (expected.metrics, expected.segments)
    assert any("100 of 550 rows have no score" in text for text in said)
    with pytest.raises(AutoCTRError, match="No labelled row has a score"):
        autoctr.compare(new, fresh.assign(score=None), against="score")


def test_scores_that_are_too_easy_to_beat_get_a_warning(new, fresh):
    with pytest.warns(AutoCTRWarning, match="a probability of 0 for a click"):
        found = autoctr.compare(new, fresh.assign(score=fresh.score.round()), against="score")
    assert np.isfinite(found.metrics["logloss"][:5]).all()
    with pytest.warns(AutoCTRWarning, match="add --scale percent"):
        autoctr.compare(new, fresh.assign(click=(fresh.index % 50 == 0) * 1), against="score")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"against": "scor"}, "no bundle at scor, and .* Did you mean 'score'"),
        ({"against": "click"}, "is a label"),
        ({"by": "devise"}, "which --by names"),
        ({"require": "good"}, "requirement 'good' is not known"),
        ({"margin": 0.1}, "no effect without --require"),
        ({"margin": -1, "require": "better"}, "must be from 0"),
        ({"by": ["site", "device"]}, "by must be the name of one column, got list"),
        ({"group": 3}, "group must be the name of one column"),
        ({"against": None}, "against must be a bundle"),
        ({"margin": "0.1", "require": "better"}, "margin must be a number"),
        ({"device": "gpu"}, "device 'gpu' is not known"),
        ({"device": "cpu"}, "no effect on a bundle that is already loaded"),
        ({"output": "page.csv"}, "ends in .html"),
    ],
)
def test_bad_arguments_are_named(new, fresh, arguments, message):
    with pytest.raises(AutoCTRError, match=message):
        autoctr.compare(new, fresh, **{"against": "score"} | arguments)


def test_a_warning_that_both_models_give_is_shown_once(new, old, fresh):
    rows = fresh.assign(price=fresh.price.map(str).mask(fresh.index == 3, "cheap"), device="fridge")
    _, said = warned(new, rows, against=old, group="site")
    assert sum("'cheap'" in text for text in said) == 1
    assert any(text.startswith("For the other model: ") and "'device'" in text for text in said)
    assert any("'site' has too few groups" in text for text in said)


def test_drift_is_reported_once_though_each_model_has_its_own_profile(new, fresh):
    with warnings.catch_warnings(action="ignore"):
        other = autoctr.train({"model": {"kind": "gbdt", "rounds": 2}}, simulated_frame(500, 5))
    for against in (other, "score"):
        _, said = warned(new, fresh.assign(price=365 * fresh.price), against=against)
        assert len(said) == 1 and said[0].startswith("'price' has changed its scale")


@pytest.mark.slow
def test_the_labels_that_both_predict_are_compared(new, fresh):
    both, turned = (
        trained(["site", "click", "buy"], labels, metric_weights={"click": 1, "buy": 2})
        for labels in (["click", "buy"], ["buy", "click"])
    )
    found = autoctr.compare(both, fresh, against=turned, group="user", by="device", require="no-worse")
    ours, theirs = both.evaluate(fresh).metrics, turned.evaluate(fresh).metrics
    for key in ("auc", "logloss", "auc_buy", "logloss_click", "predicted_over_observed_buy"):
        assert found.metrics[key][:2] == pytest.approx((ours[key], theirs[key]))
    for other in (new, "score"):
        assert warned(both, fresh, against=other)[0].metrics["auc"].new == pytest.approx(ours["auc_click"])
    found, said = warned(turned, fresh, against=new)
    assert found.metrics["auc"].new == pytest.approx(theirs["auc_click"]) and "'click' alone" in said[0]
    found, _ = warned(both, fresh.drop(columns="buy"), against=both, importance=True)
    assert "auc_buy" not in found.metrics and found.evaluation.importance.losses["site"].low > 0
    assert warned(both, fresh, against=both, require="no-worse")[0].passed
    (reason,) = warned(both, fresh.assign(buy=0), against=both, require="no-worse")[0].shortfalls
    assert "lack a class of 'buy'" in reason

    with pytest.raises(AutoCTRError, match="no label in common"):
        autoctr.compare(new, fresh, against=trained(["site", "buy"], "buy"))
    with pytest.raises(AutoCTRError, match="read the label 'click' differently"):
        autoctr.compare(new, fresh, against=trained(["site", "click"], positive=0, negative=1))


@pytest.mark.slow
def test_tables_events_and_positions_go_to_the_model_that_uses_them(new, fresh):
    rich = trained(
        ["time", "site", "slot", "click"],
        model={"recency": {}},
        joins={"site": SITES},
        recency={"delay": "1m"},
        position="slot",
    )
    given = {"joins": {"site": SITES.assign(topic="a")}, "events": pd.concat([log(800, 0), fresh])}
    with warnings.catch_warnings(action="ignore"):
        expected = rich.evaluate(fresh, **given).metrics["logloss"]
    for first, second, side in ((rich, new, "new"), (new, rich, "other")):
        found, said = warned(first, fresh, against=second, **given)
        assert getattr(found.metrics["logloss"], side) == pytest.approx(expected)
        assert any(f"Only the {side} model is told" in text for text in said)
        assert not any("no effect" in text for text in said)
    found, said = warned(rich, fresh, against=rich, by="topic", importance=True)
    assert {one.value for one in found.segments} == {"a", "b"} and not any("told" in text for text in said)
    assert set(found.evaluation.importance.losses) == {"time", "site", "topic"}


def test_counts_and_sampled_non_clicks_weigh_as_in_evaluate(new, old, fresh):
    reading = {"source_negative_rate": 0.5}
    found = autoctr.compare(new, fresh, against=old, reading=reading)
    assert found.metrics["logloss"].other == pytest.approx(
        old.evaluate(fresh, reading=reading).metrics["logloss"]
    )

    counts = fresh.assign(shown=5, click=fresh.click * 3)[["site", "shown", "click"]]
    bundle = autoctr.train(
        "gbdt", counts, label="click", overrides={"data.impressions": "shown", "model.rounds": 3}
    )
    counts = counts.assign(shown=6)
    found = autoctr.compare(bundle, counts.assign(score=bundle.predict(counts)), against="score", by="site")
    assert found.metrics["logloss"][:2] == pytest.approx([bundle.evaluate(counts).metrics["logloss"]] * 2)
    assert found.rows == sum(one.rows for one in found.segments) == 600


def test_the_intervals_of_importance_respect_the_groups(new, fresh):
    repeated = fresh.assign(request=np.arange(len(fresh))).loc[np.repeat(fresh.index, 9)]

    def width(**options):
        loss = warned(new, repeated, against="score", importance=True, **options)[
            0
        ].evaluation.importance.losses
        return loss["price"].high - loss["price"].low

    assert width(group="request") > 1.3 * width()
