"""Writing predicted probabilities beside the input columns that `--keep` names."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.data.parsing.cells import TEXT, matches, text, texts
from autoctr.errors import AutoCTRError
from autoctr.files import replacing

PROBABILITY = "probability"

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*([+-]?[\d.,]+([eE][+-]?\d+)?|-)\s*$"


def _as_field(values: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running text as a formula; quotes are added where needed."""
    values = values.cast(TEXT).fill_null(text(""))
    formulas = matches(values, _FORMULA) & ~matches(values, _HARMLESS)
    values = pc.if_else(formulas, pc.binary_join_element_wise(text("'"), values, text("")), values)
    quoted = pc.binary_join_element_wise(
        text('"'), pc.replace_substring(values, '"', '""'), text('"'), text("")
    )
    return pc.if_else(matches(values, '[",;\t\r\n]'), quoted, values)


def _write_delimited(path: Path, names: list[str], tables: Iterable[pa.Table], separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(separator.join(_as_field(texts(names)).to_pylist()) + "\n")
        for table in tables:
            *kept, scores = (column.combine_chunks() for column in table.columns)
            scores = scores.cast(TEXT).fill_null(text("" if kept else '""'))  # readers skip a blank line
            lines = pc.binary_join_element_wise(*map(_as_field, kept), scores, text(separator))
            file.write("\n".join([*lines.to_pylist(), ""]))


def write_scores(path: Path, chunks: Iterable[tuple[pa.Table, NDArray[Any]]]) -> int:
    """Write CSV, TSV or Parquet, by the suffix of `path`, and count the rows. NaN is left empty."""
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet") or path.is_dir():
        raise AutoCTRError(f"Cannot write scores to {path}. Name a file that ends in .csv, .tsv or .parquet.")
    written = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal written
        for kept, scores in chunks:
            if PROBABILITY in kept.column_names:
                raise AutoCTRError(f"Cannot keep the column '{PROBABILITY}': the scores go under that name.")
            written += len(scores)
            yield pa.table(
                [*kept.columns, pa.array(scores, from_pandas=True)], [*kept.column_names, PROBABILITY]
            )

    rest = tables()
    try:
        with replacing(path) as partial:
            first = next(rest, pa.table({PROBABILITY: np.empty(0, np.float32)}))
            if suffix in _SEPARATORS:
                _write_delimited(partial, first.column_names, chain([first], rest), _SEPARATORS[suffix])
            else:
                with pq.ParquetWriter(partial, first.schema) as writer:
                    for table in chain([first], rest):
                        writer.write(table)
    except OSError as error:
        raise AutoCTRError(f"Cannot write {path}: {error.strerror or error}.") from None
    return written
