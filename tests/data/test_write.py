import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autoctr.data.write import write_scores
from autoctr.errors import AutoCTRError

ORDINARY = ["007", "-12", "-1.5e-3", "+4915112345", "a,b", 'say "hi"', "two\nlines", "tab\there", "", "-"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1"]


def chunks(values, name="id"):
    scores = np.linspace(0.1, 0.9, len(values), dtype=np.float32)
    return [(pa.table({name: values[rows]}), scores[rows]) for rows in (slice(3), slice(3, None))], scores


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_is_carried_unchanged_unless_it_would_be_a_formula(tmp_path, suffix, separator):
    parts, scores = chunks(ORDINARY + FORMULAS, "=id")
    write_scores(tmp_path / f"scores{suffix}", parts)
    with (tmp_path / f"scores{suffix}").open(newline="") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == ["'=id", "probability"]
    assert [row[0] for row in rows] == ORDINARY + [f"'{formula}" for formula in FORMULAS]
    np.testing.assert_array_equal(np.array([row[1] for row in rows], np.float32), scores)


def test_parquet_needs_no_escaping(tmp_path):
    parts, scores = chunks(FORMULAS)
    write_scores(tmp_path / "scores.parquet", parts)
    assert pq.read_table(tmp_path / "scores.parquet").to_pydict() == {
        "id": FORMULAS,
        "probability": scores.tolist(),
    }


def test_scores_alone(tmp_path):
    write_scores(tmp_path / "scores.csv", [(pa.table({}), np.array([0.25, 0.5]))])
    assert (tmp_path / "scores.csv").read_text() == "probability\n0.25\n0.5\n"


def test_a_failure_leaves_the_earlier_file_alone(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("earlier")
    with pytest.raises(AutoCTRError, match="Cannot keep the column 'probability'"):
        write_scores(path, chunks(ORDINARY)[0] + chunks(ORDINARY, "probability")[0])
    with pytest.raises(AutoCTRError, match=r"\.csv, \.tsv or \.parquet"):
        write_scores(tmp_path / "scores.xlsx", [])
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("scores.csv", "earlier")]
