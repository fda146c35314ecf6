"""When a trial is given up."""

import optuna

from autoctr.space.settings import SearchConfig

_LONGEST_RUN = 30  # validations; sets the number of Hyperband's brackets


def make_pruner(settings: SearchConfig, steps_per_validation: int) -> optuna.pruners.BasePruner:
    first = settings.prune_from * steps_per_validation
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
            return optuna.pruners.HyperbandPruner(first, max(first, _LONGEST_RUN * steps_per_validation))
        case "none":
            return optuna.pruners.NopPruner()
