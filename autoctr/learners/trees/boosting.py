"""XGBoost alone, and XGBoost's leaves into a logistic regression (He et al. 2014)."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xgboost
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy.special import logit

from autoctr.config.config import Config
from autoctr.config.model import TreesConfig
from autoctr.config.train import GROUP_METRICS, TrainConfig
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData, spread_over
from autoctr.errors import UnsuitableModelError
from autoctr.features.position import first_effects, positions_of
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.checkpoints import Checkpoint, as_tensor, prefixed, under
from autoctr.learners.hardware import pick_device, warn_once
from autoctr.learners.neural.sizing import refuse_over
from autoctr.learners.options import FitOptions
from autoctr.learners.trees.features import TreeFeatures
from autoctr.learners.trees.leaf_regression import (
    Regression,
    fit_regression,
    update_regression,
    zero_regression,
)
from autoctr.learners.trees.objective import Loss, PositionLoss
from autoctr.learners.trees.serialisation import booster_from_bytes, booster_to_bytes
from autoctr.learners.trees.threads import tree_threads
from autoctr.metrics.scores import Floats, measure_rows, score_of, score_of_logits
from autoctr.resources import available_memory

_TREES, _REGRESSION = "trees.ubj", "leaf_weights.safetensors"
_POSITIONS = "positions.safetensors"
_MOST_CELLS = 200_000_000
_BYTES_PER_CELL = 20  # in XGBoost and the copies on the way to it


class TreeModel(Model):
    """With `regression`, the logit is its intercept plus leaf_weights[tree, node] over the trees.

    With `position_effects`, that of the row's position is added.
    """

    def __init__(
        self,
        booster: xgboost.Booster,
        features: TreeFeatures,
        regression: Regression | None,
        negative_rate: float,
        position_effects: Floats | None = None,
    ) -> None:
        super().__init__(negative_rate)
        self.booster, self.features, self.regression = booster, features, regression
        self.position_effects = position_effects

    @property
    @tree_threads()
    def parameter_count(self) -> int:
        """The leaves, plus the intercept."""
        return 1 + sum(tree.count("leaf=") for tree in self.booster.get_dump())

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        logits, effects = self._of_trees(rows), self.position_effects
        return logits if effects is None else logits + effects[positions_of(rows)]

    @tree_threads()
    def _of_trees(self, rows: Rows) -> NDArray[np.floating]:
        matrix = self.features.matrix(rows)
        if self.regression is None:
            return self.booster.predict(matrix, output_margin=True)
        nodes = _leaf_nodes(self.booster, matrix)
        return (
            self.regression["leaf_weights"][np.arange(nodes.shape[1]), nodes].sum(1)
            + self.regression["intercept"]
        )

    @tree_threads()
    def save(self, folder: Path) -> None:
        (folder / _TREES).write_bytes(booster_to_bytes(self.booster))
        if self.regression is not None:
            (folder / _REGRESSION).write_bytes(save(self.regression))
        if self.position_effects is not None:
            (folder / _POSITIONS).write_bytes(save({"effects": self.position_effects}))

    @classmethod
    @tree_threads()
    def load(cls, folder: Path, config: Config, schema: Schema, negative_rate: float) -> "TreeModel":
        assert isinstance(config.model, TreesConfig)
        regression = load_file(folder / _REGRESSION) if config.model.kind == "gbdt_lr" else None
        booster = booster_from_bytes((folder / _TREES).read_bytes())
        effects = load_file(folder / _POSITIONS)["effects"] if schema.positions else None
        return cls(booster, TreeFeatures(config.model, schema), regression, negative_rate, effects)


class _Stopping(xgboost.callback.EarlyStopping):
    """Stops when the validation metric stalls or time runs out, having noted the best round either way."""

    def __init__(self, patience: int, monitor: Monitor, *, maximize: bool) -> None:
        super().__init__(rounds=patience, maximize=maximize)
        self.monitor, self.ran_out = monitor, False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        stalled = super().after_iteration(model, epoch, evals_log)
        latest = [*evals_log["valid"].values()][-1][-1]
        self.monitor.on_boosting_round(latest if self.maximize else -latest)
        self.ran_out = not stalled and (self.monitor.out_of_time() or self.monitor.may_keep_partial())
        return stalled or self.ran_out


class _TimeCheck(xgboost.callback.TrainingCallback):
    """Abandons a run that follows a schedule, since a part of it would be another model."""

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self.monitor = monitor

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self.monitor.check_time()
        return False


def fit_trees(config: Config, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
    """Only the finished model gets a checkpoint: XGBoost cannot resume its random state."""
    assert isinstance(config.model, TreesConfig)
    features, asked = TreeFeatures(config.model, data.schema), config
    if saved := options.load():
        booster = booster_from_bytes(saved.tensors["trees"].numpy().tobytes())
        regression = {name: one.numpy().copy() for name, one in under("regression", saved.tensors).items()}
        effects = np.array(saved.facts["position_effects"]) if data.schema.positions else None
        model, rounds = (
            TreeModel(booster, features, regression or None, data.negative_rate, effects),
            saved.facts["rounds"],
        )
    else:
        model, rounds, config = _train(config, features, data, monitor, options)
        if options.checkpoints:
            weights = {name: torch.from_numpy(one) for name, one in (model.regression or {}).items()}
            tensors = {"trees": as_tensor(booster_to_bytes(model.booster))} | prefixed("regression", weights)
            listed = None if model.position_effects is None else model.position_effects.tolist()
            options.save(Checkpoint({"rounds": rounds, "position_effects": listed}, tensors))
    logits = model.logits(data.valid)
    valid = measure_rows(logits, data.valid)
    return Fit(model, config, valid, logits, Schedule(rounds), is_cut_short=config != asked)


def _train(
    config: Config, features: TreeFeatures, data: TrainingData, monitor: Monitor, options: FitOptions
) -> tuple[TreeModel, int, Config]:
    """The model, the rounds that it keeps of this run, and the config that gives it."""
    settings, start = config.model, options.start
    assert isinstance(settings, TreesConfig) and (start is None or isinstance(start, TreeModel))
    if start and options.schedule and not options.schedule.length:
        return start, 0, config
    sample = _sample(data.train, _most_rows(settings, data), config.train)
    needed = len(sample) * data.train.width * _BYTES_PER_CELL
    refuse_over(needed, available_memory(), f"trees on {len(sample):,} rows", "Lower model.max_rows.")
    # Leaves fitted to a row's own label would look too good to the regression, so it gets other rows.
    held_out = round(len(sample) * settings.lr_share) if settings.kind == "gbdt_lr" else 0
    if start and start.regression:  # as in He et al., the trees stay and the regression follows the new rows
        booster, effects, rounds, held_out = start.booster, start.position_effects, 1, len(sample)
    else:
        booster, effects, config = _boost(config, features, data, sample[held_out:], monitor, options)
        rounds = booster.num_boosted_rounds() - (start.booster.num_boosted_rounds() if start else 0)
    regression = None
    if settings.kind == "gbdt_lr":
        rows = _stage_rows(data.train, sample[:held_out])
        nodes = _leaf_nodes(booster, features.matrix(rows))
        if start or effects is not None or rows.offsets is not None:
            earlier = (start.regression if start else None) or zero_regression(booster)
            regression, effects = update_regression(earlier, nodes, rows, settings.lr_c, effects)
        else:
            regression = fit_regression(booster, nodes, rows, settings.lr_c)
    model = TreeModel(booster, features, regression, data.negative_rate, effects)
    if start and not options.schedule:
        before, after = (score_of(one.evaluate(data.valid), config.train.stop_on) for one in (start, model))
        if after <= before:
            return start, 0, config
    return model, rounds, config


def _most_rows(settings: TreesConfig, data: TrainingData) -> int:
    return min(settings.max_rows, _MOST_CELLS // data.train.width)


def _sample(rows: Rows, most: int, settings: TrainConfig) -> NDArray[np.int64]:
    """Row numbers in a random order. A listwise loss gets them request by request."""
    random = np.random.default_rng(settings.seed)
    if not settings.listwise:
        return random.choice(len(rows), min(len(rows), most), replace=False)
    assert rows.requests is not None
    requests = np.unique(rows.requests, return_inverse=True)[1]
    return np.argsort(random.permutation(requests.max() + 1)[requests], kind="stable")[:most]


def _boost(
    config: Config,
    features: TreeFeatures,
    data: TrainingData,
    sample: NDArray[np.int64],
    monitor: Monitor,
    options: FitOptions,
) -> tuple[xgboost.Booster, Floats | None, Config]:
    """The trees, the positions' effects if there are any, and the config that gives them."""
    settings = config.model
    assert isinstance(settings, TreesConfig)
    rows = _stage_rows(data.train, sample)
    if options.start:
        rows = features.with_last_categories(rows)
    # A warm start's trees split between the edges of other bins, so they need the numbers themselves.
    boosted = features.matrix(rows, None if options.start else settings.bin_rows)
    objective = _objective(rows, config.train, data, options.start)
    parameters = _parameters(settings, config, boosted.num_col())
    if count := len(data.schema.monotone):  # they are the last columns
        parameters["monotone_constraints"] = (0,) * (boosted.num_col() - count) + (1,) * count
    earlier = options.start.booster if isinstance(options.start, TreeModel) else None
    rate = float(np.average(rows.clicks, weights=rows.weights).clip(1e-6, 1 - 1e-6))
    rate = base_score(earlier) if earlier else rate
    # XGBoost finds this itself only for its own objectives, and without margins.
    if (config.train.listwise or rows.offsets is not None) and not earlier:
        parameters["base_score"] = rate
    _start_from_offsets(boosted, rows, rate)
    del rows
    effects = objective.effects if isinstance(objective, PositionLoss) else None
    if options.schedule:
        rounds, callbacks = options.schedule.length, [_TimeCheck(monitor)]
        booster = xgboost.train(
            parameters, boosted, rounds, obj=objective, callbacks=callbacks, xgb_model=earlier
        )
    else:
        watched_rows = data.valid[spread_over(data.valid, _most_rows(settings, data))]
        _start_from_offsets(watched := features.matrix(watched_rows), watched_rows, rate)
        # The trees learn the downsampled click rate, and the validation rows have the true one.
        shift = math.log(data.negative_rate) if config.train.stop_on == "logloss" else 0

        def own_metric(scores: NDArray[Any], _: xgboost.DMatrix) -> tuple[str, float]:
            if effects:
                scores = scores + effects[-1][positions_of(watched_rows)]
            elif shift and not objective:  # with our own objective, the scores are margins already
                scores = logit(scores.astype(np.float64).clip(1e-9, 1 - 1e-9))
            score = score_of_logits(scores + shift, watched_rows, config.train.stop_on)
            return "own", 0.5 if np.isnan(score) else abs(score)

        stopping = _Stopping(settings.patience, monitor, maximize=config.train.stop_on != "logloss")
        booster = xgboost.train(
            parameters,
            boosted,
            settings.rounds,
            evals=[(watched, "valid")],
            obj=objective,
            custom_metric=own_metric if effects or shift or config.train.stop_on in GROUP_METRICS else None,
            callbacks=[stopping],
            verbose_eval=False,
            xgb_model=earlier,
        )
        if stopping.ran_out:
            shortened = settings.model_copy(update={"rounds": booster.num_boosted_rounds()})
            config = config.model_copy(update={"model": shortened})
        booster = booster[: booster.best_iteration + 1]
    booster.set_param({"device": "cpu"})
    rounds = booster.num_boosted_rounds() - (earlier.num_boosted_rounds() if earlier else 0)
    return booster, effects[rounds] if effects else None, config


def base_score(booster: xgboost.Booster) -> float:
    """The probability that the trees start from."""
    return float(
        json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"].strip("[]")
    )


def _start_from_offsets(matrix: xgboost.DMatrix, rows: Rows, rate: float) -> None:
    """A matrix's margins replace the base score, which scoring will add."""
    if rows.offsets is not None:
        matrix.set_base_margin(logit(rate) + rows.offsets)


def _objective(rows: Rows, settings: TrainConfig, data: TrainingData, start: Model | None) -> Loss | None:
    if not data.schema.positions:
        return Loss(rows, settings.listwise) if settings.listwise else None
    earlier = start.position_effects if isinstance(start, TreeModel) else None
    return PositionLoss(rows, settings.listwise, first_effects(data) if earlier is None else earlier)


def _parameters(settings: TreesConfig, config: Config, columns: int) -> dict[str, Any]:
    on_gpu = pick_device(config.train.device).type == "cuda" and xgboost.build_info()["USE_CUDA"]
    if config.train.device == "cuda" and not on_gpu:
        warn_once(
            "This XGBoost was built without CUDA, so trees train on the CPU. "
            "To use the GPU, install the package xgboost in place of xgboost-cpu."
        )
    return {
        "objective": "binary:logistic",
        "eval_metric": "auc" if config.train.stop_on == "auc" else "logloss",
        "max_bin": settings.bins,
        "tree_method": "hist",
        "max_depth": settings.max_depth,
        "eta": settings.learning_rate,
        "min_child_weight": settings.min_child_weight,
        "lambda": settings.l2,
        "subsample": settings.row_share,
        # XGBoost rounds down, and a tree with fewer than two columns can learn no interaction.
        "colsample_bytree": min(1.0, max(settings.column_share, 2.5 / columns)),
        "seed": config.train.seed,
        "device": "cuda" if on_gpu else "cpu",
    }


def _stage_rows(train: Rows, sample: NDArray[np.int64]) -> Rows:
    rows = train[np.sort(sample)]
    if not 0 < rows.clicks.sum() < len(rows):
        raise UnsuitableModelError(
            f"the {len(rows):,} rows drawn for one stage hold a single class. Use more rows."
        )
    if rows.weights is None:
        return rows
    # With mean 1, the weights' unit does not change what min_child_weight, l2 and lr_c mean.
    return replace(rows, weights=rows.weights / float(rows.weights.mean(dtype=np.float64) or 1))


def _leaf_nodes(booster: xgboost.Booster, matrix: xgboost.DMatrix) -> NDArray[np.int32]:
    """[N,trees] node numbers. A single tree comes back without its axis."""
    return booster.predict(matrix, pred_leaf=True).reshape(matrix.num_row(), -1).astype(np.int32)
