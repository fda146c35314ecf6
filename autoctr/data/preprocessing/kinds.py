"""Each column's kind: from the config, its plan or the file's format, or else inferred from its values."""

from dataclasses import dataclass

import numpy as np

from autoctr.config.data import Column, DataConfig
from autoctr.data.parsing.cells import Cells, Mask, is_empty
from autoctr.data.parsing.lists import are_weighted, likeliest_separator
from autoctr.data.parsing.numbers import could_be_numbers
from autoctr.data.parsing.times import TimeFormat
from autoctr.data.parsing.vectors import are_vectors
from autoctr.data.preprocessing.infer import ColumnEvidence, KindChoice, infer_kind, is_nearly_unique
from autoctr.data.preprocessing.roles import history_targets
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.names import declared_kinds

_BY_FORMAT = "fixed by the file's format"


@dataclass(frozen=True)
class KindChooser:
    config: DataConfig
    staged: StagedRows
    times: dict[str, TimeFormat]
    used: Mask  # the training file's rows that are kept, whichever part they go to
    trains: Mask

    def why_vector(self, name: str) -> str | None:
        """The reason, if this is a vector column. Only its first values are read, to save memory."""
        if name in self.config.columns:
            return "set in data.columns" if self.config.columns[name].kind == "vector" else None
        if self._by_role(name) or name in history_targets(self.config):
            return None
        if planned := self._planned(name):
            return planned.reason if planned.kind == "vector" else None
        if declared := self._kind_by_format(name):
            return _BY_FORMAT if declared == "vector" else None
        head = self.staged.head(name)
        is_vector = (
            len(head) > 1 and name not in self.times and are_vectors(head) and not could_be_numbers(head)
        )
        return "lists of numbers of one length" if is_vector else None

    def choose(self, name: str, cells: Cells, training: Cells) -> KindChoice:
        """`training` are the keys of the training rows."""
        if choice := self._by_role(name):
            return choice
        if column := self.config.columns.get(name):
            return self._declared(name, column, cells, training)
        if name in history_targets(self.config):
            return KindChoice("categorical", "a history lists its values")
        if choice := self._planned(name):
            return choice
        if np.count_nonzero(training.counts) == 1:
            is_blank = training.counts[is_empty(training.values)].any()
            return KindChoice("ignored", "empty" if is_blank else "constant", is_constant=True)
        if name in self.times and self.times[name].digits != "counter":
            return KindChoice("time", self.times[name].describe())
        if kind := self._kind_by_format(name):
            separator = (
                " " if declared_kinds([name]).get(name) == "multi" else None
            )  # as RecBole writes lists
            is_weighted = kind == "weighted"
            return KindChoice("multi" if is_weighted else kind, _BY_FORMAT, separator, weighted=is_weighted)
        source = self.staged.sources[0]
        evidence = ColumnEvidence(
            name,
            cells,
            cells[self.trains],
            self.used,
            self.staged.decimal(name),
            self.staged.line,
            has_header=source.parts[0].has_header is not False,
            is_stored_as_text=name in source.stored_as_text,
        )
        return infer_kind(evidence)

    def _by_role(self, name: str) -> KindChoice | None:
        if name in self.config.labels:
            return KindChoice("label", "what is predicted")
        for role in ("weight", "impressions", "position"):
            if name == getattr(self.config, role):
                return KindChoice(role, f"set in data.{role}")
        return KindChoice("ignored", "set in data.ignore") if name in self.config.ignore else None

    def _kind_by_format(self, name: str) -> str | None:
        return self.staged.sources[0].kinds.get(name)

    def _planned(self, name: str) -> KindChoice | None:
        """A history is one only while data.columns gives its target."""
        planned = self.config.planned(name)
        return KindChoice.of(planned) if planned and planned.kind != "history" else None

    def is_inferred(self, name: str, kind: str) -> bool:
        """Whether the config leaves something about this column open, which the plan must then hold."""
        return not self._by_role(name) and (name not in self.config.columns or kind in ("multi", "history"))

    def _declared(self, name: str, column: Column, cells: Cells, training: Cells) -> KindChoice:
        reason, separator, warning, weighted = "set in data.columns", None, None, column.weighted
        if (planned := self.config.planned(name)) and planned.kind == column.kind:
            separator = column.separator or planned.separator
            weighted = planned.weighted if weighted is None else weighted
        elif column.kind in ("multi", "history"):
            values = cells.values.filter(cells[self.trains].counts > 0)
            separator = column.separator or likeliest_separator(values)
            if weighted is None and column.kind == "multi":
                weighted = self._kind_by_format(name) == "weighted" or are_weighted(values, separator)
                reason += "; entries with weights, as name:weight" * weighted
        if column.kind == "categorical" and is_nearly_unique(training):
            warning = f"'{name}' is nearly unique, like a row id, so little can be learnt from it."
        return KindChoice(column.kind, reason, separator, warning, bool(weighted))
