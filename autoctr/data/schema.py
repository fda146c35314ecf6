"""What an encoded log looks like. Models and learners know the data only through these types."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from autoctr.config.base import Settings
from autoctr.config.data import Direction, Scale
from autoctr.data.views import PickedRows

UNKNOWN = 0  # the id of every rare or unseen value
PADDING = -1  # fills a sequence after its last entry
NOT_KNOWN = -1  # a row's outcome for a label after the first
QUANTILE_POINTS = 257


class Vocabulary(Settings):
    """Ids 1 to size-1 are ordered by falling training count, so a higher `min_count` only clamps them."""

    size: int  # including UNKNOWN
    # (count, ids with that count), most frequent first. Empty when ids are not ordered (hashed or fixed).
    frequencies: tuple[tuple[int, int], ...] = ()

    @cached_property
    def total_count(self) -> int:
        return sum(count * ids for count, ids in self.frequencies)

    def counts(self) -> NDArray[np.int64]:
        """The training rows of ids 1 and up."""
        counts, ids = np.array(self.frequencies, np.int64).reshape(-1, 2).T
        return np.repeat(counts, ids)

    def size_at(self, min_count: int) -> int:
        if not self.frequencies:
            return self.size
        return 1 + sum(ids for count, ids in self.frequencies if count >= min_count)


class CategoricalField(Settings):
    name: str
    vocabulary: str
    is_cross: bool = False


class NumericField(Settings):
    name: str
    quantiles: tuple[float, ...]  # QUANTILE_POINTS of the finite training values, minimum to maximum
    # The number of an id that rises with time. Only trends read it: its quantiles hide it from networks.
    is_serial: bool = False
    offset: Scale | None = None  # for the column of `data.offset`
    monotone: Direction | None = None

    @property
    def has_rule(self) -> bool:
        return bool(self.offset or self.monotone)

    @property
    def direction(self) -> int:
        return -1 if self.monotone == "decreasing" else 1


class SequenceField(Settings):
    name: str
    kind: Literal["multi", "history"]
    vocabulary: str
    length: int
    target: str | None = None  # for a history: the categorical field whose vocabulary it shares
    weight_unit: float | None = None  # a typical weight, if the entries have weights


class VectorField(Settings):
    name: str
    means: tuple[float, ...]  # the mean of each entry in the training rows
    spreads: tuple[float, ...]
    padded: bool = False  # lists of other lengths are cut or filled with zeros, and are not missing

    @property
    def size(self) -> int:
        return len(self.means)


class DerivedField(Settings):
    name: str
    width: int  # its columns of `Rows.derived`


class RecencyField(Settings):
    name: str  # of a categorical field
    windows: int

    @property
    def width(self) -> int:
        return self.width_with(None)

    def width_with(self, windows: int | None) -> int:
        """A value's age and idle time, then three features for each of at most so many windows."""
        return 2 + 3 * min(self.windows, windows or self.windows)


class LabelField(Settings):
    """One of several labels."""

    name: str
    follows: tuple[int, ...] = ()  # the labels without which it cannot happen, nearest first
    metric_weight: float


class Schema(Settings):
    vocabularies: dict[str, Vocabulary] = {}  # noqa: RUF012
    categorical: tuple[CategoricalField, ...] = ()
    numeric: tuple[NumericField, ...] = ()
    sequences: tuple[SequenceField, ...] = ()
    vectors: tuple[VectorField, ...] = ()
    recency: tuple[RecencyField, ...] = ()  # only models with `model.recency` read these
    positions: int = 0  # how many `data.position` has
    labels: tuple[LabelField, ...] = ()  # empty for one label
    # Under a split by time, the shortest and longest time from a model's last row to a row that it scores.
    model_age: tuple[float, float] | None = None
    derived: tuple[DerivedField, ...] = Field((), exclude=True)  # by one model's transforms; not stored
    # Nor are these, which one model's rules set: the numbers that it lacks, and those of `Rows.monotone`.
    ruled: tuple[str, ...] = Field((), exclude=True)
    monotone: tuple[str, ...] = Field((), exclude=True)

    @property
    def offset(self) -> tuple[int, Scale] | None:
        """The column of `Rows.values` that holds `data.offset`, and its scale."""
        return next(((column, one.offset) for column, one in enumerate(self.numeric) if one.offset), None)

    @property
    def has_entry_weights(self) -> bool:
        return any(field.weight_unit for field in self.sequences)

    @property
    def owners(self) -> dict[str, list[str]]:
        """For each array of features in `Rows`, the field of each of its columns."""
        steps = [field.name for field in self.sequences for _ in range(field.length)]
        return {
            "ids": [field.name for field in self.categorical],
            "values": [field.name for field in self.numeric],
            "sequences": steps,
            "vectors": [field.name for field in self.vectors for _ in range(field.size)],
            "entry_weights": steps if self.has_entry_weights else [],
        }

    @property
    def single_valued(self) -> list[str]:
        """The names of the ids and numbers. A column that is read both ways comes once."""
        return list(
            dict.fromkeys([one.name for one in self.categorical] + [one.name for one in self.numeric])
        )

    @property
    def field_names(self) -> list[str]:
        return [
            *self.single_valued,
            *(one.name for one in self.sequences),
            *(one.name for one in self.vectors),
        ]

    def only(self, names: Collection[str]) -> Schema:
        kinds = ("categorical", "numeric", "sequences", "vectors")
        kept = {kind: tuple(one for one in getattr(self, kind) if one.name in names) for kind in kinds}
        return self.model_copy(update=kept)

    def for_one_label(self) -> Schema:
        return self.model_copy(update={"labels": ()})

    def sequence_spans(self) -> list[tuple[SequenceField, slice]]:
        """Each sequence with its columns of `Rows.sequences`."""
        ends = accumulate(field.length for field in self.sequences)
        return [(one, slice(end - one.length, end)) for one, end in zip(self.sequences, ends, strict=True)]


@dataclass(frozen=True)
class Rows:
    """N encoded rows, in memory or mapped from files."""

    ids: NDArray[np.int32]  # [N, categorical fields]
    values: NDArray[np.float64]  # [N, numeric fields]; raw, NaN where missing, possibly infinite
    sequences: NDArray[np.int32]  # [N, sum of lengths]; field after field, oldest first, then PADDING
    labels: NDArray[np.uint8] | None = None  # [N]
    weights: NDArray[np.float32] | None = None  # [N]
    groups: NDArray[np.int64] | None = None  # [N]; equal numbers mark one group
    derived: NDArray[np.float32] | None = None  # [N, sum of the derived fields' widths]
    vectors: NDArray[np.float32] | None = None  # [N, sum of the vectors' sizes]; raw, NaN where missing
    entry_weights: NDArray[np.float32] | None = None  # like `sequences`; 0 at padding, 1 if unweighted
    recency: NDArray[np.float32] | None = None  # [N, sum of the recency fields' widths]; standardised
    positions: NDArray[np.int32] | None = None  # [N]; without them, every row is at position 0
    outcomes: NDArray[np.int8] | None = None  # [N, labels] of 1, 0 or NOT_KNOWN; `labels` is its first column
    # The next two stand for the columns of `data.offset` and `data.monotone`, in a learner's rows.
    offsets: NDArray[np.float32] | None = None  # shaped like the logits, to which they are added
    monotone: NDArray[np.float32] | None = None  # [N, columns]; no score may fall as one rises. NaN if empty
    # The next three are known for the rows of a dataset.
    times: NDArray[np.float64] | None = (
        None  # [N]; seconds, NaN where missing. A request's rows have its first
    )
    requests: NDArray[np.int64] | None = None  # [N]; equal numbers mark one request
    units: NDArray[np.int64] | None = None  # [N]; rows with equal numbers are never parted by a split or fold
    # Under a split by time, what a training row would have known if it had been served.
    cutoffs: NDArray[np.float64] | None = None  # [N]; only the rows before this time
    unseen: NDArray[np.bool_] | None = None  # like `ids`: whether the value had no id by then
    label_fields: tuple[LabelField, ...] | None = None  # the columns of `outcomes`

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: slice | NDArray[Any]) -> Rows:
        parts: dict[str, Any] = {name: np.asarray(array[index]) for name, array in self.arrays.items()}
        return Rows(**parts, label_fields=self.label_fields)

    def subset(self, index: slice | NDArray[np.intp]) -> Rows:
        """As `self[index]`, but the wide arrays of most of the rows are views, and so only to be read.

        Fewer rows are copied: that takes little room, and spares each epoch the pages of all the others.
        """
        if isinstance(index, slice) or 2 * len(index) < len(self):
            return self[index]
        parts: dict[str, Any] = {
            name: np.asarray(array[index])
            if name == "outcomes" or len(array.shape) == 1
            else PickedRows(array, index)
            for name, array in self.arrays.items()
        }
        return Rows(**parts, label_fields=self.label_fields)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: one for name, one in vars(self).items() if one is not None and name != "label_fields"}

    @property
    def targets(self) -> NDArray[Any]:
        """What a model learns, in the shape of its logits: [N] for one label, and else [N, labels]."""
        return self.clicks if self.outcomes is None else self.outcomes

    def known(self, label: int) -> slice | NDArray[np.intp]:
        """The rows whose outcome for this one of several labels is known."""
        assert self.outcomes is not None
        is_known = self.outcomes[:, label] != NOT_KNOWN
        return slice(None) if is_known.all() else np.flatnonzero(is_known)

    def masked(self, label: int) -> Rows:
        """With only this one of several labels, and with weight 0 where it is not known."""
        assert self.outcomes is not None
        own, weights = self.outcomes[:, label], self.weights
        if not (is_known := own != NOT_KNOWN).all():
            weights = (is_known * (1 if weights is None else weights)).astype(np.float32)
        labels = (own == 1).astype(np.uint8)
        offsets = None if self.offsets is None else self.offsets[:, label]
        return replace(
            self, labels=labels, weights=weights, offsets=offsets, outcomes=None, label_fields=None
        )

    def for_label(self, label: int) -> Rows:
        """The rows for which this one of several labels is known, with that label only."""
        return replace(self.masked(label), weights=self.weights).subset(self.known(label))

    def without_features(self) -> Rows:
        """What metrics and click rates need."""
        names = ("labels", "weights", "groups", "requests", "units", "times", "outcomes", "label_fields")
        kept: dict[str, Any] = {name: getattr(self, name) for name in names}
        nothing = np.empty((len(self), 0), np.int32)
        return Rows(nothing, nothing.astype(np.float64), nothing, **kept)

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays
        }
        return Rows(**arrays, label_fields=parts[0].label_fields)

    @property
    def width(self) -> int:
        features = (self.ids, self.values, self.sequences, self.derived, self.vectors)
        return sum(array.shape[1] for array in features if array is not None)

    @property
    def clicks(self) -> NDArray[np.uint8]:
        """The labels, where they must be present."""
        if self.labels is None:
            raise ValueError("these rows were read without labels")
        return self.labels
