"""A simulated log shaped like Criteo's: a label, 13 skewed counts and 26 hashed ids, with empty cells."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from autoctr.data.readers.dialect import CRITEO_COLUMNS
from autoctr.files import replacing

# Like the real ids, these range from a handful of values to millions, most of them rare.
CARDINALITIES = np.geomspace(3, 10_000_000, 26).astype(np.int64)
_BATCH_ROWS = 100_000
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def _as_hex(numbers: np.ndarray, missing: np.ndarray) -> pa.Array:
    digits = _HEX_DIGITS[(numbers[:, None] >> np.arange(28, -1, -4)) & 15]
    return pa.array(digits.view("S8").ravel(), mask=missing).cast(pa.string())


def _batch(rows: int, rng: np.random.Generator) -> pa.Table:
    columns, logit = [], np.full(rows, -1.3)
    for number in range(13):
        size = rng.standard_normal(rows)
        logit += 0.15 * size
        counts = np.exp(0.5 + number % 5 + 1.5 * size).astype(np.int64)
        columns.append(pa.array(counts, mask=rng.random(rows) < 0.15 * (number % 4)))
    for number, cardinality in enumerate(CARDINALITIES):
        ranks = ((cardinality + 1) ** rng.random(rows)).astype(np.int64)  # Zipf's law
        hashed = (ranks * 2_654_435_761 + number * 97_531_027) % 2**32
        logit += 0.25 * np.sin(hashed)
        columns.append(_as_hex(hashed, rng.random(rows) < (0.4 if number % 6 == 5 else 0)))
    clicks = rng.random(rows) < 1 / (1 + np.exp(-logit))
    return pa.table([pa.array(clicks.astype(np.int8)), *columns], CRITEO_COLUMNS)


def write_log(path: Path, rows: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(",".join(CRITEO_COLUMNS).encode() + b"\n")
        for start in range(0, rows, _BATCH_ROWS):
            pyarrow.csv.write_csv(_batch(min(_BATCH_ROWS, rows - start), rng), file, options)
