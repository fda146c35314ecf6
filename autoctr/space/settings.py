"""The `search` section of a space."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from autoctr.config.base import Settings, mistake
from autoctr.config.presets import preset_names
from autoctr.config.train import Seed
from autoctr.errors import suggest


def _known_preset(name: str) -> str:
    if name not in preset_names():
        raise mistake("", f"unknown preset '{name}'. {suggest(name, preset_names())}")
    return name


Presets = tuple[Annotated[str, AfterValidator(_known_preset)], ...]


class SearchConfig(Settings):
    metric: Literal["auc"] = "auc"
    baselines: Presets = ("lr", "gbdt", "gbdt_lr")
    start_from: Presets = ()
    pruner: Literal["percentile", "none"] = "percentile"
    prune_below: float = Field(25, gt=0, lt=100)  # the percentile of finished trials at the same point
    prune_from: int = Field(4, ge=1)  # the first validation at which a trial may be pruned
    keep: int = Field(3, ge=1)  # how many trials' weights stay on disk
    seed: Seed = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.refuse_unused("prune_below prune_from", unless=self.pruner != "none", needs="a pruner")
        return self
