"""Bagging: a model for each fold, trained on the other folds, and their mean calibrated out of fold.

Each model follows the schedule of a validated run, so it does not stop early on the fold that it scores.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autoctr.config.config import Config
from autoctr.data.training import TrainingData, at_true_rate
from autoctr.learners.base import Fit, Model, Monitor
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.fit import calibrated, fit
from autoctr.learners.options import FitOptions
from autoctr.metrics.scores import Floats, measure_rows


class Bag(NamedTuple):
    """One single model's folds."""

    models: Sequence[Model]
    logits: Floats  # [training rows], each from the model that did not train on it


def fit_fold(
    config: Config,
    data: TrainingData,
    fold: int,
    folds: int,
    options: FitOptions,
    monitor: Monitor | None = None,
) -> Fit:
    assert options.schedule is not None
    options = replace(options, stage=f"{options.stage}-fold-{fold}-of-{folds}")
    return fit(config.with_later_seed(fold), data.fold(fold, folds), monitor, options)


def out_of_fold(by_fold: Sequence[Floats], data: TrainingData) -> Floats:
    logits = np.empty(data.train.targets.shape)
    logits[np.argsort(data.fold_numbers(len(by_fold)), kind="stable")] = np.concatenate(by_fold)
    return logits


def join_bags(config: Config, bags: Sequence[Bag], data: TrainingData) -> Fit:
    """`bags` are of `config.singles()`. The fit's logits and metrics are out of fold."""
    weights, rows = [weight for _, weight in config.singles()], at_true_rate(data.train, data.negative_rate)
    model = EnsembleModel(
        [one for bag in bags for one in bag.models],
        [weight for _, weight in config.with_folds_as_members().members()],
    )
    logits = np.average([bag.logits for bag in bags], axis=0, weights=weights)
    return calibrated(Fit(model, config, measure_rows(logits, rows), logits), replace(data, valid=rows))


def fit_bagged(config: Config, data: TrainingData, options: FitOptions) -> Fit:
    assert config.folds
    bags = []
    for number, (single, _) in enumerate(config.singles()):
        own = options.part(number) if config.model.kind == "ensemble" else options
        fits = [fit_fold(single, data, fold, config.folds, own) for fold in range(config.folds)]
        bags.append(Bag([one.model for one in fits], out_of_fold([one.logits for one in fits], data)))
    return join_bags(config, bags, data)
