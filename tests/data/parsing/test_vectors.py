import json

import numpy as np
import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import kinds, load_whole, read_all, with_label

RANDOM = np.random.default_rng(0)


VECTORS = RANDOM.normal(size=(40, 3)).astype(np.float32)


VECTOR_SPELLINGS = {
    "json": lambda row: json.dumps(row.tolist()),
    "numpy": lambda row: np.array2string(row, formatter={"float": "{: .8e}".format}),
    "tuple": lambda row: str(tuple(row.tolist())),
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: ",".join(map(str, row)),
    "bars and decimal commas": lambda row: "|".join(map(str, row)).replace(".", ","),
}


@pytest.mark.parametrize("spelling", VECTOR_SPELLINGS)
def test_vectors_as_text(spelling, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=["", *map(VECTOR_SPELLINGS[spelling], VECTORS[1:])]))
    assert kinds(dataset)["x"] == "vector" and np.isnan(dataset.train.vectors[0]).all()
    np.testing.assert_allclose(dataset.train.vectors[1:], VECTORS[1:], rtol=1e-6)
    np.testing.assert_allclose(dataset.schema.vectors[0].spreads, VECTORS[1:].std(0), rtol=1e-5)


def test_a_vector_of_another_size_is_missing_with_a_warning():
    encoder = load_dataset(DataConfig(), table=pd.DataFrame(with_label(x=list(VECTORS)))).encoder
    stream = encoder.read(pd.DataFrame({"x": [[1.5, 2.5], [1.0, None, 3.0]]}))
    np.testing.assert_array_equal(next(iter(list(stream))).rows.vectors, [[np.nan] * 3, [1, np.nan, 3]])
    assert "'x' is not a vector of 3 numbers in 1 row" in stream.warnings[0]


def test_ragged_fractions_are_padded_and_lists_of_ids_or_ratings_stay_lists():
    columns = {
        "ids": RANDOM.integers(9, size=(40, 3)).tolist(),
        "ratings": [[0.5 + n % 5] * (1 + n % 3) for n in range(40)],
        "ragged": [row[: 1 + n % 3] for n, row in enumerate(VECTORS)],
    }
    table = pd.DataFrame(with_label(**columns))
    dataset = load_dataset(DataConfig(), table=table)
    assert [kinds(dataset)[name] for name in columns] == ["multi", "multi", "vector"]
    padded = VECTORS * (np.arange(3) <= np.arange(40)[:, None] % 3)
    np.testing.assert_allclose(read_all(dataset.encoder, table).vectors, padded, rtol=1e-6)
    assert load_dataset(DataConfig(plan=dataset.plan), table=table[1:]).schema.vectors[0].padded


def test_recboles_lists_of_numbers_are_padded_as_recbole_pads_them(tmp_path):
    dataset = load_whole(tmp_path, with_label(**{"gaps:float_seq": ["1.5", "2", "3 4.5 5", "6 7"]}))
    assert dataset.train.vectors.tolist() == [[1.5, 0, 0], [2, 0, 0], [3, 4.5, 5], [6, 7, 0]]
    assert read_all(dataset.encoder, [{"gaps": "1 2 3 4"}]).vectors.tolist() == [[1, 2, 3]]
