"""The entries of `data.joins`: side tables, and the keys by which a log's rows look them up."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from autoctr.config.base import BARE_NAME, Paths, Texts, mistake
from autoctr.config.document import Section
from autoctr.config.locations import refuse_credentials, remote_location
from autoctr.config.reading import Reading

# The key follows the last colon, and holds no slash. That leaves the colon of C:\users.csv to the path.
_FILE_AND_KEY = re.compile(r"(.+):([^:/\\]*[^:/\\\s]\s*)", re.DOTALL)
_RECBOLE_TYPE = re.compile(r":token(?=$|[,=])")


def split_join(text: str) -> dict[str, str] | None:
    """The `path` and `key` in FILE:KEY, or None if the text is not of that form."""
    refuse_credentials(text)
    found = _FILE_AND_KEY.fullmatch(_RECBOLE_TYPE.sub("", text)) or _FILE_AND_KEY.fullmatch(text)
    return {"path": found[1], "key": found[2]} if found else None


def not_a_join(text: str) -> str:
    text = remote_location(text) or text  # other URLs are refused, since they may be signed
    return f"expected FILE:KEY, such as users.csv:user_id, got '{text}'. Name the table and its key column."


class Join(Reading):
    """A table with one row for each key. Its reading keys say how its own file is written."""

    path: Paths | None = None  # None for a table in memory, or in the bundle that a run starts from
    key: Texts  # the columns of the log, or of an earlier join
    table_key: Texts = ()  # the table's names for them, if those differ

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, value: Any) -> Any:
        value = {BARE_NAME: value} if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            return value
        value = dict(value)
        if (text := value.pop(BARE_NAME, None)) is not None:
            if not (parts := split_join(text)):
                raise mistake("", not_a_join(text))
            value = parts | value
        if isinstance(value.get("key"), str):  # such as `shop,item=sku`
            pairs = [[name.strip() for name in part.split("=", 1)] for part in value["key"].split(",")]
            value["key"] = [pair[0] for pair in pairs]
            if any(pair[1:] for pair in pairs):
                value.setdefault("table_key", [pair[-1] for pair in pairs])
        return value

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for field, names in (("key", self.key or ("",)), ("table_key", self.table_key)):
            if not all(names) or len(set(names)) < len(names):
                raise mistake(field, "needs the name of a column, or of several different ones.")
        if self.table_key and len(self.table_key) != len(self.key):
            raise mistake("table_key", f"needs one column for each of the {len(self.key)} under `key`.")
        if self.date_format:
            raise mistake("date_format", "is set for all tables at once. Move it to data.date_format.")
        return self


def _as_entries(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    if isinstance(value, Mapping):
        raise mistake("", "expected a list of tables, such as [users.csv:user_id]. Give them with --join.")
    return value


Joins = Annotated[tuple[Join, ...], BeforeValidator(_as_entries)]


def with_paths(joins: Any, change: Callable[[Any], Any]) -> Any:
    """`data.joins` as it was written, with each path changed. Mistakes are left for validation."""

    def changed(entry: Any) -> Any:
        entry = (split_join(entry) or entry) if isinstance(entry, str) else entry
        if not isinstance(entry, Mapping) or entry.get("path") is None:
            return entry
        return Section({**entry, "path": change(entry["path"])}, getattr(entry, "origins", {}))

    if isinstance(joins, Mapping):  # changes to entries by their number
        return Section({at: changed(entry) for at, entry in joins.items()}, getattr(joins, "origins", {}))
    joins = [joins] if isinstance(joins, str) else joins
    return list(map(changed, joins)) if isinstance(joins, list | tuple) else joins
