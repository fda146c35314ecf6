"""A log of counts, turned into one row for each impression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.preprocessing.staging import StagedRows
from autoctr.errors import AutoCTRError

_MOST_ROWS = 1_000_000  # of each class, or four for each row of a larger file


class ImpressionRows(NamedTuple):
    labels: NDArray[np.int8]
    class_weights: NDArray[np.float32]  # [2]: how many impressions a non-click's and a click's row stand for
    note: str


def expand(staged: StagedRows, label: str, impressions: str, seed: int) -> ImpressionRows:
    """Repeat the staged rows in place. A class with too many impressions is sampled and weighted."""
    counts = np.vstack([one.click_counts(label, impressions, staged.place) for one in staged.batches])
    shares = np.minimum(max(_MOST_ROWS, 4 * len(staged)) / np.maximum(counts.sum(0, dtype=float), 1), 1)
    drawn = np.random.default_rng([seed, 2]).binomial(counts, shares)
    for source, start, end in zip(staged.sources, staged.starts, staged.starts[1:], strict=False):
        if not drawn[start:end].any():
            raise AutoCTRError(f"{source.name} has no impressions in '{impressions}'.")
    total = int(counts.sum())
    note = f"{len(staged):,} rows count {total:,} impressions, each of which is a row here."
    if shares.min() < 1:
        note = (
            f"{len(staged):,} rows count {total:,} impressions. {shares[0]:.2%} of the non-clicks "
            f"and {shares[1]:.2%} of the clicks were drawn as rows, and are weighted to stand for all."
        )
    labels = np.repeat(np.tile(np.array([0, 1], np.int8), len(staged)), drawn.ravel())
    staged.repeat(drawn.sum(1))
    return ImpressionRows(labels, (1 / shares).astype(np.float32), note)
