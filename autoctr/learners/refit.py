"""Refitting: a validated run is repeated on more rows, for `search` and `train` alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from autoctr.config.config import Config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.training import TrainingData, spread_over
from autoctr.data.widening import widened_in_place
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model, Monitor
from autoctr.learners.fit import fit
from autoctr.learners.options import FitOptions

_CHECKED_ROWS = 1000


def widened(
    dataset: Dataset,
    data: DataConfig,
    tables: Mapping[str, Any],
    base: BaseEncoder | None = None,
    *,
    to_all_rows: bool = False,
) -> Dataset:
    """The log again, with the validation rows or all rows as training rows. `base` is a warm start's."""
    if not (base or to_all_rows) and (wider := widened_in_place(dataset)):
        return wider
    base = replace(base or BaseEncoder(dataset.encoder), trains_valid_rows=True, trains_all_rows=to_all_rows)
    wider = load_dataset(dataset.pinned(data), base, **tables)
    if wider.log_fingerprint != dataset.log_fingerprint and not to_all_rows:
        raise AutoCTRError("The log has changed during training, so its test rows have too. Use a copy.")
    return wider


def refit_model(
    config: Config, data: TrainingData, options: FitOptions, monitor: Monitor | None = None
) -> Model:
    """Follow `options.schedule`. A few training rows are scored, only to see that nothing overflows."""
    assert options.schedule is not None
    checked = data.train[spread_over(data.train, _CHECKED_ROWS)]
    return fit(config, replace(data, valid=checked), monitor, options).model
