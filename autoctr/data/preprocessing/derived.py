"""Fitting the fields that are built from several columns: crosses and histories."""

from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.plan import BuiltHistory, FieldInput
from autoctr.data.parsing.cells import Floats, cross
from autoctr.data.parsing.flags import are_flags
from autoctr.data.parsing.times import LOCAL_PARTS, TIME_PARTS
from autoctr.data.preprocessing.fields import FittedFields, summarise
from autoctr.data.readers import names
from autoctr.data.schema import SequenceField
from autoctr.errors import AutoCTRError


def _cross_input(fields: FittedFields, cross_name: str, written: str) -> FieldInput:
    staged = fields.data.staged
    options = {name: FieldInput(column=name) for name in staged.columns}
    for name, known in fields.data.times.items():
        if not known.is_counter:
            options = {
                f"{name}.{part}": FieldInput(column=name, part=part) for part in (*TIME_PARTS, *LOCAL_PARTS)
            } | options
    key = f"data.crosses.{cross_name}"
    found = options[names.require(written, list(options), key, staged.sources[0].name)]
    kind = fields.summaries[found.column].kind
    if found.part is None and kind not in ("categorical", "ignored") and found.column not in fields.inputs:
        remedies = {
            "time": f" Use '{found.column}.hour' or .weekday.",
            "numeric": " Make it categorical in data.columns.",
        }
        raise AutoCTRError(
            f"{key} needs categorical columns, but '{found.column}' is {kind}.{remedies.get(kind, '')}"
        )
    if kind == "ignored" and not found.part and are_flags(staged.column(found.column).keys.values):
        staged.rewrites[found.column] = "flag"  # it has no table of its own to find other spellings in
    return found


def add_crosses(fields: FittedFields) -> None:
    data = fields.data
    for name, parts in data.config.crosses.items():
        inputs = tuple(_cross_input(fields, name, part) for part in parts)
        keys = [
            data.time_keys(one.column, one.part)
            if one.part
            else data.staged.column(one.column).keys[data.trains]
            for one in inputs
        ]
        fields.add_categorical(name, inputs, crossed := cross(keys))
        fields.summaries[name] = summarise(name, "cross", " × ".join(parts), crossed, 0)


def add_histories(fields: FittedFields, row_times: tuple[str, Floats] | None) -> None:
    data = fields.data
    for name, history in data.config.histories.items():
        if row_times is None:
            raise AutoCTRError(f"data.histories.{name} needs a time column. Name one with data.time.")
        (time, seconds), rows, item = row_times, data.event_rows(history), history.item
        users, items = (data.staged.column(column).keys for column in (history.user, item))
        ids = fields.lookups[item].ids(items.values)[items.codes[rows]]
        fields.events[name] = events = UserEvents(users[rows], seconds[rows], ids)
        fields.histories[name] = BuiltHistory(user=history.user, time=time)
        fields.sequences.append(
            SequenceField(name=name, kind="history", vocabulary=item, length=history.length, target=item)
        )
        empty = events.before(users[data.trains], seconds[data.trains], 1) < 0
        noun = "clicks" if history.events == "clicks" else "rows"
        reason = f"'{item}' in the last {history.length} {noun} of each '{history.user}'"
        fields.summaries[name] = summarise(name, "history", reason, items[rows], empty.mean())
