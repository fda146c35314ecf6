"""DuckDB as a library of functions over an array of text. Users' text is only ever bound, never spliced."""

import os
from functools import cache
from typing import Any

import pyarrow as pa

from autoctr.data.cache import cache_folder


@cache
def _database(process: int, spill_folder: str) -> Any:
    import duckdb  # slow to import, and most logs never need it

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": spill_folder,
            "memory_limit": "1GB",
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return database


def evaluate(expression: str, values: pa.Array, **parameters: object) -> pa.Array:
    """`expression`, which calls its input `v`, for each of `values` in order."""
    process = os.getpid()
    with _database(process, str(cache_folder() / "scratch" / f"duckdb-{process}")).cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        cursor.register("cells", pa.table({"v": values}))
        result = cursor.sql(f"SELECT {expression} FROM cells", params=parameters).to_arrow_table()
    return result.column(0).combine_chunks()
