from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from autoctr.config.transforms import ColumnsConfig, StatisticsConfig
from autoctr.data.schema import NOT_KNOWN, Rows
from autoctr.data.training import TrainingData
from autoctr.features import keys
from autoctr.features.columns import ALONE
from autoctr.features.holdout import OtherFolds
from autoctr.features.statistics import ClickStatistics, counting, prepare
from autoctr.features.transform import fit_transforms
from tests.data.logs import load_whole, sample_columns
from tests.learners.simulated import pairwise, simulated, train
from tests.nn.helpers import make_schema, random_rows

SCHEMA = make_schema((4, 30, 3))
ROWS, LATER = random_rows(SCHEMA, 120), random_rows(SCHEMA, 40, seed=1)
MOMENTS, GROUPS = np.arange(120, dtype=np.int32) // 7, np.arange(120) % 23
CUTOFFS = MOMENTS - np.arange(120) % 4
Counted = namedtuple("Counted", "table train valid")
SPLITS = {
    "row": TrainingData(SCHEMA, ROWS, LATER),
    "weighted": TrainingData(SCHEMA, replace(ROWS, weights=np.float32(1 + np.arange(120) % 3)), LATER),
    "time": TrainingData(SCHEMA, replace(ROWS, times=MOMENTS, cutoffs=CUTOFFS), LATER, split_by="time"),
    "group": TrainingData(SCHEMA, replace(ROWS, groups=GROUPS, units=GROUPS), LATER, split_by="group"),
}


def counted(data, pairs=3, earlier=None):
    config = StatisticsConfig(pairs=pairs, smoothing=2)
    table, learnt = prepare.count_statistics(config, data, lambda: None, earlier)
    return Counted(table, learnt[:], table.features(data.valid))


def same_value(rows, row, source):
    columns = [column for column in source if column != ALONE]
    return (rows.ids[:, columns] == row[columns]).all(1)


def slow_rate(rows, visible, same):
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
    prior = ((weights * rows.labels)[visible].sum() + 0.5) / (weights[visible].sum() + 1)
    clicks, seen = (weights * rows.labels)[visible & same].sum(), weights[visible & same].sum()
    return logit((clicks + 2 * prior) / (seen + 2)) - logit(prior)


@pytest.mark.parametrize("split", SPLITS)
def test_rates_equal_their_definition(split):
    data = SPLITS[split]
    table, learnt, served = counted(data)
    folds = OtherFolds(120, data.train.groups).parts
    for number, source in enumerate(table.arrays["sources"]):
        for place, row in enumerate(ROWS.ids):
            visible = CUTOFFS[place] > MOMENTS if split == "time" else folds != folds[place]
            wanted = slow_rate(data.train, visible, same_value(ROWS, row, source))
            assert learnt[place, number] == pytest.approx(wanted, abs=1e-5)
        for place, row in enumerate(LATER.ids):
            wanted = slow_rate(data.train, np.ones(120, bool), same_value(ROWS, row, source))
            assert served[place, number] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("split", SPLITS)
def test_a_long_log_keeps_no_features_for_each_row_and_gives_the_same(split, monkeypatch, tmp_path):
    data = SPLITS[split]
    if split == "time":  # a row knows only whole parts of the log, which are four rows here
        known = np.searchsorted(MOMENTS, CUTOFFS)
        data = replace(data, train=replace(data.train, unseen=ROWS.ids == 2))
        times = np.arange(120.0)
        expected = counted(replace(data, train=replace(data.train, times=times, cutoffs=known // 4 * 4.0)))
    else:
        expected = counted(data)
    monkeypatch.setattr(prepare, "LONG_LOG", 100)
    found = counted(data)

    def raw(one, features):
        centres, spreads = one.table.arrays["scales"].T
        return np.c_[features[:, :6], features[:, 6:] * spreads + centres]

    for part in ("train", "valid"):
        np.testing.assert_allclose(*(raw(one, getattr(one, part)) for one in (found, expected)), atol=5e-3)
    sizes = []
    for copies in (10, 40):
        longer = replace(data, train=data.train[np.arange(120).repeat(copies)], cache=tmp_path / str(copies))
        counted(longer)
        sizes.append(sum(file.stat().st_size for file in longer.cache.rglob("*.*")))
    assert (sizes[1] - sizes[0]) / (30 * 120) < 12  # bytes a row, whatever the number of columns


@pytest.mark.parametrize("limit", ["fewest_rows", "MOST_KEYS"])
def test_rare_values_take_no_room_and_are_unseen_in_training_too(limit, monkeypatch):
    whole = counted(SPLITS["time"])
    rows = np.bincount(ROWS.ids[:, 1], minlength=30)
    monkeypatch.setattr(counting, limit, (lambda _: 5) if limit == "fewest_rows" else int((rows >= 5).sum()))
    monkeypatch.setattr(keys, limit, getattr(counting, limit))
    found = counted(SPLITS["time"])
    assert found.table.key_counts(1).keys.tolist() == np.flatnonzero(rows >= 5).tolist()
    known = [
        (ROWS.ids[cutoff > MOMENTS, 1] == own).sum()
        for cutoff, own in zip(CUTOFFS, ROWS.ids[:, 1], strict=True)
    ]
    np.testing.assert_array_equal(found.train[:, 1], whole.train[:, 1] * (np.array(known) >= 5))
    np.testing.assert_array_equal(found.valid[:, 1], whole.valid[:, 1] * (rows[LATER.ids[:, 1]] >= 5))


def test_fresh_statistics_count_all_rows_before_the_request():
    requests = np.arange(120) // 10
    schema = SCHEMA.model_copy(update={"model_age": (0, 3)})
    times = MOMENTS[10 * requests].astype(float)
    data = replace(SPLITS["time"], schema=schema, train=replace(SPLITS["time"].train, times=times))
    learnt = prepare.count_statistics(StatisticsConfig(smoothing=2, fresh=True), data, lambda: None).train[:]
    for place, row in enumerate(ROWS.ids):
        wanted = slow_rate(ROWS, times[place] > times, same_value(ROWS, row, [0]))
        assert learnt[place, 0] == pytest.approx(wanted, abs=1e-5)


def test_counts_leave_out_the_row_and_share_a_scale_with_later_rows():
    table, learnt, served = counted(SPLITS["row"])
    for number, source in enumerate(table.arrays["sources"]):
        own = np.log1p([same_value(ROWS, row, source).sum() - 1 for row in ROWS.ids])
        later = np.log1p([same_value(ROWS, row, source).sum() for row in LATER.ids])
        found = np.r_[learnt[:, 6 + number], served[:, 6 + number]]
        np.testing.assert_allclose(found, (np.r_[own, later] - own.mean()) / (own.std() + 0.1), atol=1e-5)


@pytest.mark.slow
def test_the_one_pair_that_matters_is_chosen_and_lets_a_linear_model_see_it():
    data = simulated(pairwise, make_schema((6, 8, 4, 5, 9, 3), numeric=2))
    assert counted(data, pairs=1).table.arrays["sources"][-1].tolist() == [0, 1]
    assert train("lr", data).valid["auc"] < 0.6
    assert train({"preset": "lr", "statistics": {"pairs": 1}}, data).valid["auc"] > 0.85


def test_statistics_are_counted_once_for_all_trials(tmp_path, monkeypatch):
    data = replace(SPLITS["row"], cache=tmp_path)
    first = counted(data)
    monkeypatch.setattr(prepare, "ClickCounter", None)
    np.testing.assert_array_equal(counted(data).train, first.train)


def test_a_trial_counts_only_the_pairs_that_no_other_has(tmp_path, monkeypatch):
    data, calls, count = replace(SPLITS["time"], cache=tmp_path), [], prepare.ClickCounter.count
    expected = counted(SPLITS["time"])
    counted(data, pairs=0)
    monkeypatch.setattr(prepare.ClickCounter, "count", lambda *given: calls.append(1) or count(*given))
    found = counted(data)
    assert len(calls) == 3 and found.table.digest() == expected.table.digest()
    np.testing.assert_array_equal(found.train, expected.train)


def test_selections_of_columns_share_what_was_counted(tmp_path, monkeypatch):
    data, names = replace(SPLITS["time"], cache=tmp_path), SCHEMA.field_names
    settings = [ColumnsConfig(names=names[1:]), StatisticsConfig(pairs=1, smoothing=2)]
    expected = fit_transforms(settings, SPLITS["time"])[1]()
    counted(data)
    monkeypatch.setattr(prepare, "ClickCounter", None)
    found = fit_transforms(settings, data)[1]()
    np.testing.assert_array_equal(found.train.derived, expected.train.derived)
    np.testing.assert_array_equal(found.valid.derived, expected.valid.derived)


@pytest.mark.slow
def test_trees_cannot_read_coin_flips_from_the_training_rows_statistics():
    schema = make_schema((1500, 1500, 40))
    rows = random_rows(schema, 8000)
    rows = replace(rows, labels=np.random.default_rng(1).integers(2, size=8000).astype(rows.labels.dtype))
    features = counted(TrainingData(schema, rows, rows[:10])).train
    trees = HistGradientBoostingClassifier(max_iter=30).fit(features[:5000], rows.labels[:5000])
    assert roc_auc_score(rows.labels[5000:], trees.decision_function(features[5000:])) < 0.55


@pytest.mark.parametrize("split", ["row", "time"])
def test_counting_goes_on_from_an_earlier_log(split):
    first = replace(random_rows(SCHEMA, 80, seed=2), weights=np.float32(1 + np.arange(80) % 2))
    earlier = counted(TrainingData(SCHEMA, first, LATER)).table
    table, learnt, served = counted(SPLITS[split], 0, earlier)
    ids, labels = np.r_[first.ids, ROWS.ids], np.r_[first.labels, ROWS.labels]
    weights, folds = np.r_[first.weights, np.ones(120)] / 1.5, OtherFolds(120).parts

    def rate(visible, row, source):
        same = visible & same_value(Rows(ids, ids, ids), row, source)
        prior = ((weights * labels)[visible].sum() + 0.5) / (weights[visible].sum() + 1)
        return logit(((weights * labels)[same].sum() + 2 * prior) / (weights[same].sum() + 2)) - logit(prior)

    assert table.sources == earlier.sources
    for number, source in enumerate(table.sources):
        for place, row in enumerate(ROWS.ids):
            today = CUTOFFS[place] > MOMENTS if split == "time" else folds != folds[place]
            wanted = rate(np.r_[np.ones(80, bool), today], row, source)
            assert learnt[place, number] == pytest.approx(wanted, abs=1e-5)
        own = np.log1p([same_value(first, row, source).sum() - 1 for row in first.ids])
        for row, found in zip(LATER.ids, served, strict=True):
            count = np.log1p(same_value(Rows(ids, ids, ids), row, source).sum() * 80 / 200)
            wanted = rate(np.ones(200, bool), row, source), (count - own.mean()) / (own.std() + 0.1)
            assert found[[number, 6 + number]] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("known_rows", [(200, 20), (20, 200)])
def test_a_warm_start_smooths_by_known_rows_whatever_their_share(tmp_path, known_rows):
    columns = {**sample_columns(), "liked": [int(n % 3 == 0) for n in range(200)]}
    data = load_whole(tmp_path, columns, label=["click", "liked"]).training
    statistics = None
    for count in known_rows:
        outcomes = np.array(data.train.outcomes)
        outcomes[count:, 1] = NOT_KNOWN
        log = replace(data, train=replace(data.train, outcomes=outcomes), cache=None)
        config = StatisticsConfig(pairs=0, smoothing=10)
        statistics = ClickStatistics.fit(config, log, lambda: None, statistics).transform
    counted = np.concatenate([np.arange(count) for count in known_rows])
    users, liked = np.array(columns["user"])[counted], np.array(columns["liked"])[counted]
    prior, own = liked.mean(), liked[users == users[0]]
    rate = (own.sum() + 10 * prior) / (len(own) + 10)
    expected = np.log(rate / (1 - rate) * (1 - prior) / prior)
    assert statistics.tables[1].features(data.train[:1])[0, 0] == pytest.approx(expected, abs=0.01)
