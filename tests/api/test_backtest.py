"""A backtest gives what `train` and `evaluate` would have, and no period reaches the model that scores it."""

import json
import signal
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr import cli
from autoctr.backtesting.result import Gain, pooled
from autoctr.signals import exit_status

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
TREES = {"model": {"kind": "gbdt", "rounds": 6, "learning_rate": 0.5, "max_depth": 3}}


def log_of(days, rate=lambda day, site: 0.15 + 0.5 * (site % 2), rows=500):
    random, day = np.random.default_rng(0), np.repeat(days, rows)
    site, seconds = random.integers(8, size=len(day)), np.tile(np.arange(rows) * (86_400 // rows), len(days))
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-05-01") + pd.to_timedelta(86_400 * day + seconds, "s"),
            "site": [f"s{one}" for one in site],
            "click": (random.random(len(day)) < rate(day, site)).astype(int),
        }
    )


@pytest.mark.slow
def test_the_command_gives_the_scores_of_training_and_updating_by_hand(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOCTR_CACHE", "cache")
    log = log_of([0, 1, 3])
    log.sample(frac=1, random_state=0).to_csv(
        "log.csv", sep=";", index=False, date_format="%Y/%m/%d %H:%M:%S"
    )
    Path("<b>.yaml").write_text(json.dumps(TREES | {"data": {"separator": ";"}}))
    with pytest.raises(SystemExit, match="0"):
        cli.main(["backtest", "<b>.yaml", "--data", "log.csv", "--json", "-o", "page.html"])
    one, two = json.loads(capsys.readouterr().out)["periods"]
    assert [own["start"][:10] for own in (one, two)] == ["2024-05-02", "2024-05-04"]
    assert two["age"] == 2 * 86_400 and two["rows"] == 500
    assert not list(Path("cache").rglob("*.npy"))
    page = Path("page.html").read_text("utf-8")
    assert "Backtest of &lt;b&gt;.yaml" in page and "How fast a model goes stale" in page

    first = autoctr.train(TREES, log[:500], refit=True)
    updated = autoctr.train(data=log[500:1000], start_from=first, refit=True)
    retrained = autoctr.train(TREES, log[:1000], refit=True)
    for found, model in ((two, retrained), (two["updated"], updated), (two["never_updated"], first)):
        for key, score in model.evaluate(log[1000:]).metrics.items():
            assert found[key] == pytest.approx(score)


@pytest.mark.slow
def test_a_change_is_unknown_in_its_own_period_and_leaves_the_first_model_behind(capsys):
    def rate(day, site):
        return np.where(day < 1, 0.15 + 0.5 * (site % 2), 0.05 + 0.9 * (site // 4))

    found = autoctr.backtest(TREES, log_of([0, 1, 2], rate), verbose=True)
    changed, after = found.periods
    assert changed.scores["retrained"]["auc"] < 0.6 and after.scores["retrained"]["auc"] > 0.75
    assert found.gains("never_updated")["auc"].finding == "worse"
    assert "clearly behind from an age of 24h" in capsys.readouterr().out


@pytest.mark.slow
def test_coin_flips_stay_unpredictable_with_statistics_and_live_events():
    log = log_of([0, 1, 2], lambda day, site: 0.5, rows=1500)
    log["item"] = [f"i{one}" for one in np.arange(len(log)) // 3]
    model = TREES["model"] | {"statistics": {}, "recency": {}}
    found = autoctr.backtest({"model": model, "data": {"recency": {"delay": 0}}}, log)
    aucs = [own["auc"] for period in found.periods for own in period.scores.values()]
    assert aucs == pytest.approx([0.5] * 6, abs=0.05)


@pytest.mark.slow
def test_labels_that_were_too_young_reach_no_model_until_later():
    log, config = log_of([0, 1, 2, 3]), TREES | {"data": {"label_delay": "12h"}}
    flipped = log.assign(click=log.click ^ log.time.between("2024-05-02 12:00", "2024-05-03", "left"))
    ours, theirs = (autoctr.backtest(config, one, warm_up="2d").periods for one in (log, flipped))
    assert ours[0].scores == theirs[0].scores and ours[1].rows < 260
    assert all(ours[1].scores[way] != theirs[1].scores[way] for way in ("retrained", "updated"))


@pytest.mark.slow
def test_periods_without_clicks_extend_the_warm_up_or_have_no_auc_and_stop_nothing():
    log = log_of(range(5), lambda day, site: (0.15 + 0.5 * (site % 2)) * np.isin(day, [1, 2, 4]))
    found = autoctr.backtest(TREES, log, warm_up="1d")
    assert [one.name[-1] for one in found.periods] == ["3", "4", "5"]
    empty, last = json.loads(json.dumps(found.to_dict(), allow_nan=False))["periods"][1:]
    assert empty["auc"] is None and empty["logloss"] > 0 and last["updated"]["auc"] > 0.7
    assert any("could not be updated" in note for note in last["notes"])


@pytest.mark.slow
def test_counts_with_a_side_table_and_numbered_days():
    random, site = np.random.default_rng(0), np.tile(np.arange(20), 6)
    log = pd.DataFrame({"day": np.arange(120) // 20, "site": site, "shown": 20})
    log["click"] = random.binomial(20, 0.1 + 0.5 * (site % 2))
    sites = pd.DataFrame({"site": np.arange(20), "kind": ["a", "b"] * 10})
    config = TREES | {"data": {"impressions": "shown", "time": "day", "ignore": ["site"]}}
    found = autoctr.backtest(config, log, every=1, warm_up=4, joins={"site": sites})
    assert [(one.start, one.rows) for one in found.periods] == [(4, 20), (5, 20)]
    assert found.periods[1].click_rate == pytest.approx(log.click[100:].sum() / 400)
    assert found.periods[1].scores["updated"]["auc"] > 0.7


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_keeps_the_finished_periods(monkeypatch, number, status):
    def train(config, rows, **more):
        if len(rows.rows) > 500:
            signal.raise_signal(number)
        return autoctr.train(config, rows, **more)

    monkeypatch.setattr(import_module("autoctr.api.backtest"), "train", train)
    found = autoctr.backtest(TREES, log_of([0, 1, 2]))
    assert len(found.periods) == 1 and not found.is_complete
    assert exit_status(found.interruption) == status


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (None, {}, "Give it with --data"),
        (log_of([0, 1]).drop(columns="time"), {}, "no column .* holds the time"),
        (log_of([0, 1]), {"every": "1m"}, "periods to train for"),
        (log_of([0, 1]), {"every": "7d"}, "no period to score"),
        (log_of([0, 1]), {"every": "daily"}, "needs a duration"),
        (log_of([0, 1]), {"every": "0d"}, "needs a duration"),
        (log_of([0, 1]), {"output": "plot.png"}, "ends in .html"),
    ],
)
def test_what_cannot_be_replayed_is_refused(log, arguments, message):
    with pytest.raises(autoctr.AutoCTRError, match=message):
        autoctr.backtest(TREES, log, **arguments)


def test_the_mean_gain_allows_for_the_luck_of_training():
    stats, values = pytest.importorskip("scipy.stats"), [0.02, -0.01, 0.03, 0.0]
    by_periods = stats.ttest_1samp(values, 0).confidence_interval()
    assert pooled([Gain(one, 1e-4, 999) for one in values], [10] * 4)[1:] == pytest.approx(by_periods)
    assert pooled([Gain(0.0, 0.1, 10**6)] * 4, [10] * 4).high == pytest.approx(1.96 * 0.05, rel=1e-3)
