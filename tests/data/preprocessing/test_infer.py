import json

import numpy as np
import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, kinds, load, load_whole, warnings, with_label


def first_appearance(ids):
    return pd.factorize(ids)[0]


WHOLE_NUMBERS = {
    "counts": ("numeric", lambda rng, n: rng.poisson(2, n)),
    "ages": ("numeric", lambda rng, n: rng.normal(40, 10, n).astype(int)),
    "heavy tail": ("numeric", lambda rng, n: rng.lognormal(3, 2, n).astype(int)),
    "round sums": ("numeric", lambda rng, n: 50 * rng.geometric(0.2, n)),
    "near 1e9": ("numeric", lambda rng, n: 10**9 + rng.integers(0, 10**7, n)),
    "few even codes": ("categorical", lambda rng, n: rng.integers(0, 8, n)),
    "numbered ids": ("categorical", lambda rng, n: rng.integers(0, 300, n)),
    "scattered ids": ("categorical", lambda rng, n: rng.choice(rng.integers(10**5, 10**6, 200), n)),
    "popular and rare ids": ("categorical", lambda rng, n: rng.permutation(500)[rng.zipf(1.3, n) % 500]),
    "ids by first appearance": ("categorical", lambda rng, n: first_appearance(rng.zipf(1.2, n) % 2000)),
    "flag": ("categorical", lambda rng, n: (rng.random(n) < 0.1).astype(int)),
}


@pytest.mark.parametrize(("rows", "seed"), [(3000, 0), (3000, 1), (30_000, 2)])
def test_whole_numbers_are_told_apart_by_their_frequencies_alone(rows, seed):
    rng = np.random.default_rng(seed)
    columns = {f"x{n}": draw(rng, rows) for n, (_, draw) in enumerate(WHOLE_NUMBERS.values())}
    found = kinds(load_dataset(DataConfig(), table=pd.DataFrame(with_label(**columns))))
    assert dict(zip(WHOLE_NUMBERS, found.values(), strict=False)) == {
        name: kind for name, (kind, _) in WHOLE_NUMBERS.items()
    }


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


def test_stray_text_among_numbers_is_reported_and_can_be_read_as_missing(tmp_path):
    columns = with_label(x=[1.5, 2.5, "about 3", 1.5, 4.5, 2.5])
    assert "first 'about 3' at line 4" in warnings(load_whole(tmp_path, columns))
    declared = load_whole(tmp_path, columns, columns={"x": "numeric"})
    np.testing.assert_array_equal(decoded(declared, "x"), [1.5, 2.5, np.nan, 1.5, 4.5, 2.5])
    assert "first 'about 3' at line 4" in warnings(declared)
    with pytest.raises(AutoCTRError, match="line 2, column 'x': 'red' is not a number"):
        load_whole(tmp_path, with_label(x=["red", "blue"]), columns={"x": "numeric"})
    assert "with a unit" in warnings(load_whole(tmp_path, with_label(x=["1 kg", "2.5 kg", "3 kg"])))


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
        assert kinds(dataset) == {
            "client": "categorical",
            "build": "categorical",
            "x": "numeric",
            "click": "label",
        }
        assert set(decoded(dataset, "build")) == {"2.1", "2.10", "2.2"}


def ranked_log(rows=6000):
    random = np.random.default_rng(0)
    popularity = 1 / np.arange(1, 101) ** 1.3
    return with_label(
        f1=random.choice(100, rows, p=popularity / popularity.sum()) + 1, f2=random.integers(300, size=rows)
    )


def test_whole_numbers_that_may_be_ids_or_amounts_are_read_as_both(tmp_path):
    dataset = load(tmp_path, ranked_log())
    assert kinds(dataset)["f1"] == "categorical"
    for fields in (dataset.schema.categorical, dataset.schema.numeric):
        assert [field.name for field in fields] == ["f1", "f2"]


def test_a_first_column_without_a_header_is_kept_unless_it_counts_the_rows(tmp_path):
    amounts = np.random.default_rng(0).choice(10**6, 100, replace=False)
    for first, kind in ((amounts, "numeric"), (range(100), "ignored")):
        lines = [f"{one},s{n % 3},{n % 2}" for n, one in enumerate(first)]
        assert kinds(load(tmp_path, lines, label="column3"))["column1"] == kind


def test_a_few_ids_numbered_from_one_by_frequency_are_categories_but_counts_are_not(tmp_path):
    ranks = [rank for rank in range(1, 9) for _ in range(2000 // rank)]
    found = kinds(load(tmp_path, with_label(f1=ranks, f2=[rank - 1 for rank in ranks])))
    assert (found["f1"], found["f2"]) == ("categorical", "numeric")
