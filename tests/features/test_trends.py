"""Trends, against a loop over the rows before each cutoff."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import autoctr
from autoctr.config.transforms import StatisticsConfig, TrendsConfig
from autoctr.data.schema import UNKNOWN, Rows
from autoctr.data.training import TrainingData
from autoctr.features import trends
from autoctr.features.columns import ALONE
from autoctr.features.transform import fit_transforms
from autoctr.features.trends import Trends
from tests.nn.helpers import make_schema, random_rows

SCHEMA, SETTINGS = make_schema((5, 25)), TrendsConfig(columns=2, pairs=1, half_lives=3)


def timed(count, start=0, seed=0, schema=SCHEMA):
    random, rows = np.random.default_rng(seed), random_rows(schema, count, seed)
    times = start + np.sort(random.integers(count // 3, size=count)).astype(float)  # many rows share a moment
    return replace(
        rows,
        times=times,
        cutoffs=times - random.uniform(0, 8, count),
        unseen=rows.ids == UNKNOWN,
        labels=random.integers(2, size=count).astype(np.uint8),
        weights=random.integers(1, 4, count).astype(np.float32),
    )


FIRST, SECOND, LATER = timed(120), timed(60, start=50, seed=1), random_rows(SCHEMA, 30, seed=2)


def fitted(rows, earlier=None, settings=SETTINGS, cache=None):
    data = TrainingData(SCHEMA, rows, LATER, split_by="time", cache=cache)
    return Trends.fit(settings, data, lambda: None, earlier)


def by_loop(log, visible, ids, pair):
    period = np.ptp(FIRST.times)
    cutoff = log.times[visible].max(initial=0)
    columns = [column for column in pair if column != ALONE]
    same = visible & (log.ids[:, columns] == ids[columns]).all(1) & (ids[columns] != UNKNOWN).all()
    spans = (cutoff - log.times[same][[0, -1]]) / period if same.any() else [0, 1]
    rates, counts, overall = [], [], None
    for half_life in period / np.array([1, 6, 36]):
        weights = (
            visible * log.weights / FIRST.weights.mean() * 0.5 ** (visible * (cutoff - log.times) / half_life)
        )
        clicks = weights * log.labels
        overall = overall or (clicks.sum() + 0.5) / (weights.sum() + 1)
        prior = (clicks.sum() + 10 * overall) / (weights.sum() + 10)
        rates.append(logit((clicks[same].sum() + 10 * prior) / (weights[same].sum() + 10)) - logit(prior))
        counts.append(np.log1p(weights[same].sum()))
    return [*np.log1p(1000 * np.minimum(spans, 1 / 3)), *rates, *counts]


@pytest.mark.parametrize("is_continued", [False, True])
def test_training_and_served_rows_get_the_definition(is_continued):
    fit, rows, log, known_until = fitted(FIRST), FIRST, FIRST, -np.inf
    if is_continued:
        fit, rows, log = fitted(SECOND, fit.transform), SECOND, Rows.joined([FIRST, SECOND])
        known_until = FIRST.times[-1]
    served = fit.transform.apply(LATER)
    assert [table.pair for table in fit.transform.tables] == [(1, ALONE), (0, ALONE), (0, 1)]
    for number, table in enumerate(fit.transform.tables):
        learnt = [
            by_loop(log, (log.times < cutoff) | (log.times <= known_until), ids, table.pair)
            for ids, cutoff in zip(rows.ids, rows.cutoffs, strict=True)
        ]
        later = [by_loop(log, log.times < np.inf, ids, table.pair) for ids in LATER.ids]
        found = np.vstack([fit.train, served])[:, 8 * number : 8 * number + 8]
        np.testing.assert_allclose(found * table.scales[1] + table.scales[0], learnt + later, atol=1e-4)


def test_a_rising_number_is_measured_from_the_largest_that_was_known():
    schema, random = make_schema((5,), numeric=2), np.random.default_rng(0)
    rows = timed(300, schema=schema)
    values = np.column_stack([random.normal(size=300), 10 * rows.times - random.integers(50, size=300)])
    usual, values[100, 1] = np.arange(300) != 100, 999_999_999
    data = TrainingData(schema, replace(rows, values=values), rows, split_by="time")
    fit = Trends.fit(TrendsConfig(columns=1), data, lambda: None, None)
    leads = fit.transform.leads
    assert leads.columns.tolist() == [1]

    def lead(features):
        return np.sign(features) * np.expm1(3 * np.abs(features)) * leads.units[0]

    known = [values[usual & (rows.times < cutoff), 1].max(initial=values[0, 1]) for cutoff in rows.cutoffs]
    np.testing.assert_allclose(lead(fit.train[usual, -1]), (values[:, 1] - known)[usual], atol=1e-2)
    later = replace(rows[:2], values=np.array([[0, 1500], [0, np.nan]]))
    np.testing.assert_allclose(
        lead(fit.transform.apply(later)[:, -1]), [1500 - values[usual, 1].max(), 0], atol=1e-2
    )


def test_a_stray_date_does_not_make_every_value_idle():
    stray = replace(FIRST, times=np.r_[FIRST.times[:-1], 1e9])
    clean = replace(FIRST, times=np.r_[FIRST.times[:-1], FIRST.times[-2]])
    np.testing.assert_allclose(*(fitted(rows).transform.apply(LATER) for rows in (stray, clean)), atol=1e-6)


def test_a_trial_counts_only_the_columns_that_no_other_has(tmp_path, monkeypatch):
    counted, count = [], trends._Counter.count
    monkeypatch.setattr(trends._Counter, "count", lambda *given: counted.append(given[1]) or count(*given))
    for columns in (1, 2, 1):
        fitted(FIRST, settings=TrendsConfig(columns=columns), cache=tmp_path)
    assert counted == [(1, ALONE), (0, ALONE)]


def test_only_the_values_that_were_seen_last_are_kept(monkeypatch):
    whole = fitted(FIRST).transform
    monkeypatch.setattr(trends, "MOST_KEYS", 10)
    few = fitted(FIRST).transform
    assert all(len(table.keys) <= 10 for table in few.tables)
    counts = [
        one.apply(FIRST[-3:])[:, 7] * one.tables[0].scales[1, 7] + one.tables[0].scales[0, 7]
        for one in (whole, few)
    ]
    np.testing.assert_allclose(*counts, atol=1e-5)


@pytest.mark.slow
def test_trees_cannot_read_coin_flips_from_inputs_in_time():
    schema = make_schema((800, 300, 20))
    rows = timed(8000, schema=schema)
    data = TrainingData(schema, rows, rows[:10], split_by="time")
    features = fit_transforms([StatisticsConfig(pairs=3), SETTINGS], data)[1]().train.derived
    trees = HistGradientBoostingClassifier(max_iter=30).fit(features[:5000], rows.labels[:5000])
    assert roc_auc_score(rows.labels[5000:], trees.decision_function(features[5000:])) == pytest.approx(
        0.5, abs=0.04
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The validation rows have only", "ignore:This model is no better")
def test_new_items_are_told_from_old_ones_by_their_ids_when_refitted_continued_and_exported(tmp_path):
    def log(start):
        """Half of the rows show a recent item, and the others one from the archive, which few click."""
        random, minutes = np.random.default_rng(start), start + np.arange(2000)
        is_recent = random.random(2000) < 0.5
        items = np.where(is_recent, 50_000 + minutes // 4, random.integers(50_000, size=2000))
        at = pd.Timestamp("2024-05-01") + pd.to_timedelta(minutes, "min")
        return pd.DataFrame(
            {"at": at, "item_id": items, "click": random.random(2000) < 0.1 + 0.7 * is_recent}
        )

    config = {"data": {"label": "click"}, "model": {"kind": "gbdt", "rounds": 10, "learning_rate": 0.5}}
    assert autoctr.train(config, log(0)).metrics["test"]["auc"] < 0.65
    config["model"]["trends"] = {}
    autoctr.train(config | {"finish": "refit"}, log(0), output=tmp_path / "first")
    model = autoctr.train(
        None, log(2000), start_from=tmp_path / "first", refit=True, output=tmp_path / "next"
    )
    autoctr.export_onnx(autoctr.load(tmp_path / "next"), tmp_path / "export")
    context, items = {"at": "2024-05-03 20:00:00"}, [51_020, 123, 50_990, "archive", None]
    scores = autoctr.Scorer(tmp_path / "export").rank(context, items)
    np.testing.assert_allclose(
        scores, model.predict([context | {"item_id": one} for one in items]), atol=1e-5
    )
    assert scores[0] > 0.6 and scores[1] < 0.3
