"""Side tables as JSON, in the form that docs/serving.md specifies."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.joins.table import JoinPlan, SideTable
from autoctr.data.parsing.cells import texts
from autoctr.serving.damage import reading_export


def write_side_tables(encoder: Encoder, folder: Path) -> list[dict[str, Any]]:
    """Writes a file for each table, and returns their entries in `serving.json`."""
    entries = []
    for number, table in enumerate(encoder.side_tables):
        path = folder / f"join-{number}.json"
        with path.open("w", encoding="utf-8") as file:
            columns = dict(zip((whole := table.to_arrow()).column_names, whole.columns, strict=True))
            json.dump(columns, file, ensure_ascii=False, default=pa.ChunkedArray.to_pylist)
        entries.append({"file": path.name} | table.plan.model_dump())
    return entries


def read_side_table(path: Path, plan: JoinPlan) -> SideTable:
    with reading_export(path):
        columns = {name: texts(one) for name, one in json.loads(path.read_bytes()).items()}
        return SideTable.from_arrow(plan, pa.table(columns))
