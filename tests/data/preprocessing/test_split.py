from datetime import datetime, timedelta

import numpy as np
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, load, sample_columns, save, warnings

ROWS = 1000


def numbered(**more):
    return {**sample_columns(ROWS), "row": [n + 0.5 for n in range(ROWS)], **more}


def rows_of(dataset):
    parts = (dataset.train, dataset.valid, dataset.test)
    return [[int(n) for n in decoded(dataset, "row", part)] for part in parts if part is not None]


def at_hours(hours):
    return [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours]


def test_a_random_split_is_stratified_seeded_and_keeps_file_order(tmp_path):
    columns = numbered(click=[int(n % 50 == 0) for n in range(ROWS)])
    dataset = load(tmp_path, columns, valid_share=0.2)
    assert dataset.summary.rows == {"train": 700, "valid": 200, "test": 100}
    assert dataset.summary.positives == {"train": 14, "valid": 4, "test": 2}
    parts = rows_of(dataset)
    assert sorted(n for part in parts for n in part) == list(range(ROWS))
    assert all(part == sorted(part) for part in parts)
    assert dataset.valid.labels.tolist() == [columns["click"][n] for n in parts[1]]
    assert rows_of(load(tmp_path, columns, valid_share=0.2, min_count=3)) == parts
    assert rows_of(load(tmp_path, columns, valid_share=0.2, seed=1)) != parts
    assert load(tmp_path, columns, test_share=0).test is None


def test_a_time_column_splits_by_time_and_never_inside_one_moment(tmp_path):
    hours = np.random.default_rng(0).integers(0, 70, ROWS)
    columns = numbered(born=at_hours(np.arange(ROWS) % 5), seen=at_hours(hours))
    dataset = load(tmp_path, columns)
    train, valid, test = (hours[part].tolist() for part in rows_of(dataset))
    assert train + valid + test == sorted(hours)
    assert train[-1] < valid[0] <= valid[-1] < test[0]
    assert len(train) == pytest.approx(800, abs=15)
    assert "by 'seen'" in dataset.summary.split
    assert "by 'born'" in load(tmp_path, columns, time="born").summary.split
    assert "at random" in load(tmp_path, columns, split="random").summary.split


def test_plain_numbers_can_order_the_rows(tmp_path):
    dataset = load(tmp_path, numbered(step=range(ROWS, 0, -1)), time="step", ignore="step")
    assert rows_of(dataset)[2] == list(range(99, -1, -1))


DAYS = np.arange(ROWS) // 100
SHUFFLED = np.random.default_rng(0).permutation(DAYS)
USERS = np.random.default_rng(1).integers(0, 100, ROWS)


@pytest.mark.parametrize(
    ("days", "more", "settings"),
    [
        (SHUFFLED, {"event_date": at_hours(24 * SHUFFLED), "signup_date": at_hours(-np.arange(ROWS))}, {}),
        (SHUFFLED, {"a": at_hours(-24 * USERS), "b": at_hours(24 * SHUFFLED), "user": USERS}, {}),
        (DAYS, {"a": at_hours(-24 * USERS), "b": at_hours(24 * DAYS)}, {}),
        (SHUFFLED, {"seen": at_hours(24 * SHUFFLED)}, {"ignore": "seen"}),
        (SHUFFLED, {"t": 1_700_000_000 + 86_400 * SHUFFLED}, {}),
        (DAYS, {"x": 1_700_000_000_000 + 86_400_000 * DAYS}, {}),
        (SHUFFLED, {"day": SHUFFLED}, {}),
        (DAYS, {"step": DAYS}, {}),
        (DAYS, {"seen": ["" if n % 16 == 5 else one for n, one in enumerate(at_hours(24 * DAYS))]}, {}),
    ],
)
def test_the_time_of_the_event_is_found(tmp_path, days, more, settings):
    parts = rows_of(load(tmp_path, numbered(**more), **settings))
    assert [set(days[part]) for part in parts] == [set(range(8)), {8}, {9}]
    assert sum(map(len, parts)) == ROWS


@pytest.mark.parametrize(
    "more",
    [
        {"signup_date": at_hours(24 * DAYS)},
        {"since": at_hours(-24 * USERS), "user": USERS},
        {"day": SHUFFLED % 7},
        {"hour": SHUFFLED},
        {"order_id": 1_700_000_000 + 3 * np.arange(ROWS)},
        {"seen": at_hours([0] * ROWS)},
    ],
)
def test_other_times_and_numbers_do_not_order_the_rows(tmp_path, more):
    assert "at random" in load(tmp_path, numbered(**more)).summary.split


def test_two_times_that_cannot_be_told_apart_are_asked_about(tmp_path):
    columns = numbered(a=at_hours(24 * SHUFFLED), b=at_hours(24 * USERS))
    with pytest.raises(AutoCTRError, match=r"Both 'a' and 'b' could be the time.*data\.time"):
        load(tmp_path, columns)
    assert "at random" in load(tmp_path, columns, split="random").summary.split


@pytest.mark.parametrize("days", [2, 3])
def test_the_last_of_very_few_days_is_held_out(tmp_path, days):
    day = np.arange(ROWS) % days
    parts = rows_of(load(tmp_path, numbered(seen=at_hours(24 * day))))
    assert [set(day[part]) for part in parts] == [set(range(days - 1)), {days - 1}, {days - 1}]


def test_rows_that_cannot_be_placed_in_time_wait_for_the_refit(tmp_path):
    seen = ["" if n % 10 == 0 else one for n, one in enumerate(at_hours(24 * SHUFFLED))]
    config = DataConfig(path=save(tmp_path, numbered(seen=seen)))
    dataset = load_dataset(config)
    assert dataset.training.split_by == "time"
    assert all(n % 10 for part in rows_of(dataset) for n in part)
    assert "100 rows have no time" in warnings(dataset)
    whole = load_dataset(dataset.pinned(config), BaseEncoder(dataset.encoder, trains_all_rows=True))
    assert len(whole.train) == ROWS


def test_a_split_by_group_keeps_groups_whole(tmp_path):
    columns = numbered(user=[f"u{n % 100}" for n in range(ROWS)])
    groups = [
        {n % 100 for n in part} for part in rows_of(load(tmp_path, columns, split="group", group="user"))
    ]
    assert [len(part) for part in groups] == [80, 10, 10]
    assert len(set.union(*groups)) == 100


def test_given_files_are_used_as_they_are(tmp_path):
    columns = numbered()
    paths = {
        key: save(tmp_path, {name: values[rows] for name, values in columns.items()}, f"{key}.csv")
        for key, rows in {"path": slice(600), "valid": slice(600, 900), "test": slice(900, None)}.items()
    }
    train, valid, test = list(range(600)), list(range(600, 900)), list(range(900, ROWS))
    assert rows_of(load_dataset(DataConfig(**paths))) == [train, valid, test]
    assert rows_of(load_dataset(DataConfig(**{**paths, "test": None}))) == [train, valid]
    split = rows_of(load_dataset(DataConfig(**{**paths, "valid": None})))
    assert (len(split[1]), split[2]) == (60, test)


def test_downsampling_thins_only_training_negatives_and_records_the_exact_share(tmp_path):
    whole, thinned = load(tmp_path, numbered()), load(tmp_path, numbered(), negative_rate=0.25)
    assert rows_of(thinned)[1:] == rows_of(whole)[1:]
    assert thinned.summary.positives == whole.summary.positives
    share = (thinned.train.labels == 0).sum() / (whole.train.labels == 0).sum()
    assert thinned.encoder.negative_rate == share == pytest.approx(0.25, abs=0.002)
    assert whole.encoder.negative_rate == 1


@pytest.mark.parametrize(
    ("more", "settings", "message"),
    [
        ({"click": [0] * ROWS}, {}, "train 0 clicks in 800 rows; valid 0 clicks in 100 rows"),
        (
            {"click": [1] * 100 + [0] * 900, "seen": at_hours(range(ROWS))},
            {},
            "valid 0 clicks.*data.split=random",
        ),
        ({}, {"split": "time"}, "no column holds times"),
        ({"seen": at_hours([0] * ROWS)}, {"split": "time"}, "too few different times"),
        ({"user": ["a", "b"] * 500}, {"split": "group", "group": "user"}, "too few different values"),
    ],
)
def test_impossible_splits_are_refused(tmp_path, more, settings, message):
    with pytest.raises(AutoCTRError, match=message):
        load(tmp_path, numbered(**more), **settings)


@pytest.mark.parametrize("untimed", [[5], [900], range(100)])
def test_a_later_valid_file_is_a_split_by_time_despite_a_few_empty_times(tmp_path, untimed):
    columns = numbered(seen=["" if n in untimed else one for n, one in enumerate(at_hours(range(ROWS)))])
    paths = {
        key: save(tmp_path, {name: values[rows] for name, values in columns.items()}, f"{key}.csv")
        for key, rows in {"path": slice(800), "valid": slice(800, None)}.items()
    }
    dataset = load_dataset(DataConfig(**paths))
    assert dataset.training.split_by == "time"
    assert rows_of(dataset)[0] == list(range(800))
    unordered = DataConfig(**paths, fingerprint=dataset.log_fingerprint, plan={"rows": {"split": "files"}})
    assert rows_of(load_dataset(unordered)) == [list(range(800)), list(range(800, ROWS))]
