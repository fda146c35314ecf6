import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing import impressions
from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, load, load_whole, read_all, warnings

RANDOM = np.random.default_rng(0)
COUNTS = pd.DataFrame({"site": [f"s{n % 3}" for n in range(90)], "shown": RANDOM.integers(120, size=90)})
COUNTS["clicks"] = RANDOM.binomial(COUNTS["shown"], [0.05, 0.1, 0.3] * 30)
EXPANDED = pd.DataFrame(
    [(site, int(n >= shown - clicks)) for site, shown, clicks in COUNTS.to_numpy() for n in range(shown)],
    columns=["site", "clicks"],
)
CONFIG = DataConfig(label="clicks", impressions="shown")


@pytest.mark.slow
def test_counts_give_the_dataset_and_the_metrics_of_the_expanded_rows():
    assert_same_dataset(
        load_dataset(CONFIG, table=COUNTS), load_dataset(DataConfig(label="clicks"), table=EXPANDED)
    )
    bundle = autoctr.train("gbdt", COUNTS, label="clicks", overrides={"data.impressions": "shown"})
    with pytest.warns(autoctr.AutoCTRWarning, match="'shown' is absent"):
        expected = bundle.evaluate(EXPANDED, include_learnt=True).metrics
    assert bundle.evaluate(COUNTS, include_learnt=True).metrics == pytest.approx(expected)
    assert len(bundle.predict(COUNTS[["site"]])) == len(COUNTS)


def test_too_many_impressions_are_sampled_and_weighted(monkeypatch):
    monkeypatch.setattr(impressions, "_MOST_ROWS", 5000)
    large = COUNTS.assign(shown=COUNTS["shown"] * 10**9, clicks=COUNTS["clicks"] * 10**8)
    rows = load_dataset(CONFIG, table=large).train
    assert len(rows) < 10_000
    rate = np.average(rows.clicks, weights=rows.weights)
    assert rate == pytest.approx(large["clicks"].sum() / large["shown"].sum(), rel=0.06)


def counted(tmp_path, lines, **settings):
    """The impressions and clicks that training finds, and that evaluation does."""
    settings |= {"label": "clicks", "impressions": "shown"}
    dataset = load_whole(tmp_path, ["site,shown,clicks", "a,9,2", *lines], **settings)
    overrides = {"skip_bad_rows": "skip_bad_rows" in settings}
    rows = read_all(dataset.encoder, tmp_path / "log.csv", labelled=True, overrides=overrides)
    assert (rows.weights.sum(), rows.weights @ rows.labels) == (
        len(dataset.train),
        dataset.train.labels.sum(),
    )
    return len(dataset.train), dataset.train.labels.sum()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,3,4", "4 clicks are more than the 3"),
        ("b,,1", "1 clicks are more than the 0"),
        ("b,3,0.5", "'0.5' in 'clicks' is not a count"),
        ("b,3,#REF!", "'#REF!' in 'clicks' is not a count"),
        ("b,many,1", "'many' in 'shown' is not a count"),
    ],
)
def test_bad_counts_are_refused_by_line_or_skipped(line, message, tmp_path):
    with pytest.raises(AutoCTRError, match=f"line 3.*{message}.*skip_bad_rows"):
        counted(tmp_path, [line, "c,5,1"])
    assert counted(tmp_path, [line, "c,5,1"], skip_bad_rows=True) == (14, 3)


def test_a_skipped_count_is_reported_with_its_line(tmp_path):
    lines = ["site,shown,clicks", "a,9,2", "b,4,1", "c,1,2"]
    dataset = load_whole(tmp_path, lines, label="clicks", impressions="shown", skip_bad_rows=True)
    assert "At line 4, 2 clicks are more than the 1 impressions" in warnings(dataset)


def test_blank_counts_are_zero_and_counts_are_whole(tmp_path):
    assert counted(tmp_path, ["b,5,", "c,7, --", "d,,", 'e,"1,200",1']) == (1221, 3)


def test_counts_as_a_label_point_to_the_key():
    with pytest.raises(AutoCTRError, match=r"data\.impressions"):
        load_dataset(DataConfig(label="clicks"), table=COUNTS)


def test_the_click_rate_shown_is_that_of_all_impressions(tmp_path, monkeypatch):
    monkeypatch.setattr(impressions, "_MOST_ROWS", 2000)
    columns = {"ad": ["a", "b"], "shown": [500_000, 500_000], "clicks": [490, 500]}
    summary = load(tmp_path, columns, label="clicks", impressions="shown").summary
    assert summary.click_rate("train") == pytest.approx(0.00099, rel=0.06)
    assert summary.shown_click_rate("train").startswith(("0.09", "0.10"))
