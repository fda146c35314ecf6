"""A log of counts, turned into one row for each impression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.labels import check_clicks_within, read_counts
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.errors import AutoCTRError

_MOST_ROWS = 1_000_000  # of each class, unless the file itself has a quarter as many


class Expanded(NamedTuple):
    labels: NDArray[np.int8]
    class_weights: NDArray[np.float32]  # [2]: how many impressions a non-click's and a click's row stand for
    note: str


def _counts(staged: StagedRows, name: str) -> NDArray[np.int64]:
    counts = []
    for batch in staged.batches:
        with staged.locating_errors(name, batch.first_row):
            counts.append(read_counts(batch.columns[name], batch.decimals[name]))
    return np.concatenate(counts)


def expand(staged: StagedRows, label: str, impressions: str, seed: int) -> Expanded:
    """Repeats the staged rows. A class with too many impressions is sampled at random, and weighted."""
    shown, clicks = (_counts(staged, name) for name in (impressions, label))
    with staged.locating_errors(label):
        check_clicks_within(clicks, shown)
    counts = np.column_stack([shown - clicks, clicks])  # [rows,2]
    shares = np.minimum(max(_MOST_ROWS, 4 * len(staged)) / np.maximum(counts.sum(0, dtype=float), 1), 1)
    drawn = np.random.default_rng([seed, 2]).binomial(counts, shares)
    for source, start, end in zip(staged.sources, staged.starts, staged.starts[1:], strict=False):
        if not drawn[start:end].any():
            raise AutoCTRError(f"{source.name} has no impressions in '{impressions}'.")
    note = f"{len(staged):,} rows count {int(shown.sum()):,} impressions, each of which is a row here."
    if shares.min() < 1:
        note = (
            f"{len(staged):,} rows count {int(shown.sum()):,} impressions. {shares[0]:.2%} of the non-clicks "
            f"and {shares[1]:.2%} of the clicks were drawn as rows, and are weighted to stand for all."
        )
    labels = np.repeat(np.tile(np.array([0, 1], np.int8), len(staged)), drawn.ravel())
    staged.repeat(drawn.sum(1))
    return Expanded(labels, (1 / shares).astype(np.float32), note)
