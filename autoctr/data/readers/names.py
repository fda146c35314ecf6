"""Matching the names that users type to a file's columns, and what a name says about its column."""

import re
from collections.abc import Sequence
from functools import lru_cache

from autoctr.errors import AutoCTRError, suggest

LABEL_NAMES = ("label", "click", "clicked", "is_click", "isclick", "is_clicked", "clk", "y", "target")
# RecBole's column names, such as `user_id:token`, declare their kinds in any format.
_RECBOLE_KINDS = {"token": "categorical", "float": "numeric", "token_seq": "multi", "float_seq": "vector"}
_RECBOLE_TYPE = re.compile(r"(?i):(token|float|token_seq|float_seq)$")

_TIME_WORDS = "time timestamp ts date datetime dt hour day epoch unixtime at"
# Only words that no amount ends in. `user` and `city` are not among them, because of `clicks_per_user`.
_ID_NAME = re.compile(
    r"(.* )?((user|item|ad|movie|session)?ids?|uid|uuid|guid|zipcode|postcode)|user|item|sku|zip"
)
_INDEX_NAME = re.compile(r"column1|unnamed: \d+|__index_level_\d+__|index|idx|row_?(num|number|nr)?|#")


def untyped(name: str) -> str:
    """The name without its RecBole type."""
    return _RECBOLE_TYPE.sub("", name)


def declared_kinds(columns: Sequence[str]) -> dict[str, str]:
    return {
        name: _RECBOLE_KINDS[found[1].lower()] for name in columns if (found := _RECBOLE_TYPE.search(name))
    }


@lru_cache(maxsize=10_000)
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", untyped(name).casefold())


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column of this name. Case, word breaks and a type matter only when they tell two columns apart."""
    if name in columns:
        return name
    near = [column for column in columns if _folded(column) == _folded(name)]
    return near[0] if len(near) == 1 else None


def match(names: Sequence[str], columns: Sequence[str], taken: Sequence[str] = ()) -> dict[str, str]:
    """Map each name to its column, if any. A column named in `taken` matches only its own name."""
    found = {name: find(name, columns) for name in names}
    return {name: own for name, own in found.items() if own and (own == name or own not in taken)}


def require(name: str, columns: Sequence[str], key: str, source: str) -> str:
    if (found := find(name, columns)) is not None:
        return found
    remedy = suggest(name, columns)
    if len(columns) == 1:
        remedy = f"It was read as the one column '{columns[0][:60]}': set data.separator or data.skip_lines."
    elif columns[0] == "column1" and columns[-1] == f"column{len(columns)}":
        remedy += " No header was found; if there is one, set data.header=true or data.skip_lines."
    raise AutoCTRError(f"{source} has no column '{name}', which {key} names. {remedy}")


def words_of(name: str) -> list[str]:
    """`userId`, `user_id` and RecBole's `user_id:token` all give user and id."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name.partition(":")[0]).lower())


def suggests_time(name: str) -> bool:
    return any(word in _TIME_WORDS.split() for word in words_of(name)) and not suggests_id(name)


def suggests_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(" ".join(words_of(name))))


def suggests_version(name: str) -> bool:
    return "version" in words_of(name)


def suggests_index(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name.lower()))
