import numpy as np
import pandas as pd

from tests.data.logs import load_whole, save, with_label


def test_unreadable_numbers_are_missing_however_few_the_rows(tmp_path):
    encoder = load_whole(tmp_path, with_label(x=[1.5, 2.5, "unknown", 3.5]), columns={"x": "numeric"}).encoder
    stream = encoder.read(save(tmp_path, ["x", "unknown"], "one.csv"))
    (chunk,) = stream
    assert np.isnan(chunk.rows.values).all() and "'x' is not a number in 1 row" in stream.warnings[0]


def test_another_letter_case_is_unseen_and_named(tmp_path):
    dataset = load_whole(
        tmp_path, with_label(city=["Paris", "Rome"], tags=["Red|Blue", "Red"]), columns={"tags": "multi"}
    )
    stream = dataset.encoder.read(pd.DataFrame({"city": ["PARIS", "Oslo"], "tags": ["Red|blue", "Green"]}))
    (chunk,) = stream
    assert chunk.rows.ids.tolist() == [[0], [0]]
    assert "'PARIS' where training had 'Paris'" in stream.warnings[0]
    assert "'blue' where training had 'Blue'" in stream.warnings[1]
