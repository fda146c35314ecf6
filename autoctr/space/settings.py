"""The `search` section of a space."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from autoctr.config.base import Settings, mistake
from autoctr.config.config import Config, build_config, load_config
from autoctr.config.finish import Folds
from autoctr.config.presets import preset_names
from autoctr.config.train import Metric, Seed
from autoctr.errors import suggest


def _known_preset(name: str) -> str:
    if name not in preset_names():
        raise mistake("", f"unknown preset '{name}'. {suggest(name, preset_names())}")
    return name


class StartConfig(Settings):
    name: str
    config: Config


def _read_start(value: Any) -> StartConfig:
    if isinstance(value, str):
        return StartConfig(name=_known_preset(value), config=load_config(value))
    if isinstance(value, Mapping) and len(value) == 1:
        ((name, document),) = value.items()
        if isinstance(document, Mapping) and document.keys() <= {"model", "train"}:
            return StartConfig(name=name, config=build_config(document))
    raise mistake("", "expected a preset's name, or a named config such as {wide: {model: ..., train: ...}}.")


def _read_switch(value: Any) -> Any:
    return ("auto" if value else "none") if isinstance(value, bool) else value


class SearchConfig(Settings):
    metric: Metric = "auc"
    max_parameters: Annotated[int, Field(ge=1)] | None = None
    max_megabytes: Annotated[float, Field(gt=0)] | None = None  # of the bundle on disk
    max_latency_ms: Annotated[float, Field(gt=0)] | None = None  # to score 100 encoded rows
    max_request_ms: Annotated[float, Field(gt=0)] | None = None  # to encode and score one request
    request_candidates: int = Field(200, ge=1, le=1024)

    baselines: tuple[Annotated[str, AfterValidator(_known_preset)], ...] = ("lr", "gbdt", "gbdt_lr")
    start_from: tuple[Annotated[StartConfig, BeforeValidator(_read_start)], ...] = ()
    sampler: Literal["local", "tpe", "random", "grid"] = "local"
    cover: Annotated[float, Field(ge=0, le=1)] | None = (
        None  # the early share of the budget for untried options
    )
    trial_rows: Annotated[int, Field(ge=100)] | Literal["auto", "all"] = "auto"
    pruner: Literal["percentile", "median", "halving", "hyperband", "none"] = "percentile"
    prune_below: float = Field(33, gt=0, lt=100)  # the percentile of other trials at the same point
    prune_from: int = Field(1, ge=1)  # the first validation at which a trial may be pruned

    finalists: int = Field(3, ge=1, le=100)
    seeds: int = Field(3, ge=1, le=100)  # of each finalist, its trial's own included
    ensemble: bool = True
    ensemble_size: int = Field(6, ge=2, le=64)  # at most
    finish: Annotated[Literal["auto", "bag", "refit", "none"], BeforeValidator(_read_switch)] = "auto"
    folds: Folds = 5
    keep: int = Field(3, ge=1)  # how many of the best trials' weights stay on disk
    seed: Seed = 0

    @property
    def limits(self) -> dict[str, float]:
        """Those that are set, by the name of their cost."""
        costs = ("parameters", "megabytes", "latency_ms", "request_ms")
        return {cost: limit for cost in costs if (limit := getattr(self, f"max_{cost}"))}

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("prune_below", unless=self.pruner == "percentile", needs="pruner: percentile")
        self.refuse_unused("prune_from", unless=self.pruner != "none", needs="a pruner")
        self.refuse_unused("ensemble_size", unless=self.ensemble, needs="ensemble: true")
        self.refuse_unused("request_candidates", unless=bool(self.max_request_ms), needs="max_request_ms")
        self.refuse_unused("folds", unless=self.finish in ("auto", "bag"), needs="finish: auto or bag")
        return self
