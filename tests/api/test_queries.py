"""A DuckDB relation or an Arrow stream as the log."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import autoctr

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")

QUERY = """SELECT 'i' || n % 7 AS item, 'u' || n % 5 AS who, {'a': n % 4} AS extra,
    (n % 7 + n % 3 > 4)::INT AS click
    FROM range(300) AS numbers(n) ORDER BY n"""
CONFIG = {"model": "lr", "train": {"epochs": 1}}


def test_a_query_or_a_stream_gives_what_its_table_gives(tmp_path):
    (items := tmp_path / "items.csv").write_text(
        "item,colour\n" + "".join(f"i{n},c{n % 2}\n" for n in range(7))
    )
    table = pa.table(duckdb.sql(QUERY))
    expected = autoctr.train(CONFIG, table, joins={"item": items})
    for rows in (lambda: duckdb.sql(QUERY), table.to_reader):
        bundle = autoctr.train(CONFIG, rows(), joins={"item": items})
        np.testing.assert_array_equal(bundle.predict(rows()), expected.predict(table))
        found, wanted = (bundle.evaluate(one, group="who", include_learnt=True) for one in (rows(), table))
        assert found.metrics == wanted.metrics
