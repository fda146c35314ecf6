"""Fitting a vector column a batch at a time, since its text would not fit in memory whole."""

import numpy as np

from autoctr.data.parsing.cells import Mask
from autoctr.data.parsing.vectors import read_vectors
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.schema import VectorField

_MOST_ROWS = 100_000  # enough for a mean and a spread


def fit_vector(staged: StagedRows, name: str, size: int, trains: Mask) -> tuple[VectorField, float]:
    """The field, and the share of training rows that have no vector."""
    step = -(-int(trains.sum()) // _MOST_ROWS)
    counts, sums, squares = np.zeros((3, size))
    rows = missing = 0
    for batch in staged.batches:
        cells = batch.columns[name][trains[batch.first_row : batch.first_row + len(batch)]][
            ::step
        ].compacted()
        vectors = read_vectors(cells.values, size).values[cells.codes].astype(np.float64)  # [N,size]
        known = ~np.isnan(vectors)
        counts += known.sum(0)
        sums += np.nansum(vectors, 0)
        squares += np.nansum(vectors**2, 0)
        rows, missing = rows + len(cells), missing + int((~known.any(1)).sum())
    means = sums / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - means**2, 0))
    spreads[spreads <= 1e-6 * np.abs(means)] = 1  # constant, up to rounding
    return VectorField(
        name=name, means=tuple(means.tolist()), spreads=tuple(spreads.tolist())
    ), missing / rows
