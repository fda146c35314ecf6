"""The `train` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import Rate, Settings, mistake

KEYS_FOR_ALL_MODELS = frozenset({"stop_on", "sample_rows", "seed", "threads", "device"})  # others: networks
Metric = Literal["auc", "logloss", "group_auc"]
METRIC_NAMES = {"auc": "AUC", "logloss": "logloss", "group_auc": "per-group AUC"}
Device = Literal["auto", "cpu", "cuda"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class CowClipConfig(Settings):
    ratio: float = Field(1.0, gt=0)
    floor: float = Field(1e-5, gt=0)
    base_batch_size: int = Field(1024, ge=1)  # the batch that learning_rate and embedding_l2 were tuned for


class TrainConfig(Settings):
    learning_rate: float = Field(2e-3, gt=0)
    batch_size: int = Field(512, ge=2)
    embedding_l2: float = Field(1e-4, ge=0)
    embedding_update: Literal["dense", "lazy"] = "dense"
    cowclip: CowClipConfig | None = None
    clip_norm: float = Field(10.0, gt=0)
    unknown_rate: Rate = 0.002  # share of training cells hidden, so that every unknown slot is trained
    epochs: float = Field(100, gt=0)
    validate_every: int = Field(1_000_000, ge=100)  # rows, at most; also at the end of each epoch
    decay: float = Field(0.1, gt=0, le=1)  # multiplies the learning rate after a validation with no gain
    patience: int = Field(2, ge=1)
    grace_steps: int = Field(150, ge=0)  # no decay or stop this early: many networks start on a plateau
    average: float = Field(0, ge=0)  # validate and keep the weights' running average over so many validations
    stop_on: Metric = "auc"
    sample_rows: Annotated[int, Field(ge=100)] | None = None  # train on only this many rows
    seed: Seed = 0
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    precision: Literal["auto", "float32", "bf16"] = "auto"
    device: Device = "auto"

    @property
    def batch_growth(self) -> float:
        """The factor that CowClip's large-batch rule scales by."""
        return self.batch_size / self.cowclip.base_batch_size if self.cowclip else 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Below this bound an absent id's gradient is never clipped, which the one-pass update relies on.
        if self.cowclip and self.embedding_l2 * self.batch_growth > self.cowclip.ratio:
            raise mistake("embedding_l2", "times the batch growth must not exceed cowclip.ratio. Lower it.")
        return self
