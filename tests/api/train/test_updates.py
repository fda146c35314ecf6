"""An update learns each row once and does no harm, and a model is judged on fresh rows only."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.bundle.bundle import encoder_of
from autoctr.bundle.manifest import stored_checksum
from tests.logs import simulated_frame

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
TREES = {"model": {"kind": "gbdt", "rounds": 8, "learning_rate": 0.4, "max_depth": 3}}


def day(number, rows=1000):
    times = pd.Timestamp("2024-05-01") + pd.to_timedelta(86_400 * number + 80 * np.arange(rows), "s")
    return simulated_frame(rows, number).assign(time=times)


def days(*numbers):
    return pd.concat(map(day, numbers), ignore_index=True)


def with_late_clicks(log, missing):
    is_lost = (log.index >= 0.8 * len(log)) & (np.random.default_rng(0).random(len(log)) < missing)
    return log.assign(click=log.click * ~is_lost)


@pytest.fixture(scope="module")
def first():
    return autoctr.train(TREES, days(0, 1), refit=True)


@pytest.fixture
def model(first, tmp_path):
    first.save(tmp_path / "model")
    return tmp_path / "model"


def update(model, log, **more):
    return autoctr.train(data=log, start_from=model, output=model, **more)


@pytest.mark.parametrize("refit", [False, True])
def test_a_repeated_update_changes_nothing_however_its_log_is_exported(run, model, refit):
    update(model, log := day(2), refit=refit)
    before = stored_checksum(model)
    again = log.assign(time=log.time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), price=log.price.map("{:.5f}".format))
    again.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv("again.csv")
    assert "stays as it is" in run("train --from model --data again.csv -o model" + " --refit" * refit)
    update(model, log.astype({"price": "float32"}), refit=refit)
    assert stored_checksum(model) == before


def test_a_rolling_window_gives_the_model_of_its_new_rows(run, first, model):
    days(1, 2).to_csv("window.csv", index=False)
    assert "1,000 of the 2,000 rows were skipped" in run(
        "train --from model --data window.csv -o model --refit"
    )
    expected = autoctr.train(data=day(2), start_from=first, refit=True)
    np.testing.assert_allclose(autoctr.load(model).predict(day(3)), expected.predict(day(3)), rtol=1e-5)
    assert "3,000 rows, from 2024-05-01 00:00:00 to 2024-05-03 22:12:00" in run("inspect model")


def test_a_few_new_rows_wait_for_more(first):
    with pytest.warns(autoctr.AutoCTRWarning, match="2,000 of the 2,020 rows were skipped.*too few"):
        assert autoctr.train(data=days(0, 1, 2)[:2020], start_from=first) is first


def test_only_test_rows_stay_fresh_and_held_out_rows_can_be_learnt_later():
    bundle = autoctr.train(TREES, log := days(0, 1))
    scored = bundle.evaluate(log, importance=True)
    assert (scored.rows, scored.learnt_rows, scored.importance.rows) == (200, 1800, 200)
    assert scored.metrics == pytest.approx(bundle.metrics["test"])
    assert autoctr.train(data=days(1, 2), start_from=bundle, refit=True).provenance.rows == 1400


def test_the_gate_counts_only_rows_that_are_fresh_to_both(run, first, model):
    new = autoctr.train(data=day(2), start_from=first, refit=True, output="new")
    day(2).to_csv("today.csv", index=False)
    assert "too few" in run("evaluate new today.csv --against model --require no-worse -o a.html", status=3)
    assert "too few" in Path("a.html").read_text() and "--include-learnt" in run(
        "evaluate new today.csv", status=1
    )
    for ours, theirs in ((new, first), (first, new)):
        assert autoctr.compare(ours, days(1, 2, 3), against=theirs).metrics == (
            autoctr.compare(ours, day(3), against=theirs).metrics
        )


def test_one_model_is_measured_by_group_and_by_segment(run, first, model):
    log = day(2).assign(visitor=np.arange(1000) // 10)
    log.to_csv("today.csv", index=False)
    found = run("evaluate model today.csv --group visitor --by device --json")
    assert "group_auc" in found["test"] and len(found["segments"]) == 3
    for segment in found["segments"]:
        own = log[log.device == segment["value"]]
        assert segment["metrics"]["auc"] == pytest.approx(roc_auc_score(own.click, first.predict(own)))
    assert "tablet" in run("evaluate model today.csv --by device")


def test_a_comparison_takes_the_users_as_its_sampling_units():
    log = days(0, 1, 2).assign(user=lambda log: "u" + (log.index % 97).astype(str))
    bundle = autoctr.train(TREES, log[:1000])
    assert autoctr.compare(bundle, log[1000:], against=bundle).group == "user"


def shuffled_labels(log):
    return log.assign(click=np.random.default_rng(0).permutation(log.click))


def respelt_tail(log):
    return log.assign(
        site=log.site.mask(log.index >= 1600, "www." + log.site), price=log.price.mask(log.index >= 1600, 0)
    )


def reversed_but_for_the_test_rows(log):
    other_clicks = (
        log.click[:1800].sort_values(ascending=False).set_axis(log.price[:1800].sort_values().index)
    )
    return log.assign(click=log.click.mask(log.index < 1800, other_clicks))


@pytest.mark.parametrize("damage", [shuffled_labels, respelt_tail, reversed_but_for_the_test_rows])
def test_an_update_that_its_held_out_rows_speak_against_does_not_replace_the_model(model, damage):
    before, log = stored_checksum(model), damage(days(2, 3))
    with pytest.raises(autoctr.AutoCTRError, match=r"speak against this update.*--accept-drift"):
        update(model, log, refit=True)
    assert stored_checksum(model) == before and list(model.parent.iterdir()) == [model]
    assert update(model, log, accept_drift=True).provenance.parent == before


def test_two_updates_at_once_both_count(model):
    other = threading.Thread(target=update, args=(model, day(3)), kwargs={"refit": True})

    def let_the_other_run(_):
        if not other.ident:
            other.start()
            other.join(0.5)  # without a lock it would end, or at least load the old bundle

    update(model, day(2), refit=True, callbacks=[let_the_other_run])
    other.join()
    assert encoder_of(autoctr.load(model)).learnt.count == 4000


def test_a_gap_of_late_clicks_is_not_learnt_unasked(first, tmp_path):
    log, rates = with_late_clicks(days(2, 3), 0.5), r"is 2\d\.\d+% in the validation rows, against 4\d\.\d+%"
    with pytest.raises(autoctr.AutoCTRError, match=rates):
        autoctr.train(TREES, log)
    with pytest.raises(autoctr.AutoCTRError, match=rates):
        autoctr.train(data=log, start_from=first)
    with pytest.raises(autoctr.AutoCTRError, match=rates):
        autoctr.search(TREES, log, study=tmp_path / "study", trials=1)
    assert autoctr.train(TREES, log, accept_drift=True).predict(day(4)).mean() < 0.8 * day(4).click.mean()


def test_a_new_column_is_named(first):
    with pytest.warns(autoctr.AutoCTRWarning, match="new ones are not used: 'badge'"):
        autoctr.train(data=day(2).assign(badge="sale"), start_from=first)


def test_a_bundle_without_a_record_knows_its_own_log_and_gains_one(model):
    bundle = autoctr.load(model)
    object.__setattr__(encoder_of(bundle), "learnt", type(encoder_of(bundle).learnt)())
    with pytest.raises(autoctr.AutoCTRError, match="all 2,000 of these rows"):
        bundle.evaluate(days(0, 1))
    assert autoctr.train(data=days(0, 1), start_from=bundle) is bundle
    assert autoctr.train(data=day(2), start_from=bundle).evaluate(day(2)).rows == 100
