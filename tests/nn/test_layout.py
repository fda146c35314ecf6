from dataclasses import replace

import numpy as np
import pytest

from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import NumericField
from autoctr.features.layout import Layout
from autoctr.nn.layout import CompiledLayout
from tests.nn.helpers import make_schema, random_rows


@pytest.mark.parametrize("numeric", ["piecewise_linear", "quantile_buckets", "log_buckets"])
def test_the_kernel_gives_the_plain_layouts_ids_and_scales(numeric, monkeypatch):
    monkeypatch.setattr("autoctr.nn.layout._WORTH_COMPILING", 0)
    quantiles = [(), (2.0,), (0, 0, 0, 0, 1, 1, 1, 1, 1), tuple(range(-4, 13))]
    numbers = tuple(NumericField(name=str(n), quantiles=own) for n, own in enumerate(quantiles))
    schema, random = (
        make_schema((5, 9), multi=3).model_copy(update={"numeric": numbers}),
        np.random.default_rng(0),
    )
    values = random.choice(
        [*np.arange(-6, 15, 0.5), *random.normal(0, 4, 50), np.nan, np.inf, -np.inf], (500, 4)
    )
    rows = replace(
        random_rows(schema, 500), values=values, ids=random.integers(12, size=(500, 2), dtype="i4")
    )
    features = FeaturesConfig(numeric=numeric)
    ids, scales = CompiledLayout(schema, features).lookup(rows)
    plain_ids, plain_scales = Layout(schema, features).lookup(rows)
    np.testing.assert_array_equal(ids, plain_ids)
    np.testing.assert_array_equal(scales, plain_scales)
