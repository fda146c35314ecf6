"""A log of counts, turned into one row for each impression."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.config.data import DataConfig
from autoctr.data.parsing.labels import CountReader
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.errors import AutoCTRError

_MOST_ROWS = 1_000_000  # of each class, or four for each row of a larger file


class ImpressionRows(NamedTuple):
    labels: NDArray[np.int8]
    class_weights: NDArray[np.float32]  # [2]: how many impressions a non-click's and a click's row stand for
    note: str
    warnings: list[str]


def expand(staged: StagedRows, config: DataConfig) -> ImpressionRows:
    """Repeat the staged rows in place. A class with too many impressions is sampled and weighted."""
    label, impressions = config.first_label, config.impressions
    assert label and impressions
    read = CountReader(label, impressions, staged.place, skip_bad_rows=config.skip_bad_rows)
    counts = np.vstack([read(one.columns, one.decimals, one.first_row) for one in staged.batches])
    warnings = read.warnings(staged.line)  # before the rows are renumbered
    shares = np.minimum(max(_MOST_ROWS, 4 * len(staged)) / np.maximum(counts.sum(0, dtype=float), 1), 1)
    drawn = np.random.default_rng([config.seed, 2]).binomial(counts, shares)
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
    return ImpressionRows(labels, (1 / shares).astype(np.float32), note, warnings)
