"""The `model` section: a network assembled from blocks, or trees."""

from collections.abc import Collection, Mapping
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializeAsAny,
    TypeAdapter,
    WrapValidator,
    field_validator,
    model_validator,
)

from autoctr.config.base import Settings, Width, by_kind, mistake, pick_variant
from autoctr.config.blocks.base import BlockConfig, Chain
from autoctr.config.embedding import EmbeddingConfig, FeaturesConfig
from autoctr.config.finish import MOST_FOLDS
from autoctr.config.outcomes import OutcomesConfig
from autoctr.config.train import KEYS_FOR_ADAM, KEYS_FOR_ALL_MODELS, TrainConfig
from autoctr.config.transforms import TRANSFORM_CONFIGS, RecencyConfig, StatisticsConfig, TransformConfig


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


class SelfEnsembleLoss(Settings):
    kind: Literal["self_ensemble"] = "self_ensemble"


Head = Annotated[PlainHead | BilinearHead, by_kind(PlainHead, BilinearHead)]
TowerLoss = Annotated[
    NoTowerLoss | FixedLoss | AdaptiveLoss | DistillLoss | SelfEnsembleLoss,
    by_kind(NoTowerLoss, FixedLoss, AdaptiveLoss, DistillLoss, SelfEnsembleLoss),
]


class ContrastiveConfig(Settings):
    weight: float = Field(1.0, gt=0)  # of the distance between two masked views of a row
    alignment_weight: float = Field(0.01, ge=0)  # pulls the vectors of one field together
    uniformity_weight: float = Field(0.01, ge=0)  # pushes the vectors of different fields apart
    mask_rate: float = Field(0.5, gt=0, lt=1)
    rows: int = Field(64, ge=1)  # the most rows of a batch that pass through the encoder


MODEL_CONFIGS: dict[str, type["ModelSettings"]] = {}


class ModelSettings(Settings):
    """The base of every `model` section. A subclass that gives `kind` a default can be named in configs."""

    training_keys: ClassVar[frozenset[str]] = KEYS_FOR_ALL_MODELS  # the `train` keys that it uses
    warm_start_keys: ClassVar[frozenset[str]] = frozenset()  # its own keys that `train --from` may change
    learns_labels_together: ClassVar[bool] = False  # or else each of several labels gets its own model
    learns_position: ClassVar[bool] = False  # whether it has a tower for `data.position`
    learns_offset: ClassVar[bool] = False  # whether training adds `Rows.offsets` to its logits
    keeps_monotone: ClassVar[bool] = False  # whether it reads `Rows.monotone`, and never falls as they rise
    length_unit: ClassVar[str] = "round"  # of training

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in get_annotations(cls):
            MODEL_CONFIGS[cls.model_fields["kind"].default] = cls

    @property
    def is_shallow(self) -> bool:
        """Whether `train.optimizer: adagrad` can train it."""
        return False

    @property
    def transforms(self) -> tuple[TransformConfig, ...]:
        """Those that are switched on, in the order of their fields."""
        return tuple(value for _, value in self if isinstance(value, TransformConfig))

    def describe(self) -> str:
        """A few words for a leaderboard, such as "cross(full, exp)×3 + mlp×2"."""
        return str(type(self).model_fields["kind"].default)


@cache
def _named(config: Any) -> TypeAdapter[dict[str, TransformConfig]]:
    """Validates settings under their name, so that a mistake's place includes it."""
    return TypeAdapter(dict[str, config])


class SingleModelSettings(ModelSettings):
    """Any registered transform is a key too. Those that are no field below are kept only while on."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, SerializeAsAny[TransformConfig]] = Field(init=False)

    statistics: StatisticsConfig | None = None
    recency: RecencyConfig | None = None

    @classmethod
    def known_keys(cls) -> Collection[str]:
        return cls.model_fields | TRANSFORM_CONFIGS

    @model_validator(mode="before")
    @classmethod
    def _read_transforms(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        value = dict(value)
        # Sorted, since a model's weights follow the order of its transforms.
        for name in sorted(value.keys() & TRANSFORM_CONFIGS.keys() - cls.model_fields.keys()):
            if (settings := value.pop(name)) is not None:
                value |= _named(TRANSFORM_CONFIGS[name]).validate_python({name: settings})
        return value

    def describe(self) -> str:
        inputs = " and ".join(one.describe() for one in self.transforms)
        return self._architecture() + (inputs and f" with {inputs}")

    def _architecture(self) -> str:
        return super().describe()


class TeacherConfig(Settings):
    """A blend that is trained first. The network also learns its probabilities, on synthetic rows."""

    members: tuple["Member", ...] = Field(min_length=1, max_length=64)
    rows: int = Field(200_000, ge=1, le=100_000_000)  # synthetic ones


class NetworkConfig(SingleModelSettings):
    training_keys = frozenset(TrainConfig.model_fields)
    learns_labels_together = learns_position = learns_offset = True
    length_unit = "epoch"

    kind: Literal["network"] = "network"
    features: FeaturesConfig = FeaturesConfig()
    embedding: EmbeddingConfig | None = EmbeddingConfig()
    towers: dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], Chain] = Field(min_length=1)
    head: Head = PlainHead()
    loss: TowerLoss = NoTowerLoss()
    contrastive: ContrastiveConfig | None = None
    outcomes: OutcomesConfig | None = None  # with several labels; None is a shared bottom
    pretrain: Literal["fm"] | None = None  # start the tables from a factorisation machine trained first
    teacher: TeacherConfig | None = None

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
        if self.outcomes and self.outcomes.sharing.kind in ("mmoe", "ple") and not readers:
            raise mistake("outcomes.sharing", "its gates read the embeddings, so some tower must too.")
        self.refuse_unused("head", unless=len(self.towers) > 1, needs="a second tower")
        if self.loss.kind == "self_ensemble":
            is_noisy = _has_dropout(self.model_dump(include={"towers", "outcomes"}))
            self.refuse_unused("loss", unless=is_noisy, needs="dropout in a tower")
        else:
            is_mean = self.head.kind.startswith("mean")
            self.refuse_unused("loss", unless=is_mean, needs="head mean_logit or mean_probability")
        if self.head.kind == "bilinear" and len(self.towers) != 2:
            raise mistake("head", f"the bilinear head joins two towers, and there are {len(self.towers)}.")
        return self

    @property
    def is_shallow(self) -> bool:
        steps = [step for chain in self.towers.values() for step in chain]
        blocks, embedding = sorted(step.block for step in steps), self.embedding or EmbeddingConfig()
        return (
            blocks in (["linear"], ["fm", "linear"], ["fwfm", "linear"], ["ffm", "linear"])
            and all(getattr(step, "output", "logit") == "logit" for step in steps)
            and len(steps) == len(self.towers)
            and self.head.kind == "sum"
            and embedding.pooling.kind == embedding.history.kind == "mean"
            and not (embedding.skip_crosses or self.contrastive or self.pretrain or self.outcomes)
        )

    def _architecture(self) -> str:
        towers = (" > ".join(map(_describe_block, chain)) for chain in self.towers.values())
        history = self.embedding.history.kind if self.embedding else "mean"
        prefixes = ["" if history == "mean" else history, self.outcomes and self.outcomes.describe()]
        return "".join(f"{prefix}: " for prefix in prefixes if prefix) + " + ".join(towers)


def _has_dropout(value: Any) -> bool:
    if isinstance(value, Mapping):
        return (
            bool(value.get("dropout")) or value.get("mask") == "bernoulli" or _has_dropout([*value.values()])
        )
    return isinstance(value, list | tuple) and any(map(_has_dropout, value))


def _describe_block(block: BlockConfig) -> str:
    keys = block.model_dump()
    keys |= keys.get("explicit", {})
    details = [keys[key]["kind"] for key in ("weight", "router") if isinstance(keys.get(key), dict)]
    details += ["exp"] if keys.get("crossing") == "exponential" else []
    depth = f"×{keys['depth']}" if "depth" in keys else ""
    return f"{block.block}({', '.join(details)}){depth}" if details else block.block + depth


class _Trees(SingleModelSettings):
    training_keys = KEYS_FOR_ALL_MODELS | {"listwise"}
    learns_position = learns_offset = True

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
    bin_rows: int | None = Field(None, ge=1000)  # the bins' edges come from so many rows; by default all

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("raw_ids", unless=self.statistics is not None, needs="statistics")
        self.refuse_unused("min_count max_categories", unless=self.raw_ids, needs="raw_ids")
        if not self.raw_ids and "crosses" in self.__pydantic_extra__:
            raise mistake("crosses", "these are ids, so they need raw_ids.")
        return self


class GBDTConfig(_Trees):
    keeps_monotone = True
    warm_start_keys = frozenset(_Trees.model_fields) - {
        *TRANSFORM_CONFIGS,
        "raw_ids",
        "min_count",
        "max_categories",
    }

    kind: Literal["gbdt"] = "gbdt"


class GBDTLRConfig(_Trees):
    warm_start_keys = frozenset({"lr_c", "max_rows"})

    kind: Literal["gbdt_lr"] = "gbdt_lr"
    lr_share: float = Field(0.5, gt=0, lt=1)  # of the training rows, kept from the trees for the regression
    lr_c: float = Field(0.01, gt=0)  # scikit-learn's C: smaller regularises more


TreesConfig = GBDTConfig | GBDTLRConfig


def _any_registered_kind(*, allow_ensemble: bool) -> WrapValidator:
    """The unions below name the built-in kinds for editors and mypy. Others are accepted too."""

    def validate(value: Any, _: Any) -> Any:
        kinds = {kind: one for kind, one in MODEL_CONFIGS.items() if allow_ensemble or kind != "ensemble"}
        return pick_variant(value, "kind", kinds, "network", is_open=True)

    return WrapValidator(validate)


class Member(Settings):
    """One model of an ensemble, and how to train it."""

    model: Annotated[SerializeAsAny[NetworkConfig | TreesConfig], _any_registered_kind(allow_ensemble=False)]
    train: TrainConfig = TrainConfig()
    weight: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        refuse_unused_training(self.model, self.train)
        return self


TeacherConfig.model_rebuild()
NetworkConfig.model_rebuild()


class EnsembleConfig(ModelSettings):
    training_keys = frozenset()
    learns_position = True

    kind: Literal["ensemble"] = "ensemble"
    members: tuple[Member, ...] = Field(
        min_length=2, max_length=64 * MOST_FOLDS
    )  # a bag's models are members

    def describe(self) -> str:
        return f"ensemble of {len(self.members)}"


ModelConfig = Annotated[
    SerializeAsAny[NetworkConfig | TreesConfig | EnsembleConfig], _any_registered_kind(allow_ensemble=True)
]


def used_training_keys(model: ModelSettings, train: TrainConfig) -> frozenset[str]:
    return model.training_keys if train.optimizer.kind == "adam" else model.training_keys - KEYS_FOR_ADAM


def refuse_unused_training(model: ModelSettings, train: TrainConfig) -> None:
    changed = {key for key, field in TrainConfig.model_fields.items() if getattr(train, key) != field.default}
    for key in sorted(changed - used_training_keys(model, train)):
        if isinstance(model, EnsembleConfig):
            raise mistake(f"train.{key}", "has no effect on an ensemble. Set it in each member's `train`.")
        if key in model.training_keys:
            raise mistake(f"train.{key}", "is for Adam. AdaGrad takes its settings under `train.optimizer`.")
        raise mistake(f"train.{key}", "is for networks. Trees take their settings under `model`.")
    if train.optimizer.kind == "adagrad" and not model.is_shallow:
        raise mistake(
            "train.optimizer",
            "adagrad trains a linear tower, alone or beside one of fm, fwfm and ffm, with mean pooling and "
            "the sum head, for one label at a time. Use adam for this model.",
        )
