"""What a pass over rows could not read, and which values had no id."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.encoding.vocabulary import IdLookup, TableLookup
from autoctr.data.parsing.cells import FEW_VALUES, Locator, Mask, to_numpy
from autoctr.data.parsing.labels import BadCells
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import PADDING, UNKNOWN

_MOST_KEYS_KEPT = 5000  # unseen keys per field, to look for mistakes of letter case


class CellKind(NamedTuple):
    """What a cell should have held, and the advice for when it does not."""

    noun: str
    advice: str = ""
    may_be_new: bool = False  # the column has categories too, so a request may bring a new one


class EncodingIssues:
    def __init__(self) -> None:
        self.unreadable: dict[tuple[str, CellKind], BadCells] = defaultdict(BadCells)
        self._values: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()
        self._unseen_keys: dict[tuple[str, str], dict[str, None]] = defaultdict(
            dict
        )  # by field and vocabulary

    def note_unreadable(
        self, batch: CellBatch, column: str, is_text: Mask, used: Mask, expected: CellKind
    ) -> None:
        if is_text.any():
            cells = batch.columns[column]
            self.unreadable[column, expected].add(cells, is_text[cells.codes] & used, batch.first_row)

    def add_unreadable(self, later: "EncodingIssues") -> None:
        for key, bad in later.unreadable.items():
            own = self.unreadable[key]
            self.unreadable[key] = replace(own if own.count else bad, count=own.count + bad.count)

    def note_ids(self, field: str, ids: NDArray[np.int32]) -> None:
        self._values[field] += int(np.count_nonzero(ids != PADDING))
        self._unknown[field] += int(np.count_nonzero(ids == UNKNOWN))

    def note_keys(self, field: str, vocabulary: str, keys: pa.Array, ids: NDArray[np.int32]) -> None:
        kept = self._unseen_keys[field, vocabulary]
        if len(kept) < _MOST_KEYS_KEPT and not ids.all():
            unseen = np.flatnonzero(ids == UNKNOWN)[:_MOST_KEYS_KEPT]
            words = to_numpy(keys)[unseen] if len(keys) <= FEW_VALUES else to_numpy(keys.take(unseen))
            kept |= dict.fromkeys(words)

    @property
    def unseen(self) -> dict[str, float]:
        """Each field's share of values without an id."""
        return {name: self._unknown[name] / max(count, 1) for name, count in self._values.items()}

    def unreadable_warnings(self, line: Locator) -> list[str]:
        return [
            f"'{name}' is not a {noun} in {bad.describe('row')} at {line(bad.row)}. Read as missing.{advice}"
            for (name, (noun, advice, _)), bad in self.unreadable.items()
            if bad.count
        ]

    def spelling_warnings(self, vocabularies: Mapping[str, IdLookup]) -> list[str]:
        return [
            f"'{field}' has '{pair[0][:60]}' where training had '{pair[1][:60]}'. Letter case matters, so "
            "it is scored as an unseen value."
            for (field, name), keys in self._unseen_keys.items()
            if isinstance(table := vocabularies[name], TableLookup)
            and (pair := table.other_spelling([*keys]))
        ]
