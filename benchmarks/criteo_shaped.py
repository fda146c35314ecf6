"""A simulated log shaped like Criteo's: a label, 13 skewed counts and 26 hashed ids, with empty cells.

As in the real one, rows are in the order of time and no column says so. Each value has an effect of its own.
Some columns interact, and some effects and the click rate drift from the first row to the last.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from autoctr.data.readers.dialect import CRITEO_COLUMNS
from autoctr.files import replacing

# Like the real ids, these range from a handful of values to millions, most of them rare.
CARDINALITIES = np.geomspace(3, 10_000_000, 26).astype(np.int64)
_DRIFTING = (4, 8, 12, 16)  # by the last row, these ids' effects are unrelated to those at the first
_TASTES = ((2, 13), (6, 10), (7, 15), (9, 12))  # pairs of ids whose joint effect has rank 4
_CROSSES = ((1, 8), (3, 6), (4, 10))  # pairs with an effect for each two values
_SLOPES = ((0, 2), (4, 7), (8, 9))  # a count whose slope depends on an id
_BATCH_ROWS = 100_000
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def _as_hex(numbers: np.ndarray, missing: np.ndarray) -> pa.Array:
    digits = _HEX_DIGITS[(numbers[:, None] >> np.arange(28, -1, -4)) & 15]
    return pa.array(digits.view("S8").ravel(), mask=missing).cast(pa.string())


def _wave(hashed: np.ndarray, number: int) -> np.ndarray:
    """A fixed effect between -1 and 1 for each id, unrelated to that of any other `number`."""
    return np.sin(((hashed * (2 * number + 1) * 40_503 + number) % 65_521).astype(np.float32))


def _batch(progress: np.ndarray, rng: np.random.Generator) -> pa.Table:
    """`progress` runs from 0 at the log's first row to 1 at its last."""
    rows = len(progress)
    columns, sizes, ids, logit = [], [], [], -1.5 - 0.15 * progress
    for number in range(13):
        sizes.append(size := rng.standard_normal(rows))
        logit += 0.15 * size
        counts = np.exp(0.5 + number % 5 + 1.5 * size).astype(np.int64)
        columns.append(pa.array(counts, mask=rng.random(rows) < 0.15 * (number % 4)))
    turned = progress * np.pi / 2
    for number, cardinality in enumerate(CARDINALITIES):
        ranks = ((cardinality + 1) ** rng.random(rows)).astype(np.int64)  # Zipf's law
        ids.append(hashed := (ranks * 2_654_435_761 + number * 97_531_027) % 2**32)
        effect = _wave(hashed, 0)
        if number in _DRIFTING:
            effect = np.cos(turned) * effect + np.sin(turned) * _wave(hashed, 1)
        logit += 0.22 * effect
        columns.append(_as_hex(hashed, rng.random(rows) < (0.4 if number % 6 == 5 else 0)))
    for first, second in _TASTES:
        logit += 0.25 * sum(_wave(ids[first], 2 + rank) * _wave(ids[second], 6 + rank) for rank in range(4))
    for first, second in _CROSSES:
        logit += 0.25 * _wave(ids[first] ^ (ids[second] >> 3), 10)
    for count, column in _SLOPES:
        logit += 0.2 * sizes[count] * _wave(ids[column], 11)
    clicks = rng.random(rows) < 1 / (1 + np.exp(-logit))
    return pa.table([pa.array(clicks.astype(np.int8)), *columns], CRITEO_COLUMNS)


def write_log(path: Path, rows: int, seed: int = 0, span: tuple[float, float] = (0, 1)) -> None:
    """`span` is the part of a longer log's time that these rows fill."""
    rng = np.random.default_rng(seed)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(",".join(CRITEO_COLUMNS).encode() + b"\n")
        for start in range(0, rows, _BATCH_ROWS):
            progress = np.interp(np.arange(start, min(start + _BATCH_ROWS, rows)), (0, rows), span)
            pyarrow.csv.write_csv(_batch(progress, rng), file, options)
