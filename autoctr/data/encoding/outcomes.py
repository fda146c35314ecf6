"""Reading the labels after the first, whose cells may be empty."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.cells import Locator, Mask, locating_errors
from autoctr.data.parsing.labels import UNREADABLE, BadCells, LabelRule
from autoctr.data.parsing.numbers import is_missing
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import NOT_KNOWN, Rows
from autoctr.errors import AutoCTRError


class OutcomeReader:
    """For the batches of one pass over a source. With one label it changes nothing."""

    def __init__(self, plan: EncodingPlan, place: Locator, *, skip_bad_rows: bool) -> None:
        self._rules, self._fields = plan.later_labels, plan.fields.labels
        self._place, self._skip_bad_rows = place, skip_bad_rows
        self._bad = {rule.column: BadCells() for rule in self._rules}

    def added_to(self, rows: Rows, batch: CellBatch, used: Mask) -> Rows:
        """`rows` are the batch's `used` ones, with their first label."""
        if not self._fields:
            return rows
        later = [self._read(rule, batch, used) for rule in self._rules]
        outcomes = np.column_stack([rows.clicks.astype(np.int8), *later])
        for label, field in enumerate(self._fields):
            for earlier in field.follows if field.name in batch.columns else ():
                cannot_happen = outcomes[:, earlier] == 0
                if len(wrong := np.flatnonzero(cannot_happen & (outcomes[:, label] == 1))):
                    row, name = int(np.flatnonzero(used)[wrong[0]]), self._fields[earlier].name
                    raise AutoCTRError(
                        f"{self._place(batch.first_row + row)}: '{field.name}' happened without '{name}', "
                        f"which it is declared to follow. Correct such rows, or remove `follows` from "
                        f"data.outcomes.{field.name}."
                    )
                outcomes[cannot_happen, label] = 0
        return replace(rows, outcomes=outcomes, label_fields=self._fields)

    def _read(self, rule: LabelRule, batch: CellBatch, used: Mask) -> NDArray[np.int8]:
        if rule.column not in batch.columns:
            return np.full(used.sum(), NOT_KNOWN, np.int8)
        cells, bad = batch.columns[rule.column], self._bad[rule.column]
        with locating_errors(self._place, rule.column, batch.first_row):
            outcomes = rule.read(cells, batch.decimals[rule.column])
        bad.add(
            cells, used & (outcomes == UNREADABLE) & ~is_missing(cells.values)[cells.codes], batch.first_row
        )
        if bad.count and not self._skip_bad_rows:
            raise AutoCTRError(
                f"{self._place(bad.row)}: the label '{rule.column}' cannot be '{bad.value}'. Labels are 0/1, "
                "-1/1, true/false or yes/no, and empty where they are not known. For other values, set "
                f"positive and negative, or positive_from, under data.outcomes.{rule.column}. "
                "With data.skip_bad_rows=true they count as not known."
            )
        return np.maximum(outcomes[used], NOT_KNOWN)

    def warnings(self, line: Locator) -> list[str]:
        return [
            f"The label '{column}' cannot be read in {bad.describe('row')} at {line(bad.row)}. "
            "There it counts as not known."
            for column, bad in self._bad.items()
            if bad.count
        ]
