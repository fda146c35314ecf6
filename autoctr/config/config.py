"""A Config: one fully decided candidate."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from autoctr.config.base import Settings, mistake
from autoctr.config.data import DataConfig
from autoctr.config.document import Section, dump_yaml, nest, read_document, validate
from autoctr.config.finish import UNFINISHED, Bagging, Finish
from autoctr.config.joins import with_paths
from autoctr.config.locations import remote_location
from autoctr.config.model import (
    EnsembleConfig,
    Member,
    ModelConfig,
    refuse_unused_training,
    used_training_keys,
)
from autoctr.config.presets import expand_preset, merge_configs, preset_names
from autoctr.config.train import TrainConfig
from autoctr.errors import AutoCTRError, suggest
from autoctr.migrations.configs import migrated_config, with_plan_to_derive

FORMAT_VERSION = 3


def unknown_version(version: object) -> str:
    return f"format {version} is not known here ({FORMAT_VERSION} is). Upgrade autoctr."


class Config(Settings):
    version: int = FORMAT_VERSION
    data: DataConfig = DataConfig()
    model: ModelConfig
    train: TrainConfig = TrainConfig()
    finish: Finish = UNFINISHED

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if not 1 <= version <= FORMAT_VERSION:
            raise mistake("", unknown_version(version))
        return version

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        refuse_unused_training(self.model, self.train)
        if self.folds and any(one.train.sample_rows for one, _ in self.singles()):
            raise mistake("finish", "a bag trains on all rows. Use refit, or remove train.sample_rows.")
        return self

    def members(self) -> list[tuple["Config", float]]:
        """An ensemble's models as configs of their own, with their weights."""
        assert self.model.kind == "ensemble"
        return self._on_own_data(self.model.members)

    def teachers(self) -> list[tuple["Config", float]]:
        """Likewise the models of `model.teacher`, if there is one."""
        teacher = self.model.teacher if self.model.kind == "network" else None
        return self._on_own_data(teacher.members if teacher else ())

    def _on_own_data(self, members: Sequence[Member]) -> list[tuple["Config", float]]:
        return [(Config(data=self.data, model=one.model, train=one.train), one.weight) for one in members]

    @property
    def has_model_per_label(self) -> bool:
        """Trees and AdaGrad learn one label at a time. In an ensemble, that is up to each member."""
        together = self.model.learns_labels_together and self.train.optimizer.kind == "adam"
        return len(self.data.labels) > 1 and self.model.kind != "ensemble" and not together

    def for_one_label(self) -> Self:
        """The config of each of those models."""
        return self.model_copy(update={"data": DataConfig(monotone=self.data.monotone)})

    @property
    def uses_recency(self) -> bool:
        if self.model.kind == "ensemble":
            return any(member.model.recency for member in self.model.members)
        return self.model.recency is not None

    def singles(self) -> list[tuple["Config", float]]:
        """An ensemble's members, or else the one model. Neither has a `finish`."""
        return self.members() if self.model.kind == "ensemble" else [(self.with_finish(UNFINISHED), 1.0)]

    def with_each_single(self, change: Callable[["Config"], "Config"]) -> "Config":
        changed, weights = zip(*((change(one), weight) for one, weight in self.singles()), strict=True)
        return blend_of(changed, weights).with_finish(self.finish)

    def with_finish(self, finish: Finish) -> Self:
        return self.model_copy(update={"finish": finish})

    def with_later_seed(self, by: int) -> "Config":
        return self.with_each_single(lambda one: one.with_training(seed=(one.train.seed + by) % 2**31))

    @property
    def folds(self) -> int | None:
        return self.finish.folds if isinstance(self.finish, Bagging) else None

    def with_folds_as_members(self) -> "Config":
        """A bag as the plain ensemble that it is once trained: each member, fold after fold."""
        if not self.folds:
            return self
        listed = [
            (one.with_later_seed(n), weight) for one, weight in self.singles() for n in range(self.folds)
        ]
        return ensemble_of(*zip(*listed, strict=True))

    @property
    def is_calibrated(self) -> bool:
        """An ensemble gets a calibrator of its own if any member has one."""
        if self.model.kind == "ensemble":
            return any(member.train.calibrate for member in self.model.members)
        return self.train.calibrate

    @property
    def training_keys(self) -> frozenset[str]:
        """The `train` keys that have an effect."""
        return used_training_keys(self.model, self.train)

    def for_rows(self, rows: int, *, is_split_by_time: bool = False) -> Self:
        """With the batch size and the unknown rate decided, for this many training rows."""
        decided = {
            "batch_size": self.train.batch_size_for(rows),
            "unknown_rate": self.train.unknown_rate_for(is_split_by_time=is_split_by_time),
        }
        return self.with_training(**{key: one for key, one in decided.items() if key in self.training_keys})

    def with_training(self, **changes: Any) -> Self:
        return self.model_copy(update={"train": self.train.model_copy(update=changes)})

    def to_document(self) -> dict[str, Any]:
        """Plain data with every model and training default written out."""
        data = self.data.model_dump(mode="json", exclude_defaults=True) | {"seed": self.data.seed}
        finish = {} if self.finish == UNFINISHED else {"finish": _shorten(self.finish.model_dump())}
        return {"version": self.version, "data": data} | self._recipe() | finish

    def _recipe(self) -> dict[str, Any]:
        if self.model.kind == "ensemble":
            members = [{"weight": weight} | member._recipe() for member, weight in self.members()]
            return {"model": {"kind": "ensemble", "members": members}}
        model = self.model.model_dump(mode="json")
        if teacher := model.pop("teacher", None):
            members = [{"weight": weight} | member._recipe() for member, weight in self.teachers()]
            model["teacher"] = teacher | {"members": members}
        return {
            "model": _shorten({"kind": model.pop("kind")} | model),
            "train": _shorten(self.train.model_dump(mode="json", include=set(self.training_keys))),
        }

    def to_yaml(self) -> str:
        return dump_yaml(self.to_document())


def as_members(configs: Sequence[Config], weights: Sequence[float]) -> tuple[Member, ...]:
    pairs = zip(configs, weights, strict=True)
    return tuple(Member(model=one.model, train=one.train, weight=weight) for one, weight in pairs)


def ensemble_of(members: Sequence[Config], weights: Sequence[float]) -> Config:
    return Config(data=members[0].data, model=EnsembleConfig(members=as_members(members, weights)))


def blend_of(members: Sequence[Config], weights: Sequence[float]) -> Config:
    """Like `ensemble_of`, but one member stands for itself."""
    return ensemble_of(members, weights) if len(members) > 1 else members[0]


def _shorten(value: Any) -> Any:
    """Write `{kind: full}` as `full`."""
    if isinstance(value, dict):
        return value["kind"] if value.keys() == {"kind"} else {key: _shorten(v) for key, v in value.items()}
    return [_shorten(item) for item in value] if isinstance(value, list) else value


def build_config(document: Mapping[str, Any], overrides: Sequence[Section] = ()) -> Config:
    merged = with_plan_to_derive(expand_preset(document))
    for key in (key for key in ("search", "extends", "define") if key in merged):
        raise merged.error(key, key, "belongs in a space, which `autoctr search` takes. Remove it to train.")
    for override in overrides:
        model = override.get("model")
        if isinstance(model, str) or (isinstance(model, Mapping) and "preset" in model):
            merged = merged.without("model")
        merged = merge_configs(merged, expand_preset(override))
    model, train = merged.get("model"), merged.get("train")
    if isinstance(model, Mapping) and model.get("kind") == "ensemble" and isinstance(train, Section):
        # An ensemble has no seed of its own. Its members' seeds move together, so that they stay distinct.
        shift = validate(TrainConfig, train.without(*train.keys() - {"seed"}), "train").seed
        merged = Section(merged | {"train": train.without("seed")}, merged.origins)
        return migrated_config(validate(Config, merged)).with_later_seed(shift)
    return migrated_config(validate(Config, merged))


def read_with_data_paths(path: Path) -> Section:
    """Read a config or space. Its data paths count from its own folder."""
    document = read_document(path)
    data = document.get("data")
    for key in ("path", "valid", "test"):
        if isinstance(data, Section) and key in data:
            data[key] = _counted_from(path.absolute().parent, data[key])
    if isinstance(data, Section) and "joins" in data:
        data["joins"] = with_paths(data["joins"], lambda paths: _counted_from(path.absolute().parent, paths))
    return document


def _counted_from(folder: Path, paths: Any) -> Any:
    if isinstance(paths, list):
        return [_counted_from(folder, part) for part in paths]
    if not isinstance(paths, str):
        return paths
    return remote_location(paths) or str(folder / Path(paths).expanduser())


def load_config(source: str | Path, overrides: Sequence[Section] = ()) -> Config:
    """The Config in a YAML file, or a preset's."""
    path = Path(source)
    if path.is_file() or path.suffix:
        return build_config(read_with_data_paths(path), overrides)
    name = str(source).lower().replace("-", "_")
    if name not in preset_names():
        raise AutoCTRError(f"'{source}' is neither a file nor a preset. {suggest(name, preset_names())}")
    return build_config(nest("model.preset", name, ""), overrides)


def changes_from(reference: Config, config: Config) -> dict[str, Any]:
    """The dotted keys whose values differ, with None for those that are gone."""
    return _differences(reference.to_document(), config.to_document(), "")


def _differences(before: Any, after: Any, key: str) -> dict[str, Any]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return {} if before == after else {key: after}
    return {
        path: value
        for name in before | after
        for path, value in _differences(
            before.get(name), after.get(name), f"{key}.{name}".lstrip(".")
        ).items()
    }
