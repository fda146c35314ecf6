"""How columns become table rows (`features`) and then one vector per field (`embedding`)."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autoctr.config.base import Settings, Width, by_kind


class FeaturesConfig(Settings):
    min_count: int = Field(1, ge=1)  # on top of the data's own: rarer values share the unknown slot
    numeric: Literal["piecewise_linear", "quantile_buckets", "log_buckets", "scaled"] = "piecewise_linear"
    bins: int = Field(8, ge=2, le=256)

    @model_validator(mode="after")
    def _check(self) -> Self:
        binned = self.numeric in ("piecewise_linear", "quantile_buckets")
        self.refuse_unused("bins", unless=binned, needs="numeric piecewise_linear or quantile_buckets")
        return self


class PlainPooling(Settings):
    kind: Literal["sum", "mean", "max"] = "mean"


class KMaxPooling(Settings):
    kind: Literal["k_max"] = "k_max"
    k: Width = 2


class DINPooling(Settings):
    kind: Literal["din"] = "din"
    width: Width = 32  # of the attention network's hidden layer
    softmax: bool = False


class DIENPooling(Settings):
    kind: Literal["dien"] = "dien"
    auxiliary_weight: float = Field(0.1, ge=0)  # of the loss for predicting each next event


MultiPooling = Annotated[PlainPooling | KMaxPooling, by_kind(PlainPooling, KMaxPooling)]
HistoryPooling = Annotated[
    PlainPooling | DINPooling | DIENPooling, by_kind(PlainPooling, DINPooling, DIENPooling)
]


class EmbeddingConfig(Settings):
    dim: int = Field(16, ge=1, le=1024)
    init_std: float = Field(0.01, gt=0)
    skip_crosses: bool = False  # leave named crosses to the linear block, as Wide & Deep does
    pooling: MultiPooling = PlainPooling()  # of multi-valued columns
    history: HistoryPooling = PlainPooling()
