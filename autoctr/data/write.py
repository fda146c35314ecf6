"""Writing predicted probabilities beside the input columns that `--keep` names."""

from collections.abc import Iterable, Iterator, Sequence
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


def chosen_labels(parts: Iterable[NDArray[Any]], labels: int, *, all_labels: bool) -> NDArray[np.float64]:
    """The chunks' scores as [N,labels], or only the first label's as [N]."""
    shaped = [part.reshape(-1, labels) for part in parts]
    scores = shaped[0] if len(shaped) == 1 else np.concatenate([np.empty((0, labels)), *shaped])
    return scores if all_labels else np.ascontiguousarray(scores[:, 0])


def _as_field(values: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running text as a formula; quotes are added where needed."""
    values = values.cast(TEXT).fill_null(text(""))
    formulas = matches(values, _FORMULA) & ~matches(values, _HARMLESS)
    values = pc.if_else(formulas, pc.binary_join_element_wise(text("'"), values, text("")), values)
    quoted = pc.binary_join_element_wise(
        text('"'), pc.replace_substring(values, '"', '""'), text('"'), text("")
    )
    return pc.if_else(matches(values, '[",;\t\r\n]'), quoted, values)


def _write_delimited(
    path: Path, names: list[str], tables: Iterable[pa.Table], separator: str, score_count: int
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(separator.join(_as_field(texts(names)).to_pylist()) + "\n")
        for table in tables:
            columns = [column.combine_chunks() for column in table.columns]
            blank = text("" if columns[1:] else '""')  # readers skip a blank line
            kept = columns[:-score_count]
            scores = [column.cast(TEXT).fill_null(blank) for column in columns[-score_count:]]
            lines = pc.binary_join_element_wise(*map(_as_field, kept), *scores, text(separator))
            file.write("\n".join([*lines.to_pylist(), ""]))


def write_scores(
    path: Path, chunks: Iterable[tuple[pa.Table, NDArray[Any]]], labels: Sequence[str] = ()
) -> None:
    """Write CSV, TSV or Parquet, by the suffix of `path`. NaN is left empty.

    With several `labels`, the scores have a column for each, and the first is also written without its name.
    """
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet") or path.is_dir():
        raise AutoCTRError(f"Cannot write scores to {path}. Name a file that ends in .csv, .tsv or .parquet.")
    names = [PROBABILITY, *(f"{PROBABILITY}_{label}" for label in labels)]

    def tables() -> Iterator[pa.Table]:
        for kept, scores in chunks:
            if taken := [name for name in names if name in kept.column_names]:
                raise AutoCTRError(f"Cannot keep the column '{taken[0]}': the scores go under that name.")
            own = [
                pa.array(one, from_pandas=True) for one in ([scores[:, 0], *scores.T] if labels else [scores])
            ]
            yield pa.table([*kept.columns, *own], [*kept.column_names, *names])

    rest = tables()
    try:
        with replacing(path) as partial:
            first = next(rest, pa.table(dict.fromkeys(names, np.empty(0, np.float32))))
            if suffix in _SEPARATORS:
                _write_delimited(
                    partial, first.column_names, chain([first], rest), _SEPARATORS[suffix], len(names)
                )
            else:
                with pq.ParquetWriter(partial, first.schema) as writer:
                    for table in chain([first], rest):
                        writer.write(table)
    except OSError as error:
        raise AutoCTRError(f"Cannot write {path}: {error.strerror or error}.") from None
