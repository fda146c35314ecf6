"""The last step before a network or trees learn rows that are split by time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from autoctr.config.train import TrainConfig
from autoctr.data.timeline import known_times, usual_period
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.storage import CELLS_PER_CHUNK, cached_array, side_by_side
from autoctr.metrics.scores import weights_of

_LAST_SHARE = 0.2
_MOST_HIDDEN = 0.5  # of the new values' rows. The newest items have no others, and will be served next


def as_learnt(data: TrainingData, settings: TrainConfig, *, is_warm_start: bool) -> TrainingData:
    """Values that were new at a row's cutoff get the unknown id, and recent rows may get more weight.

    Transforms come before this, since they count every value under its own id.
    """
    rows = data.train
    if rows.unseen is not None and rows.ids.shape[1]:
        rows = replace(rows, ids=_served_ids(data), unseen=None)
    if settings.half_life and data.split_by == "time" and rows.times is not None:
        times = known_times(rows.times[:])
        first, last = usual_period(times)
        factors = np.exp2((times.clip(first, last) - last) / (settings.half_life * (last - first) or 1))
        rows = replace(rows, weights=(weights_of(rows) * factors / factors.mean()).astype(np.float32))
    elif settings.half_life and not is_warm_start:  # an update's rows may all be of one day
        raise UnsuitableModelError("train.half_life needs rows that are split by time. Remove the key.")
    if rows is data.train:
        return data
    return replace(data, train=rows, cache=data.cache and data.cache / f"learnt-{settings.half_life}")


def _served_ids(data: TrainingData) -> NDArray[np.int32]:
    """Early in a log every value is new. So no more are hidden than are new in its last rows."""
    rows, unseen = data.train, data.train.unseen
    assert unseen is not None

    def share(first: int) -> NDArray[np.float64]:
        step = max(CELLS_PER_CHUNK // rows.ids.shape[1], 1)
        counts = [unseen[start : start + step].sum(0) for start in range(first, len(rows), step)]
        return np.sum(counts, 0) / (len(rows) - first)

    def hidden_shares() -> NDArray[np.float64]:
        lately = share(int(len(rows) * (1 - _LAST_SHARE)))
        return np.minimum(lately / np.maximum(share(0), 1 / len(rows)), _MOST_HIDDEN)

    shares = cached_array(data, "hidden-shares-v1", hidden_shares)
    draws = np.random.default_rng(0).random((len(rows), 1))  # one for a row, so an item goes with its author
    return side_by_side(
        lambda index: [rows.ids[index] * ~(unseen[index] & (draws[index] < shares))],
        len(rows),
        rows.ids.shape[1],
        np.int32,
    )
