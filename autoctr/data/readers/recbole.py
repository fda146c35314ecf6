"""RecBole's column names, such as `user_id:token`, which declare their kinds in any format."""

from collections.abc import Sequence

from autoctr.data.readers.names import RECBOLE_TYPE

_KINDS = {"token": "categorical", "float": "numeric", "token_seq": "multi", "float_seq": "vector"}


def declared_kinds(columns: Sequence[str]) -> dict[str, str]:
    return {name: _KINDS[found[1].lower()] for name in columns if (found := RECBOLE_TYPE.search(name))}


def declared_separator(name: str) -> str | None:
    return " " if declared_kinds([name]).get(name) == "multi" else None
