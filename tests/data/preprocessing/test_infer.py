import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import (
    assert_same_rows,
    decoded,
    kinds,
    load,
    load_whole,
    read_all,
    save,
    warnings,
    with_label,
)

WHOLE_NUMBERS = {
    "counts": lambda rng, n: rng.poisson(2, n),
    "duration_ms": lambda rng, n: rng.choice(rng.integers(10**4, 10**6, 50), n),
    "os": lambda rng, n: 3 * rng.geometric(0.1, n),
    "views_per_user": lambda rng, n: rng.lognormal(2, 1, n).astype(int),
    "age": lambda rng, n: rng.choice([1, 18, 25, 35], n),
    "price_by_city": lambda rng, n: rng.integers(0, 100, n),
}


def test_whole_numbers_are_read_both_ways_whatever_their_names_and_frequencies(tmp_path):
    rng = np.random.default_rng(0)
    columns = {name: draw(rng, 300) for name, draw in WHOLE_NUMBERS.items()}
    certain = {"itemId": columns["os"], "flag": rng.integers(2, size=300), "x": rng.integers(10**9, size=300)}
    schema = load(tmp_path, with_label(**columns, **certain)).schema
    assert [field.name for field in schema.categorical] == [*columns, "itemId", "flag"]
    assert [field.name for field in schema.numeric] == [*columns, "x"]


def test_a_whole_number_is_one_category_however_it_is_written(tmp_path):
    clean = with_label(x=[1200, 5, 7, "", 1200, 34000] * 2)
    written = with_label(x=["$1,200", "5.00", "+7", "n/a", "1200", "34,000"] * 2)
    one, other = (load_whole(tmp_path, columns, decimal=".") for columns in (clean, written))
    assert decoded(other, "x", as_keys=True) == list(map(str, clean["x"]))
    assert_same_rows(one.train, other.train)
    assert_same_rows(read_all(one.encoder, save(tmp_path, written, "new.csv"), labelled=True), one.train)


def test_a_request_s_whole_numbers_are_encoded_as_a_file_s(tmp_path):
    encoder = load_whole(tmp_path, with_label(x=[1, 2, 30, "", -4])).encoder
    for cells in ([1, 2.0, np.int64(30), None, float("nan"), "-4", 99, -0.0], [2.5, 1e20, "30"]):
        rows = [{"x": cell} for cell in cells]
        assert_same_rows(encoder.read(rows).encoded, read_all(encoder, rows, overrides={"decimal": "."}))
    request = encoder.read([{"x": "new"}])  # it may be a new id, so it is no error
    assert request.encoded.ids.tolist() == [[0]] and "'x' is not a number" in request.warnings[0]


def test_a_name_that_holds_the_letters_of_version_is_a_number(tmp_path):
    assert not load_whole(tmp_path, with_label(conversion=[0.5, 0.25, 0.1, 0.5])).schema.categorical


def test_an_older_plan_gives_its_own_fields(tmp_path):
    times = [f"2024-03-0{n % 7 + 1}T{n % 24:02}:00:00+0{n % 3 * 4}:00" for n in range(60)]
    columns = with_label(t=times, u=times, x=[1, 2, 3] * 20, flag=["1", "true", "0"] * 20)
    settings = {"columns": {"u": "time"}, "time": "t"}
    now = load(tmp_path, columns, **settings)
    again = load(tmp_path, columns, **settings, plan=now.plan, fingerprint=now.log_fingerprint)
    assert again.schema == now.schema and "u.local_hour" in now.schema.vocabularies
    plan = {"columns": {"t": "time", "x": "numeric", "flag": "categorical"}, "rows": now.plan.rows}
    old = load(tmp_path, columns, **settings, plan=plan, fingerprint=now.log_fingerprint).schema
    assert [*old.vocabularies] == [f"{n}.{part}" for n in "tu" for part in ("hour", "weekday", "weekend")] + [
        "flag"
    ]
    assert (old.vocabularies["flag"].size, now.schema.vocabularies["flag"].size) == (4, 3)


def test_a_study_of_format_2_keeps_the_kinds_that_it_inferred(tmp_path):
    moments = [datetime(2024, 3, 1) + timedelta(minutes=97 * n) for n in range(120)]
    patterns = {"time": "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", "date": "%d/%b/%Y:%H:%M:%S +0000"}
    columns = {name: [one.strftime(pattern) for one in moments] for name, pattern in patterns.items()}
    columns = with_label(**columns, x=[1, 2, 3] * 40)
    fingerprint = load(tmp_path, columns).log_fingerprint
    old = load(tmp_path, columns, plan={"derive_as": 2}, fingerprint=fingerprint)
    assert (list(old.schema.vocabularies), old.schema.numeric, old.plan.rows.split) == (["x"], (), "random")


def test_ids_stay_text(tmp_path):
    columns = {
        "a": ["007", "7", "07", "8"],
        "b": ["10000169349117863715", "10000169349117863716", "1", "2"],
        "c": ["NA", "US", "", "None"],
        "d": ["68e12345", "68e12346", "1e100000", "2e100000"],
    }
    dataset = load_whole(tmp_path, with_label(**columns))
    assert {name: decoded(dataset, name) for name in columns} == columns


def test_extreme_and_missing_numbers_are_kept_raw_and_quantiles_stay_finite(tmp_path):
    values = [-1e308, -2.5, "", 1e9 + 0.25, "inf", 1e308]
    dataset = load_whole(tmp_path, with_label(x=values))
    np.testing.assert_array_equal(decoded(dataset, "x"), [float(value or "nan") for value in values])
    assert set(dataset.schema.numeric[0].quantiles) == {-1e308, -2.5, 1e9 + 0.25, 1e308}
    assert dataset.summary.columns[0].missing_share == pytest.approx(1 / 6)


def test_row_ids_indexes_and_constants_are_left_out_and_named(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "": sorted(rng.choice(10_000, 200, replace=False)),
        "n2": range(1000, 1200),
        "request": [f"r{n % 199}" for n in range(200)],
        "impression_id": rng.integers(0, 10**12, 200),
        "same": ["x"] * 200,
        "blank": [""] * 200,
        "colour": ["red", "red", "blue", "blue"] * 50,
    }
    dataset = load(tmp_path, with_label(**columns), ignore="n2")
    assert list(dataset.schema.vocabularies) == ["colour"]
    assert not dataset.schema.numeric
    for name in ("column1", "request", "impression_id", "same", "blank"):
        assert f"'{name}'" in warnings(dataset)
    assert "running number" in warnings(load(tmp_path, with_label(x=range(200), colour=columns["colour"])))

    forced = load(tmp_path, with_label(**columns), columns={"request": "categorical"})
    assert forced.schema.vocabularies["request"].size <= 2
    assert "'request' is nearly unique" in warnings(forced)
    with pytest.raises(
        AutoCTRError, match=r"no column to predict the label from. Left out: 'same' \(constant\)"
    ):
        load(tmp_path, with_label(same=columns["same"]))


def test_stray_text_leaves_numbers_numbers(tmp_path):
    many = load(tmp_path, with_label(x=["about 3", *np.arange(199) % 20 + 0.5]))
    assert not many.schema.categorical and "first 'about 3' at line 2" in warnings(many)
    columns = with_label(x=[1.5, 2.5, "about 3", 1.5, 4.5, 2.5])
    few = load_whole(tmp_path, columns)
    np.testing.assert_array_equal(decoded(few, "x"), [1.5, 2.5, np.nan, 1.5, 4.5, 2.5])
    assert decoded(few, "x", as_keys=True)[2] == "about 3" and "about 3" not in warnings(few)
    declared = load_whole(tmp_path, columns, columns={"x": "numeric"})
    np.testing.assert_array_equal(decoded(declared, "x"), [1.5, 2.5, np.nan, 1.5, 4.5, 2.5])
    assert "first 'about 3' at line 4" in warnings(declared)
    with pytest.raises(AutoCTRError, match="line 2, column 'x': 'red' is not a number"):
        load_whole(tmp_path, with_label(x=["red", "blue"]), columns={"x": "numeric"})


@pytest.mark.parametrize(("step", "declared"), [(0, {}), (10, {}), (0, {"x": "numeric"})])
def test_numbers_with_one_unit_are_numbers(tmp_path, step, declared):
    numbers = [n % 7 + 0.5 * (n % 2) + step * n for n in range(60)]
    dataset = load_whole(tmp_path, with_label(x=[f"{one:g} kg" for one in numbers]), columns=declared)
    assert list(decoded(dataset, "x")) == numbers and "'x'" not in warnings(dataset)
    rows = read_all(dataset.encoder, save(tmp_path, {"x": ["3 kg", "3.0kg", "3", "3 g"]}, "new.csv"))
    np.testing.assert_array_equal(rows.values[:, 0], [3, 3, 3, np.nan])
    np.testing.assert_array_equal(read_all(dataset.encoder, [{"x": "3 kg"}, {"x": 3}]).ids, rows.ids[:2])


@pytest.mark.parametrize(("cell", "cause"), [("3 g", "units that differ"), ("1,200 kg", "data.decimal")])
def test_numbers_with_a_unit_that_cannot_be_compared_stay_text(tmp_path, cell, cause):
    dataset = load_whole(tmp_path, with_label(x=["1 kg", "2.5 kg", cell]))
    assert kinds(dataset)["x"] == "categorical" and cause in warnings(dataset)


def test_dotted_ids_and_versions_stay_apart(tmp_path):
    rows = [
        {
            "client": f"17245996{n % 9}1.1702895702",
            "build": ["2.1", "2.10", "2.2"][n % 3],
            "x": f"{n}.5",
            "click": n % 2,
        }
        for n in range(90)
    ]
    for content, name in (
        (list(map(json.dumps, rows)), "log.jsonl"),
        (pd.DataFrame(rows).to_dict("list"), "log.csv"),
    ):
        dataset = load_whole(tmp_path, content, name)
        assert [field.name for field in dataset.schema.categorical] == ["client", "build"]
        assert set(decoded(dataset, "build", as_keys=True)) == {"2.1", "2.10", "2.2"}


def test_a_first_column_without_a_header_is_kept_unless_it_counts_the_rows(tmp_path):
    amounts = np.random.default_rng(0).choice(10**6, 100, replace=False)
    for first, kind in ((amounts, "numeric"), (range(100), "ignored")):
        lines = [f"{one},s{n % 3},{n % 2}" for n, one in enumerate(first)]
        assert kinds(load(tmp_path, lines, label="column3"))["column1"] == kind
