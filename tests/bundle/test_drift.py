import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.bundle.profile import SAMPLE_ROWS, StreamSample
from autoctr.data.encoding.stream import EncodedChunk
from autoctr.data.schema import Rows
from tests.formats.test_samples import V1
from tests.logs import simulated_frame

TREES = {"model": {"kind": "gbdt", "rounds": 3}}
KINDS = {"age": "numeric", "income": "numeric", "tags": "multi", "taste": "vector"}


def log(rows, seed):
    random = np.random.default_rng(seed)
    return simulated_frame(rows, seed).assign(
        age=random.integers(18, 80, rows),
        income=np.where(random.random(rows) < 0.3, np.nan, random.lognormal(8, 1.5, rows)),
        plan=random.choice(["free", "paid", ""], rows),
        tags=random.choice(["a|b", "b|c", "c"], rows),
        taste=list(random.normal(size=(rows, 3))),
    )


TRAINING, LATER = log(1500, 0), log(1200, 1)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift") / "model"
    autoctr.train(TREES | {"data": {"columns": KINDS}}, TRAINING, valid=LATER, output=folder)
    return autoctr.load(folder)


def warned(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return [str(one.message) for one in caught if one.category is autoctr.AutoCTRWarning]


def test_a_bundle_records_its_making_and_its_training_rows(bundle):
    made = bundle.provenance
    assert timedelta(0) <= datetime.now(UTC) - made.created < timedelta(hours=1)
    assert (made.autoctr_version, made.parent, made.rows) == (autoctr.__version__, None, len(TRAINING))
    assert made.fingerprint == bundle.config.data.fingerprint
    assert made.click_rates["click"].rate == pytest.approx(TRAINING.click.mean())
    assert set(made.columns) == set(TRAINING) - {"click"}
    assert made.columns["plan"].empty_share == pytest.approx(TRAINING.plan.eq("").mean())
    for name in ("price", "age", "income"):
        column, sizes = made.columns[name], TRAINING[name].abs().loc[lambda sizes: sizes > 0]
        assert column.empty_share == pytest.approx(TRAINING[name].isna().mean())
        assert column.magnitudes.distinct == sizes.nunique()
        expected = sizes.quantile([0, 0.25, 0.5, 0.75, 1], interpolation="nearest")
        assert column.magnitudes.quantiles == pytest.approx(list(expected))


def test_the_recorded_click_rate_is_that_before_downsampling():
    thinned = autoctr.train(TREES | {"data": {"negative_rate": 0.3}}, TRAINING, valid=LATER)
    assert thinned.provenance.click_rates["click"].rate == pytest.approx(TRAINING.click.mean(), abs=1e-3)


@pytest.mark.parametrize("rows", [100, 1200], ids=["request", "stream"])
@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("age", np.nan, "'age' is empty in 100% of the rows, against 0% in training"),
        ("age", LATER.age * 365, "'age' has changed its scale"),
        ("age", LATER.age / 100, "'age' has changed its scale"),
        ("age", 0, "'age' holds only zeros"),
        ("price", LATER.price * 100, "'price' has changed its scale"),
        ("income", np.nan, "'income' is empty in 100%"),
        ("plan", "", "'plan' is empty in 100%"),
        ("site", "", "Check that they are filled in"),
        ("tags", "", "'tags' is empty in 100%"),
        ("taste", LATER.taste * 50, "'taste' has changed its scale"),
    ],
    ids=range(10),
)
def test_a_broken_column_is_named(bundle, rows, column, cells, expected):
    found = warned(bundle.predict, LATER.assign(**{column: cells})[:rows])
    assert expected in found[-1] and all(f"'{column}'" in one for one in found)


def test_files_and_evaluation_warn_too(bundle, tmp_path):
    LATER.assign(age=LATER.age * 365).to_parquet(path := tmp_path / "rows.parquet")
    (message,) = warned(bundle.evaluate, path)
    assert "'age' has changed its scale" in message
    assert warned(bundle.predict_to_file, path, tmp_path / "scores.csv") == [message]


def test_clean_rows_raise_no_alarm_however_few(bundle):
    for size in (1, 5, 20, 40, 1200):
        for start in range(0, min(20 * size, len(LATER)), size):
            assert not warned(bundle.predict, LATER[start : start + size])
    assert not warned(bundle.predict, LATER[:5].assign(age=np.nan, price=LATER.price * 1000))
    assert not warned(bundle.predict, LATER.assign(price=LATER.price * 2, age=LATER.age + 5))


def test_the_candidates_of_one_request_count_as_one_observation(bundle):
    request = LATER[:500].assign(site="s1", device="phone", income=np.nan, plan="")
    assert not warned(bundle.predict, request)
    assert not warned(bundle.predict, request.assign(income=TRAINING.income.max()))
    (message,) = warned(bundle.predict, request.assign(age=np.nan))  # training never lacked an age
    assert "'age' is empty" in message


def test_a_stream_is_sampled_evenly_and_in_bounded_memory():
    sample, numbers = StreamSample(), np.arange(300_000.0)[:, None]
    nothing = np.empty((len(numbers), 0), np.int32)
    rows = Rows(nothing, numbers, nothing)
    for _ in sample.watching(EncodedChunk(rows[n : n + 7000], None) for n in range(0, len(rows), 7000)):
        assert len(sample.rows) <= 2 * SAMPLE_ROWS + 10
    kept = sample.rows.values[:, 0].astype(int)
    assert sample.count == len(rows) and len(kept) >= SAMPLE_ROWS - 10
    for part in (kept // 30_000, kept % 10):
        np.testing.assert_allclose(np.bincount(part) / len(kept), 0.1, atol=0.01)


def test_a_bundle_of_the_first_release_has_no_provenance_and_saves_without_one(tmp_path):
    old = autoctr.load(V1 / "bundles" / "network")
    old.save(tmp_path)
    assert old.provenance is None and autoctr.load(tmp_path).provenance is None
    assert np.isfinite(old.predict(pd.concat([pd.read_csv(V1 / "rows.csv")] * 3))).all()
