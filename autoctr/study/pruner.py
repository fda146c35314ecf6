"""When a trial is stopped early."""

import math

import optuna

from autoctr.space.settings import SearchConfig
from autoctr.space.space import Space

_LONGEST_RUN = 30  # validations; sets the number of Hyperband's brackets


def steps_per_validation(space: Space, train_rows: int, rows_per_step: int) -> int:
    rows = space.sample_rows or train_rows
    intervals = math.ceil(rows / space.at({}).config.train.validate_every)
    return max(rows // intervals // rows_per_step, 1)


def make_pruner(settings: SearchConfig, interval: int) -> optuna.pruners.BasePruner:
    """`interval` is the number of steps from one validation to the next."""
    first = settings.prune_from * interval
    match settings.pruner:
        case "percentile":
            return optuna.pruners.PercentilePruner(
                100 - settings.prune_below, n_startup_trials=4, n_min_trials=3
            )
        case "median":
            return optuna.pruners.MedianPruner()
        case "halving":
            return optuna.pruners.SuccessiveHalvingPruner(first, reduction_factor=3)
        case "hyperband":
            return optuna.pruners.HyperbandPruner(first, max(first, _LONGEST_RUN * interval))
        case "none":
            return optuna.pruners.NopPruner()
