"""The decimal mark that each numeric column is read with when rows are scored."""

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.parsing.cells import may_contain
from autoctr.data.parsing.numbers import BY_FILE, MIXED, WHOLE, is_ambiguous, proven_mark
from autoctr.data.readers.batch import CellBatch
from autoctr.data.schema import NumericField

_NAMES = {".": "point", ",": "comma"}


class DecimalMarks:
    """Chooses the `declared` mark or else training's, and warns if the scored file shows another."""

    def __init__(self, plan: EncodingPlan, declared: str | None) -> None:
        self._plan, self._declared, self._joined = plan, declared, plan.joined_columns
        self.warnings: dict[str, str] = {}  # by column

    def __call__(self, batch: CellBatch, field: NumericField) -> str | None:
        name = field.name
        if name in batch.typed:
            return "."
        mark = self._declared or self._plan.decimal_of(name)
        if name in self._joined or mark == BY_FILE:
            return batch.decimals[name]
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
