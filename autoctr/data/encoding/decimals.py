"""The decimal mark that each numeric column is read with when rows are scored."""

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.cells import may_contain
from autoctr.data.parsing.numbers import MIXED, WHOLE, is_ambiguous, proven_mark
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import NumericField

_NAMES = {".": "point", ",": "comma"}


def stored_mark(plan: EncodingPlan, field: NumericField) -> str | None:
    """The mark from training."""
    if field.name in plan.joined_columns:  # data.decimal may be about the log alone
        return plan.decimals[field.name]
    if plan.decimal or field.name in plan.decimals:
        return plan.decimal or plan.decimals[field.name]
    return plan.likely_decimals.get(field.name)


class DecimalMarks:
    """Chooses the `declared` mark or else training's, and warns if the scored file shows another."""

    def __init__(self, plan: EncodingPlan, declared: str | None) -> None:
        self._plan, self._declared, self._joined = plan, declared, plan.joined_columns
        self.warnings: dict[str, str] = {}  # by column

    def __call__(self, batch: CellBatch, field: NumericField) -> str | None:
        name = field.name
        if name in batch.typed:
            return "."
        if name in self._joined:
            return batch.decimals[name]
        if not (self._declared or self._plan.decimal or name in self._plan.decimals):
            return self._without_stored_mark(batch, field)
        mark = self._declared or stored_mark(self._plan, field)
        values = batch.columns[name].values
        expected, shown = mark or ".", batch.decimals[name]
        if (
            mark != WHOLE
            and name not in self.warnings
            and (expected == "," or shown == "," or may_contain(values, b","))
        ):
            own = proven_mark(values)
            shown = own or (shown if is_ambiguous(values).any() else None)
            shown = ("." if expected == "," else ",") if shown == MIXED else shown
            if shown and shown != expected:
                self.warnings[name] = (
                    f"'{name}' is written with a decimal {_NAMES[shown]} here, but a {_NAMES[expected]} is "
                    f"expected, so 1.234 is read as {'1234' if expected == ',' else '1.234'}. "
                    f"If that is wrong, set data.decimal to '{shown}'."
                )
        return mark

    def _without_stored_mark(self, batch: CellBatch, field: NumericField) -> str | None:
        """The file's own mark is used, unless the training rows held large integers."""
        cells = batch.columns[field.name]
        if not (ambiguous := is_ambiguous(cells.values)).any():
            return "."
        is_whole = stored_mark(self._plan, field) == WHOLE
        mark = WHOLE if is_whole else proven_mark(cells.values) or batch.decimals[field.name]
        if mark in (WHOLE, ","):
            reading = "as thousands" if is_whole else "with a decimal comma"
            self.warnings.setdefault(
                field.name,
                f"This model does not record the decimal mark of '{field.name}', and numbers such as "
                f"'{cells.first(ambiguous)[1]}' were read {reading}. Set data.decimal to be sure.",
            )
        return mark
