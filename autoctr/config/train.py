"""The `train` section."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import BARE_NAME, Rate, Settings, by_kind, mistake

# The other keys are for networks.
KEYS_FOR_ALL_MODELS = frozenset(
    {"stop_on", "calibrate", "sample_rows", "half_life", "seed", "threads", "device"}
)
KEYS_FOR_ADAM = frozenset(
    {"learning_rate", "batch_size", "embedding_l2", "embedding_update", "cowclip", "clip_norm"}
    | {"grace_steps", "average", "precision", "listwise"}
)
_LEAST_BATCH, _MOST_BATCH, _MOST_STEPS_PER_EPOCH = 512, 16_384, 500
LARGE_LOG = 2_000_000  # training rows
_ROWS_PER_VALIDATION, _MOST_VALIDATIONS_PER_EPOCH = 1_000_000, 4
_UNKNOWN_RATE, _UNKNOWN_RATE_BY_TIME = 0.002, 0.03
Metric = Literal["auc", "logloss", "group_auc", "ndcg", "mrr", "request_auc"]
# These rank within `data.group`, or else within requests. The last is for rows that have both.
GROUP_METRICS: tuple[Metric, ...] = ("group_auc", "ndcg", "mrr", "request_auc")
METRIC_NAMES = {
    "auc": "AUC",
    "logloss": "logloss",
    "group_auc": "per-group AUC",
    "ndcg": "NDCG",
    "mrr": "MRR",
    "request_auc": "per-request AUC",
}
Device = Literal["auto", "cpu", "cuda"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class CowClipConfig(Settings):
    ratio: float = Field(1.0, gt=0)
    floor: float = Field(1e-5, gt=0)
    base_batch_size: int = Field(1024, ge=1)  # the batch that learning_rate and embedding_l2 were tuned for


class AdamConfig(Settings):
    """Its settings stand directly under `train`."""

    kind: Literal["adam"] = "adam"


class AdaGradConfig(Settings):
    kind: Literal["adagrad"] = "adagrad"
    learning_rate: float = Field(0.1, gt=0)
    l2: float = Field(1.0, ge=0)  # against an epoch's summed loss, so it holds back rare values most
    occurrence_l2: float = Field(0.01, ge=0)  # on each weight, once for every row that uses it


class TrainConfig(Settings):
    optimizer: Annotated[AdamConfig | AdaGradConfig, by_kind(AdamConfig, AdaGradConfig)] = AdamConfig()
    learning_rate: float = Field(2e-3, gt=0)
    batch_size: Annotated[int, Field(ge=2)] | Literal["auto"] = "auto"
    embedding_l2: float = Field(1e-4, ge=0)
    embedding_update: Literal["dense", "lazy"] = "dense"
    cowclip: CowClipConfig | None = None
    clip_norm: float = Field(10.0, gt=0)
    # The share of training cells that are hidden, so that every unknown slot is trained.
    unknown_rate: Rate | Literal["auto"] = _UNKNOWN_RATE
    epochs: float = Field(100, gt=0)
    anneal_epochs: Annotated[float, Field(gt=0)] | None = None  # the rate falls linearly to 0, and stops
    validate_every: Annotated[int, Field(ge=100)] | Literal["auto"] = "auto"  # rows, at most
    shuffle: bool = True  # or else each epoch takes the rows in the log's order, and so ends on the newest
    decay: float = Field(0.1, gt=0, le=1)  # multiplies the learning rate after a validation with no gain
    patience: int = Field(2, ge=1)
    grace_steps: int = Field(150, ge=0)  # no decay or stop this early: many networks start on a plateau
    average: float = Field(0, ge=0)  # validate and keep the weights' running average over so many validations
    output_bias: Literal["base_rate", "zero"] = "base_rate"  # at the start
    listwise: float = Field(0, ge=0, lt=1)  # the share of the loss that ranks the rows of each request
    stop_on: Metric = "auc"
    calibrate: bool = True  # fit the logit's slope and intercept to held-out rows
    sample_rows: Annotated[int, Field(ge=100)] | None = None  # train on only this many rows
    # A row's weight halves with each such share of the training period that it lies in the past.
    half_life: Annotated[float, Field(ge=0.01)] | None = None
    seed: Seed = 0
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    precision: Literal["auto", "float32", "bf16"] = "auto"
    device: Device = "auto"

    @property
    def rows_per_batch(self) -> int:
        return _LEAST_BATCH if self.batch_size == "auto" else self.batch_size

    def batch_size_for(self, rows: int) -> int:
        """Each step passes over all tables, which grow with the log, so `auto` bounds an epoch's steps."""
        size = self.rows_per_batch
        if self.batch_size == "auto" and not self.cowclip:
            while size < _MOST_BATCH and rows > size * _MOST_STEPS_PER_EPOCH:
                size *= 2
        return size

    @property
    def hidden_share(self) -> float:
        return _UNKNOWN_RATE if self.unknown_rate == "auto" else self.unknown_rate

    def unknown_rate_for(self, *, is_split_by_time: bool) -> float:
        """Later rows bring new ids, such as articles. The unknown slots then decide many of the scores."""
        return (
            _UNKNOWN_RATE_BY_TIME if is_split_by_time and self.unknown_rate == "auto" else self.hidden_share
        )

    def validations_per_epoch(self, rows: int) -> int:
        """The validation rows grow with the log too, so `auto` bounds how often they are scored.

        An annealed run needs no validation to find its end, and on a large log none to be pruned.
        """
        if self.validate_every == "auto" and self.anneal_epochs and rows >= LARGE_LOG:
            return 1
        if self.validate_every == "auto":
            return min(math.ceil(rows / _ROWS_PER_VALIDATION), _MOST_VALIDATIONS_PER_EPOCH)
        return math.ceil(rows / self.validate_every)

    @property
    def batch_growth(self) -> float:
        """The factor that CowClip's large-batch rule scales by."""
        return self.rows_per_batch / self.cowclip.base_batch_size if self.cowclip else 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Below this bound an absent id's gradient is never clipped, which the one-pass update relies on.
        if self.cowclip and self.embedding_l2 * self.batch_growth > self.cowclip.ratio:
            raise mistake("embedding_l2", "times the batch growth must not exceed cowclip.ratio. Lower it.")
        return self


def names_adagrad(train: object) -> bool:
    """Whether a `train` section, as it was written, chooses AdaGrad."""
    optimizer = train.get("optimizer") if isinstance(train, Mapping) else None
    if isinstance(optimizer, Mapping):
        optimizer = optimizer.get("kind", optimizer.get(BARE_NAME))
    return optimizer == "adagrad"
