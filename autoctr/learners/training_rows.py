"""The last step before a network or trees learn rows that are split by time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from autoctr.config.train import TrainConfig
from autoctr.data.schema import UNKNOWN
from autoctr.data.store import check_room
from autoctr.data.timeline import known_times, usual_period
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.storage import CELLS_PER_CHUNK, cached_folder
from autoctr.metrics.scores import weights_of

_LAST_SHARE = 0.2
_MOST_HIDDEN = 0.5  # of the new values' rows. The newest items have no others, and will be served next


def as_learnt(data: TrainingData, settings: TrainConfig, *, is_warm_start: bool) -> TrainingData:
    """Values that were new at a row's cutoff get the unknown id, and recent rows may get more weight.

    Transforms come before this, since they count every value under its own id.
    """
    rows = data.train
    if rows.unseen is not None and rows.ids.shape[1]:
        ids = cached_folder(
            data,
            "served-ids-v2",
            lambda folder: _write_ids(data, folder / "ids.npy"),
            lambda folder: np.load(folder / "ids.npy", mmap_mode="r"),
        )
        rows = replace(rows, ids=ids, unseen=None)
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


def _write_ids(data: TrainingData, path: Path) -> None:
    """Early in a log every value is new. So no more are hidden than are new in its last rows."""
    rows = data.train
    assert rows.unseen is not None
    step = max(CELLS_PER_CHUNK // rows.ids.shape[1], 1)
    spans = [slice(start, start + step) for start in range(0, len(rows), step)]
    overall = sum(rows.unseen[span].sum(0) for span in spans) / len(rows)
    lately = rows.unseen[int(len(rows) * (1 - _LAST_SHARE)) :].mean(0)
    shares = np.minimum(lately / np.maximum(overall, 1 / len(rows)), _MOST_HIDDEN)
    draws = np.random.default_rng(0).random((len(rows), 1))  # one for a row, so an item goes with its author
    check_room(path.parent, rows.ids.nbytes)
    ids = np.lib.format.open_memmap(path, "w+", np.int32, rows.ids.shape)
    for span in spans:
        ids[span] = np.where(rows.unseen[span] & (draws[span] < shares), UNKNOWN, rows.ids[span])
    ids.flush()
