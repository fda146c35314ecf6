"""The `model` section: a network assembled from blocks, or trees."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from autoctr.config.base import Settings, Width, by_kind, mistake
from autoctr.config.blocks.base import Chain
from autoctr.config.embedding import EmbeddingConfig, FeaturesConfig
from autoctr.config.train import KEYS_FOR_ALL_MODELS, TrainConfig


class PlainHead(Settings):
    kind: Literal["sum", "learned_sum", "mean_logit", "mean_probability"] = "sum"


class BilinearHead(Settings):
    kind: Literal["bilinear"] = "bilinear"
    chunks: Width = 1


class NoTowerLoss(Settings):
    kind: Literal["none"] = "none"


class FixedLoss(Settings):
    kind: Literal["fixed"] = "fixed"
    weight: float = Field(0.5, gt=0)


class AdaptiveLoss(Settings):
    kind: Literal["adaptive"] = "adaptive"
    detach: bool = False  # False follows DCNv3's code, True its paper


class DistillLoss(Settings):
    kind: Literal["distill"] = "distill"


Head = Annotated[PlainHead | BilinearHead, by_kind(PlainHead, BilinearHead)]
TowerLoss = Annotated[
    NoTowerLoss | FixedLoss | AdaptiveLoss | DistillLoss,
    by_kind(NoTowerLoss, FixedLoss, AdaptiveLoss, DistillLoss),
]


class ContrastiveConfig(Settings):
    weight: float = Field(1.0, gt=0)  # of the distance between two masked views of a row
    alignment_weight: float = Field(0.01, ge=0)  # draws one field's vectors together
    uniformity_weight: float = Field(0.01, ge=0)  # turns different fields' vectors apart
    mask_rate: float = Field(0.5, gt=0, lt=1)
    rows: int = Field(64, ge=1)  # of each batch, at most, pass through the encoder


class StatisticsConfig(Settings):
    pairs: int = Field(0, ge=0, le=1000)  # of columns, at most, beside the columns themselves
    smoothing: float = Field(5.0, gt=0)  # a value's rate starts as if from so many average rows


class NetworkConfig(Settings):
    kind: Literal["network"] = "network"
    statistics: StatisticsConfig | None = None
    features: FeaturesConfig = FeaturesConfig()
    embedding: EmbeddingConfig | None = EmbeddingConfig()
    towers: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], Chain] = Field(min_length=1)
    head: Head = PlainHead()
    loss: TowerLoss = NoTowerLoss()
    contrastive: ContrastiveConfig | None = None
    pretrain: Literal["fm"] | None = None  # start the tables from a factorisation machine trained first

    @field_validator("towers", mode="before")
    @classmethod
    def _drop_absent_towers(cls, towers: Any) -> Any:
        if not isinstance(towers, Mapping):
            return towers
        return {name: chain for name, chain in towers.items() if chain is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        readers = [name for name, chain in self.towers.items() if chain[0].reads_input]
        if readers and self.embedding is None:
            raise mistake("embedding", f"cannot be null: tower '{readers[0]}' reads the embeddings.")
        if not readers and self.embedding is not None:
            raise mistake("embedding", "no tower reads the embeddings. Write `embedding: null`.")
        for name, chain in self.towers.items():
            if not all(step.reads_input for step in chain[1:]):
                raise mistake(f"towers.{name}", "a block with its own table must come first in its chain.")
        self.refuse_unused("pretrain contrastive", unless=bool(readers), needs="an embedding")
        self.refuse_unused("head", unless=len(self.towers) > 1, needs="a second tower")
        self.refuse_unused(
            "loss", unless=self.head.kind.startswith("mean"), needs="head mean_logit or mean_probability"
        )
        if self.head.kind == "bilinear" and len(self.towers) != 2:
            raise mistake("head", f"the bilinear head joins two towers, and there are {len(self.towers)}.")
        return self


class _Trees(Settings):
    statistics: StatisticsConfig | None = None
    raw_ids: bool = True  # whether ids also enter as categories
    min_count: int = Field(10, ge=1)
    max_categories: int = Field(10_000, ge=2)  # per column, the most frequent first
    rounds: int = Field(1000, ge=1)
    patience: int = Field(30, ge=1)  # rounds without a better validation AUC
    max_depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.05, gt=0, le=1)
    min_child_weight: float = Field(5.0, ge=0)
    l2: float = Field(10.0, ge=0)
    row_share: float = Field(0.8, gt=0, le=1)
    column_share: float = Field(0.6, gt=0, le=1)
    max_rows: int = Field(2_000_000, ge=100)  # trees hold their rows in memory, so large logs are sampled
    bins: int = Field(256, ge=2, le=1024)  # the split points of a number

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("raw_ids", unless=self.statistics is not None, needs="statistics")
        self.refuse_unused("min_count max_categories", unless=self.raw_ids, needs="raw_ids")
        return self


class GBDTConfig(_Trees):
    kind: Literal["gbdt"] = "gbdt"


class GBDTLRConfig(_Trees):
    kind: Literal["gbdt_lr"] = "gbdt_lr"
    lr_share: float = Field(0.5, gt=0, lt=1)  # of the training rows, kept from the trees for the regression
    lr_c: float = Field(0.01, gt=0)  # scikit-learn's C: smaller regularises more


TreesConfig = GBDTConfig | GBDTLRConfig


class Recipe(Settings):
    """One model and how to train it."""

    model: Annotated[
        NetworkConfig | TreesConfig, by_kind(NetworkConfig, GBDTConfig, GBDTLRConfig, default="network")
    ]
    train: TrainConfig = TrainConfig()

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        refuse_idle_training(self.model.kind, self.train)
        return self


class Member(Recipe):
    weight: float = Field(1.0, gt=0)


class EnsembleConfig(Settings):
    kind: Literal["ensemble"] = "ensemble"
    members: tuple[Member, ...] = Field(min_length=2, max_length=64)


ModelConfig = Annotated[
    NetworkConfig | TreesConfig | EnsembleConfig,
    by_kind(NetworkConfig, GBDTConfig, GBDTLRConfig, EnsembleConfig, default="network"),
]


def training_keys(kind: str) -> set[str]:
    """The `train` keys that a kind of model uses."""
    return set({"network": TrainConfig.model_fields, "ensemble": ()}.get(kind, KEYS_FOR_ALL_MODELS))


def refuse_idle_training(kind: str, train: TrainConfig) -> None:
    for key in sorted(train.model_dump(exclude_defaults=True).keys() - training_keys(kind)):
        if kind == "ensemble":
            raise mistake(f"train.{key}", "has no effect on an ensemble. Set it in each member's `train`.")
        raise mistake(f"train.{key}", "is for networks. Trees take their settings under `model`.")
