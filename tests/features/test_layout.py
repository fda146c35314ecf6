import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import QUANTILE_POINTS, NumericField, Rows, Schema, Vocabulary
from autoctr.features.layout import Layout
from autoctr.features.numeric import NUMERIC_ENCODINGS, LogBuckets
from tests.nn.helpers import make_schema

EACH_ENCODING = pytest.mark.parametrize("numeric", NUMERIC_ENCODINGS)
EVEN = range(257)


def encode(numeric, training, values, **features):
    """Ids, scales and the vocabulary's size, for one column fitted to `training`."""
    quantiles = np.sort(np.array(training, float))[
        np.linspace(0, len(training) - 1, QUANTILE_POINTS).astype(int)
    ]
    schema = Schema(numeric=[NumericField(name="x", quantiles=quantiles)])
    layout = Layout(schema, FeaturesConfig(numeric=numeric, **features))
    none = np.empty((len(values), 0), np.int32)
    return *layout.lookup(Rows(none, np.array(values, float)[:, None], none)), layout.sizes["numeric:x"]


def test_log_buckets_give_the_published_tokens():
    values, tokens = [-1, 2, 3, 5, 10, 100, 1000], [-1, 2, 1, 2, 5, 21, 47]
    assert LogBuckets.token(np.array(values, float)).tolist() == tokens
    ids, scales, size = encode("log_buckets", values, values)
    assert (ids[:, 0] - 2).tolist() == tokens
    assert (scales == 1).all() and size == 50


def test_log_buckets_stay_few_for_large_negative_values():
    values = [-1e9, -1000, -4, -3, -2, 0]
    ids, _, size = encode("log_buckets", values, values)
    assert (np.diff(ids[:, 0]) > 0).all() and size < 500


def test_quantile_buckets_are_equally_full_and_the_minimum_has_its_own():
    ids, scales, size = encode("quantile_buckets", EVEN, EVEN, bins=4)
    assert ids[:, 0].tolist() == [1 + math.ceil(value / 64) for value in EVEN]
    assert (scales == 1).all() and size == 6


def test_piecewise_linear_mixes_the_two_nearest_knots():
    squares, knots = [n * n for n in EVEN], np.array([0, 64, 128, 192, 256]) ** 2
    values = [0, 1024, 4096, 5000, 40_000, 65_536]
    ids, scales, size = encode("piecewise_linear", squares, values, bins=4)
    assert ids.tolist() == [[1, 2], [1, 2], [2, 3], [2, 3], [4, 5], [5, 5]] and size == 6
    np.testing.assert_allclose(scales.sum(1), 1, rtol=1e-6)
    np.testing.assert_allclose((scales * knots[ids - 1]).sum(1), values, rtol=1e-6)


def test_scaled_is_the_asinh_of_the_distance_from_the_median():
    values = [0, 100, 128, 256]
    ids, scales, size = encode("scaled", EVEN, values)
    assert (ids == 1).all() and size == 2
    np.testing.assert_allclose(
        scales[:, 0], [math.asinh((x - 128) / ((215 - 41) / 2)) for x in values], rtol=1e-6
    )


@EACH_ENCODING
def test_values_outside_the_training_range_count_as_its_ends(numeric):
    outside = encode(numeric, [-5, 0, 3, 90], [-np.inf, -1e308, -6, 91, 1e308, np.inf])
    ends = encode(numeric, [-5, 0, 3, 90], [-5, -5, -5, 90, 90, 90])
    np.testing.assert_equal(outside, ends)


@EACH_ENCODING
@pytest.mark.parametrize("constant", [-7, 0, 2.5, 1e300])
def test_a_constant_column_tells_only_missing_from_present(numeric, constant):
    ids, scales, _ = encode(numeric, [constant], [np.nan, constant, -1e9, 1e9])
    assert not ids[0].any() and scales[0].sum() == 1
    assert ids[1:].all() and (ids[1:] == ids[1]).all() and (scales[1:] == scales[1]).all()


@EACH_ENCODING
def test_a_flag_that_is_rarely_set_is_told_from_one_that_is_not(numeric):
    for training in ([0] * 999 + [1], [0] + [1] * 999):
        ids, scales, _ = encode(numeric, training, [0, 1])
        assert (ids[0] != ids[1]).any() or np.abs(scales[0] - scales[1]).max() > 0.5


@pytest.mark.parametrize("numeric", ["piecewise_linear", "quantile_buckets", "scaled"])
def test_a_shift_by_a_billion_changes_nothing(numeric):
    values = np.arange(0, 256, 0.25)
    np.testing.assert_equal(encode(numeric, np.add(EVEN, 1e9), values + 1e9), encode(numeric, EVEN, values))


@EACH_ENCODING
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.lists(st.floats()))
def test_any_numbers_give_finite_scales_and_only_missing_ones_the_unknown_id(numeric, training, others):
    values = np.array(training + others)
    ids, scales, size = encode(numeric, training, values)
    assert np.isfinite(scales).all() and 0 <= ids.min() <= ids.max() < size
    assert ((ids == 0) == np.isnan(values)[:, None]).all()


@pytest.mark.parametrize(("min_count", "size"), [(1, 6), (2, 6), (3, 4), (5, 4), (6, 2), (10, 1)])
def test_min_count_clamps_rare_ids_in_columns_and_histories_but_not_hashed_ones(min_count, size):
    counted = Vocabulary(size=6, frequencies=((9, 1), (5, 2), (2, 2)))
    schema = make_schema((6, 6), history=2)
    schema = schema.model_copy(update={"vocabularies": schema.vocabularies | {"c0": counted}})
    layout, every = Layout(schema, FeaturesConfig(min_count=min_count)), np.arange(6, dtype=np.int32)
    rows = Rows(np.c_[every, every], np.empty((6, 0)), np.c_[every, np.full(6, -1, np.int32)])
    ids, scales = layout.lookup(rows)
    clamped = [id_ if id_ < size else 0 for id_ in every]
    assert layout.sizes == {"c0": size, "c1": 6}
    assert ids.T.tolist() == [clamped, every.tolist(), clamped, [0] * 6]
    assert scales.tolist() == [[1, 1, 1, 0]] * 6  # an unknown event is still an event
    assert rows.ids[:, 0].tolist() == every.tolist()


def test_fields_own_consecutive_slots():
    layout = Layout(make_schema((3, 4), numeric=2, multi=3, history=4), FeaturesConfig())
    assert [field.name for field in layout.fields] == ["c0", "c1", "n0", "n1", "tags", "seen"]
    assert [len(field.slots) for field in layout.fields] == [1, 1, 2, 2, 3, 4]
    assert [slot for field in layout.fields for slot in field.slots] == list(range(layout.slot_count))
