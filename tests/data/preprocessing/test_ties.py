from itertools import combinations

import numpy as np
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.errors import AutoCTRError
from autoctr.features.holdout import holdout_for
from tests.data.logs import decoded, kinds, load, sample_columns, save, warnings

ROWS = 1000
PRICED = sample_columns(ROWS) | {"price": [n + 0.5 for n in range(ROWS)]}


def taken(columns, rows):
    return {name: np.asarray(cells)[rows] for name, cells in columns.items()}


def prices(dataset):
    parts = (dataset.train, dataset.valid, dataset.test)
    return [decoded(dataset, "price", part) for part in parts if part is not None]


def assert_apart(parts):
    assert all(set(one).isdisjoint(other) for one, other in combinations(parts, 2))


def assert_kept_whole(dataset):
    """Rows of one price stay together in parts, folds, samples and out-of-fold statistics."""
    assert_apart(prices(dataset))
    data, own = dataset.training, prices(dataset)[0]
    fold = data.fold(0, 3)
    assert_apart([decoded(dataset, "price", fold.train[:]), decoded(dataset, "price", fold.valid[:])])
    sample = decoded(dataset, "price", data.sampled(len(own) // 2).train[:])
    assert len(sample) == np.isin(own, sample).sum() < len(own)
    codes = np.unique(own, return_inverse=True)[1]
    assert not holdout_for(data).sums(codes, np.ones(len(codes)))[0].any()


@pytest.mark.parametrize("copied", [np.arange(ROWS), np.arange(200), np.flatnonzero(PRICED["click"])])
def test_copies_are_reported_and_kept_whole_even_under_a_new_index(tmp_path, copied):
    rows = np.random.default_rng(0).permutation(np.r_[np.arange(ROWS), copied])
    dataset = load(tmp_path, {"index": range(len(rows)), **taken(PRICED, rows)})
    assert f"{len(copied):,} rows are copies" in warnings(dataset)
    assert sum(dataset.summary.rows.values()) == len(rows)
    assert_kept_whole(dataset)


@pytest.mark.parametrize("users", [2, 20, 300])
def test_rows_that_are_equal_by_chance_are_no_copies_but_a_repeated_part_is(tmp_path, users):
    random = np.random.default_rng(0)
    user, item = random.integers(users, size=2000), random.integers(8, size=2000)
    columns = {"user": user, "age": user % 50, "item": item, "click": random.random(2000) < (item + 1) / 12}
    assert "copies" not in load(tmp_path, columns).summary.model_dump_json()
    for name, rows in {"a": slice(1500), "b": slice(1500, None), "c": slice(1500, None)}.items():
        save(tmp_path, taken(columns, rows), f"parts/{name}.csv")
    found = warnings(load_dataset(DataConfig(path=str(tmp_path / "parts")))).split()[0]
    assert int(found) == pytest.approx(500, rel=0.3)


def test_rows_that_files_share_leave_the_earlier_one(tmp_path):
    def given(**spans):
        paths = {
            key: save(tmp_path, {"": range(len(rows)), **taken(PRICED, list(rows))}, f"{key}.csv")
            for key, rows in spans.items()
        }
        dataset = load_dataset(DataConfig(**paths))
        assert_apart(prices(dataset))
        return list(dataset.summary.rows.values()), "share rows" in warnings(dataset)

    assert given(path=range(600), valid=range(600, 800), test=range(800, 1000)) == ([600, 200, 200], False)
    assert given(path=range(700), valid=range(600, 900), test=range(800, 1000)) == ([600, 200, 200], True)
    assert given(path=range(1000), test=range(300, 500)) == ([720, 80, 200], True)
    sizes, _ = given(path=range(600), valid=range(600, 1000), test=range(600, 1000))
    assert sizes == pytest.approx([600, 200, 200], abs=30)
    with pytest.raises(AutoCTRError, match="All rows of the training file are held-out rows too"):
        given(path=range(600), valid=range(600))


def slates(name, sizes, **more):
    """Each slate has a price of its own."""
    random, request = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    item, click = random.integers(30, size=len(request)), random.random(len(request)) < 0.3
    return {name: 7 * request + 11, "price": request + 0.5, "item": item, "click": click} | more


EVEN, UNEVEN = [5] * 200, np.random.default_rng(0).geometric(0.2, 200)
SHOWN = 1_700_000_000 + 60 * np.repeat(np.arange(200), UNEVEN)


@pytest.mark.parametrize(
    ("name", "columns", "settings"),
    [
        ("x1", slates("x1", EVEN), {}),
        ("requestId", taken(slates("requestId", UNEVEN), np.argsort(np.arange(len(SHOWN)) % 97)), {}),
        ("request_id", slates("request_id", UNEVEN), {"ignore": "request_id"}),
        ("x1", slates("x1", UNEVEN, ts=SHOWN), {"split": "random"}),
        ("user", slates("user", UNEVEN), {"request": "user"}),
    ],
)
def test_a_request_stays_whole_and_its_id_is_no_feature(tmp_path, name, columns, settings):
    dataset = load(tmp_path, columns, **settings)
    assert name not in dataset.encoder.plan.feature_columns
    assert len(np.unique(dataset.train.requests)) == len(set(prices(dataset)[0]))
    assert_kept_whole(dataset)
    base = BaseEncoder(dataset.encoder, trains_valid_rows=True)
    config = dataset.pinned(DataConfig(path=str(tmp_path / "log.csv"), **settings))
    assert decoded(dataset, "price", load_dataset(config, base).test) == prices(dataset)[2]


@pytest.mark.parametrize(
    ("name", "columns", "settings"),
    [
        ("user_id", slates("user_id", EVEN), {}),
        ("x1", slates("x1", UNEVEN), {}),
        ("x1", slates("x1", EVEN, ts=1_700_000_000 + 977 * (np.arange(1000) * 37 % 1000)), {}),
        ("request_id", slates("request_id", EVEN), {"request": False}),
        ("request_id", slates("request_id", EVEN), {"columns": {"request_id": "categorical"}}),
    ],
)
def test_the_users_of_a_sorted_log_are_no_requests(tmp_path, name, columns, settings):
    dataset = load(tmp_path, columns, **settings)
    assert kinds(dataset)[name] != "ignored"
    assert dataset.train.requests is None


def test_a_cut_in_time_does_not_part_a_request(tmp_path):
    columns = slates("request_id", [7] * 203, ts=1_700_000_000 + np.arange(7 * 203))
    dataset = load(tmp_path, columns)
    assert dataset.training.split_by == "time"
    assert_apart(prices(dataset))


def test_a_request_in_two_files_leaves_training_unless_only_its_number_is_the_same(tmp_path):
    columns = slates("request_id", EVEN)
    shared = np.arange(1000) % 25 < 2
    train, valid = taken(columns, ~shared), taken(columns, shared)
    path = save(tmp_path, train, "train.csv")
    assert_apart(prices(load_dataset(DataConfig(path=path, valid=save(tmp_path, valid)))))
    others = save(tmp_path, valid | {"price": valid["price"] + 1000})
    assert len(load_dataset(DataConfig(path=path, valid=others)).train) == 920


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        (slates("request_id", EVEN), "parts the requests in 'request_id'"),
        (taken(PRICED, np.arange(2 * ROWS) // 2), "parts copies of rows"),
        (PRICED | {"day": np.arange(ROWS) // 100}, "does not follow the time in 'day'"),
    ],
)
def test_an_earlier_plan_keeps_its_split_with_a_warning(tmp_path, columns, fault):
    dataset = load(tmp_path, columns)
    assert not dataset.summary.leaks
    earlier = load(tmp_path, columns, fingerprint=dataset.log_fingerprint, plan={"derive_as": 2})
    assert earlier.train.units is None and earlier.training.split_by == "row"
    assert fault in earlier.summary.leaks[0]


def test_files_that_each_number_their_requests_from_1_keep_their_own_times(tmp_path):
    def day(number):
        rows = np.arange(400)
        return sample_columns(400) | {
            "request_id": rows // 4,
            "ts": 1_700_000_000 + number * 4000 + rows * 10,
        }

    later = taken(day(1), np.arange(400)[::-1]) | {key: day(1)[key] for key in ("request_id", "ts")}
    dataset = load(tmp_path, day(0), valid=save(tmp_path, later, "valid.csv"))
    assert len(dataset.train) == 400 and set(dataset.train.requests).isdisjoint(dataset.valid.requests)
    starts = 1_700_000_000 + np.arange(800) // 4 * 40
    assert [*dataset.train.times, *dataset.valid.times] == starts.tolist()


@pytest.mark.parametrize("anew", ["ts", "loaded_at"])
def test_a_part_that_comes_again_with_a_new_time_is_a_copy(tmp_path, anew):
    rows, seconds = np.r_[:ROWS, :300], 1_700_000_000 + 60 * np.arange(ROWS + 300)
    dataset = load(tmp_path, taken(PRICED, rows) | {"ts": seconds[rows]} | {anew: seconds}, time="ts")
    assert "300 rows are copies" in warnings(dataset)
    assert_apart(prices(dataset))
