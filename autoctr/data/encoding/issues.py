"""What a pass over rows could not read, and which values had no id."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.encoding.vocabulary import HashLookup, TableLookup
from autoctr.data.parsing.cells import Cells, Mask
from autoctr.data.parsing.labels import BadCells
from autoctr.data.schema import PADDING, UNKNOWN

_MOST_KEYS_KEPT = 5000  # of each vocabulary's unseen ones


class EncodingIssues:
    def __init__(self) -> None:
        self._unreadable: dict[tuple[str, str], BadCells] = defaultdict(BadCells)
        self._values: Counter[str] = Counter()
        self._unknown: Counter[str] = Counter()
        self._unseen_keys: dict[tuple[str, str], pa.Array] = {}  # by field and vocabulary

    def note_unreadable(self, column: str, noun: str, cells: Cells, rows: Mask, first_row: int) -> None:
        self._unreadable[column, noun].add(cells, rows, first_row)

    def note_ids(self, field: str, ids: NDArray[np.int32]) -> None:
        self._values[field] += int(np.count_nonzero(ids != PADDING))
        self._unknown[field] += int(np.count_nonzero(ids == UNKNOWN))

    def note_keys(self, field: str, vocabulary: str, keys: pa.Array, ids: NDArray[np.int32]) -> None:
        kept = self._unseen_keys.get((field, vocabulary), keys[:0])
        if len(kept) < _MOST_KEYS_KEPT and not ids.all():
            unseen = keys.filter(ids == UNKNOWN)[:_MOST_KEYS_KEPT]
            self._unseen_keys[field, vocabulary] = pa.concat_arrays([kept, unseen]).unique()

    @property
    def unseen(self) -> dict[str, float]:
        """Each field's share of values without an id."""
        return {name: self._unknown[name] / max(count, 1) for name, count in self._values.items()}

    def unreadable_warnings(self, line: Callable[[int], str]) -> list[str]:
        return [
            f"'{name}' is not a {noun} in {tally.describe('row')} at {line(tally.row)}. Read as missing."
            + (" If that is a time, set data.date_format to its pattern." if noun == "time" else "")
            for (name, noun), tally in self._unreadable.items()
            if tally.count
        ]

    def spelling_warnings(self, vocabularies: Mapping[str, TableLookup | HashLookup]) -> list[str]:
        return [
            f"'{field}' has '{pair[0][:60]}' where training had '{pair[1][:60]}'. Letter case matters, so "
            "it is scored as an unseen value."
            for (field, name), keys in self._unseen_keys.items()
            if isinstance(table := vocabularies[name], TableLookup) and (pair := table.other_spelling(keys))
        ]
