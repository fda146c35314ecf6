"""The `data:` section: where the rows are, what the columns mean and how to split."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from autoctr.config.base import Paths, Settings, Text, Texts, mistake
from autoctr.config.joins import Joins
from autoctr.config.outcomes import LabelConfig, Labels, Weights, preceding
from autoctr.config.plan import ColumnPlan, DataPlan, RowPlan
from autoctr.config.reading import Reading
from autoctr.config.recency import Duration, RecencyData, seconds_of
from autoctr.errors import suggest

LONGEST_SEQUENCE = 1024
SOURCE_RATE_KEY, LABEL_DELAY_KEY = "source_negative_rate", "label_delay"

ColumnKind = Literal["categorical", "numeric", "time", "multi", "history", "vector"]
Scale = Literal["probability", "percent", "logit"]  # of a column of scores
Direction = Literal["increasing", "decreasing"]


Count = Annotated[int, Field(ge=1, le=2**30)]
Length = Annotated[int, Field(ge=1, le=LONGEST_SEQUENCE)]


class Column(Settings):
    """What one column holds. A bare name, such as `numeric`, stands for `{kind: numeric}`."""

    kind: ColumnKind
    min_count: Count | None = None
    max_size: Count | None = None
    hash_buckets: Count | None = None
    separator: Annotated[str, Field(min_length=1)] | None = None  # between the entries of one cell
    length: Length | None = None
    target: Text | None = None  # the column whose values a history lists
    weighted: bool | None = None  # whether entries are `name:weight`; detected if unset

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_kind(cls, value: Any) -> Any:
        value = {"kind": value} if isinstance(value, str) else value
        kinds = get_args(ColumnKind)
        if isinstance(value, Mapping) and "kind" in value and value["kind"] not in kinds:
            raise mistake("kind", f"unknown kind '{value['kind']}'. {suggest(value['kind'], kinds)}")
        return value

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        has_vocabulary = self.kind in ("categorical", "multi")
        self.refuse_unused(
            "min_count max_size hash_buckets", unless=has_vocabulary, needs="kind: categorical or multi"
        )
        is_sequence = self.kind in ("multi", "history")
        self.refuse_unused("separator length", unless=is_sequence, needs="kind: multi or history")
        self.refuse_unused("target", unless=self.kind == "history", needs="kind: history")
        self.refuse_unused("weighted", unless=self.kind == "multi", needs="kind: multi")
        if self.hash_buckets and (self.min_count or self.max_size):
            raise mistake("hash_buckets", "hashed values are not counted. Remove min_count and max_size.")
        if self.kind == "history" and self.target is None:
            raise mistake("", "a history needs `target`, the column whose values it lists.")
        return self


class History(Settings):
    """A column built from the log itself: the items of the same user's earlier rows."""

    user: Text
    item: Text
    length: Length = 20
    events: Literal["clicks", "all"] = "clicks"


class DataConfig(Reading):
    path: Paths | None = None
    valid: Paths | None = None
    test: Paths | None = None
    joins: Joins = ()
    simulated_rows: Annotated[int, Field(ge=100, le=2**31 - 1)] = 100_000

    label: Labels | None = None
    positive: Texts = ()  # the label values that count as a click
    negative: Texts = ()  # needed only when several values mean no click
    positive_from: float | None = None  # ratings from here up are clicks
    negative_up_to: float | None = None  # ratings between this and `positive_from` are dropped

    outcomes: dict[Text, LabelConfig] = {}  # noqa: RUF012 - more about any of several labels
    metric_weights: Literal["first", "equal"] | Weights = "first"  # each label's part in every metric

    impressions: Text | None = None  # a column of counts; the label then counts the clicks among them

    columns: dict[Text, Column] = {}  # noqa: RUF012
    ignore: Texts = ()
    weight: Text | None = None
    group: Text | None = None
    time: Text | None = None  # the column that orders the rows, for the split and for histories
    # The column that names each row's request. It is detected unless this is false.
    request: Annotated[Literal[False] | Text | None, Field(union_mode="left_to_right")] = None
    find_copies: bool = True
    position: Text | None = None  # where a row was shown: known in training, and not when ranking
    offset: Text | None = None  # another model's scores, from which every model starts
    offset_scale: Scale = "probability"
    monotone: dict[Text, Direction] = {}  # noqa: RUF012 - the only way that a score moves as a number rises
    crosses: dict[Text, Texts] = {}  # noqa: RUF012
    histories: dict[Text, History] = {}  # noqa: RUF012
    model_age: Duration | None = None  # the longest that a model serves; by default the validation period
    label_delay: Duration | None = None  # the longest that a label arrives after its row
    recency: RecencyData | None = None
    min_count: Count = 2
    max_size: Count | None = None

    split: Literal["auto", "random", "time", "group"] = "auto"
    valid_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    test_share: Annotated[float, Field(ge=0, lt=1)] = 0.1
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0  # the share of training negatives kept
    source_negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0  # the share that the log itself kept
    seed: Annotated[int, Field(ge=0)] = 0

    fingerprint: Text | None = None  # of the rows and settings that `plan` was made for
    plan: DataPlan | None = None

    @model_validator(mode="after")
    def _check_label_rule(self) -> Self:
        self.refuse_unused("negative_up_to", unless=self.positive_from is not None, needs="positive_from")
        self.refuse_unused(
            "positive positive_from", unless=self.impressions is None, needs="one impression in each row"
        )
        self.refuse_unused("negative", unless=bool(self.positive), needs="positive")
        if both := {value.lower() for value in self.positive} & {value.lower() for value in self.negative}:
            raise mistake("negative", f"'{min(both)}' is listed as positive too.")
        if self.positive_from is not None:
            if self.positive:
                raise mistake("positive", "use either positive or positive_from, not both.")
            if self.negative_up_to is not None and self.negative_up_to >= self.positive_from:
                raise mistake("negative_up_to", f"must be below positive_from ({self.positive_from:g}).")
        return self

    @model_validator(mode="after")
    def _check_several_labels(self) -> Self:
        labels = self.labels
        self.refuse_unused("outcomes metric_weights", unless=len(labels) > 1, needs="several labels")
        for key in ("impressions", "offset", "negative_rate", SOURCE_RATE_KEY) if len(labels) > 1 else ():
            if getattr(self, key) != DataConfig.model_fields[key].default:
                raise mistake(key, "works with one label only. Remove it, or train a model for each label.")
        weights = self.metric_weights if isinstance(self.metric_weights, dict) else {}
        named = {f"metric_weights.{name}": name for name in weights}
        for name, outcome in self.outcomes.items():
            named |= {f"outcomes.{name}": name, f"outcomes.{name}.follows": outcome.follows or name}
            if name in preceding(name, self.outcomes):
                raise mistake(f"outcomes.{name}.follows", f"'{name}' would follow itself.")
            if name == labels[0] and outcome != LabelConfig(follows=outcome.follows):
                raise mistake(f"outcomes.{name}", "the first label's values are set directly under `data`.")
        for key, name in named.items():
            if name not in labels:
                raise mistake(key, f"'{name}' is not one of the labels. {suggest(name, labels)}")
        if not any(self.weights_in_metrics) and labels:
            raise mistake("metric_weights", "give some label a weight above 0.")
        return self

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.split == "group" and self.group is None:
            raise mistake("split", "a split by group needs `group`, the column that names each row's group.")
        if self.valid is not None:
            for key in ("split", "valid_share", "test_share"):
                if getattr(self, key) != DataConfig.model_fields[key].default:
                    raise mistake(key, "has no effect when `valid` is given, since no rows are split off.")
        if self.test is not None and self.test_share != DataConfig.model_fields["test_share"].default:
            raise mistake("test_share", "has no effect when `test` is given. Remove one of them.")
        if self.valid_share + (0 if self.test else self.test_share) >= 1:
            raise mistake("valid_share", "valid_share and test_share leave no rows to train on.")
        return self

    @model_validator(mode="after")
    def _check_delays(self) -> Self:
        if self.recency and seconds_of(self.recency.delay) < seconds_of(self.label_delay or 0):
            raise mistake(
                "recency.delay",
                "must be at least label_delay, or training would count clicks that serving still lacks.",
            )
        return self

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        self.refuse_unused("simulated_rows", unless=self.path is None, needs="the simulated log (no path)")
        self.refuse_unused("offset_scale", unless=self.offset is not None, needs="offset")
        for name, parts in self.crosses.items():
            if len(parts) < 2 or len(set(parts)) < len(parts):
                raise mistake(f"crosses.{name}", "a cross needs two or more different columns.")
        for name in self.columns:
            if name in self.ignore:
                raise mistake(f"columns.{name}", f"'{name}' is also under `ignore`. Remove one of them.")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty if the label is left to be found in the log."""
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def has_rules(self) -> bool:
        return self.offset is not None or bool(self.monotone)

    @property
    def first_label(self) -> str | None:
        return next(iter(self.labels), None)

    @property
    def weights_in_metrics(self) -> list[float]:
        if isinstance(self.metric_weights, dict):
            return [self.metric_weights.get(name, 0.0) for name in self.labels]
        return [float(self.metric_weights == "equal" or name == self.first_label) for name in self.labels]

    def planned(self, column: str) -> ColumnPlan | None:
        return self.plan.columns.get(column) if self.plan else None

    @property
    def planned_rows(self) -> RowPlan | None:
        return self.plan.rows if self.plan else None

    @property
    def reading(self) -> Reading:
        return Reading(**{key: getattr(self, key) for key in Reading.model_fields})
