"""What live events would be worth, on simulated news whose appeal shows only once they are out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import autoctr
from autoctr.api.report import write_report
from autoctr.features.freshness import worth_of_events
from tests.metrics.rows import rows_of
from tests.report.studies import text_of

ROWS = 12_000
TIMES = np.arange(ROWS) * 30.0


def news(appeal, seed=0):
    random = np.random.default_rng(seed)
    items = np.arange(ROWS) // 60 + random.integers(5, size=ROWS)
    labels = random.random(ROWS) < expit(appeal * random.normal(size=ROWS)[items] - 1)
    return items, labels


def worth(items, labels, delay):
    rows = replace(rows_of(labels), ids=items[:, None].astype(np.int32), times=TIMES)
    return worth_of_events(rows, np.random.default_rng(1).normal(-1, 0.01, ROWS), delay)


def test_events_are_worth_less_the_later_they_come():
    soon, late = (worth(*news(1.5), delay) for delay in (600, 20_000))
    assert soon.gain > 0.2 and abs(late.gain) < 0.05
    assert worth(*news(1.5), TIMES[-1]) is None


@pytest.mark.parametrize("delay", [0, 600])
def test_coin_flips_show_no_gain(delay):
    gains = [worth(*news(0, seed), delay).gain for seed in range(4)]
    assert abs(np.mean(gains)) < 0.015


@pytest.mark.slow
def test_a_search_says_what_events_are_worth_and_uses_none(tmp_path, capsys):
    items, labels = news(1.5)
    log = pd.DataFrame({"at": pd.to_datetime(TIMES + 1.7e9, unit="s"), "item": items, "click": labels * 1})
    space = {
        "data": {"columns": {"item": "categorical"}, "valid_share": 0.3},
        "model": {"kind": "gbdt", "rounds": 3},
        "search": {"baselines": [], "seeds": 1},
    }
    result = autoctr.search(space, log, study=tmp_path, trials=1, verbose=True)
    assert result.selection.freshness.gain.gain > 0.05 and not result.best.config.uses_recency
    for text in (" ".join(capsys.readouterr().out.split()), text_of(write_report(tmp_path))):
        assert "search again with --set data.recency.delay=10m" in text
