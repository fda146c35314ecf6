"""Cells that hold several values: typed lists, `[a, b]`, or text with a separator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import (
    JOINER,
    TEXT,
    Cells,
    Integers,
    as_keys,
    is_empty,
    matches,
    may_contain,
    text,
    to_numpy,
)
from autoctr.data.parsing.sql import evaluate
from autoctr.data.schema import PADDING

_SEPARATORS = ("|", "^", ";", ",", " ")
_BRACKETED = r"(?s)^\[.*\]$"
_MAPPING = r"(?s)^\{.*\}$"
_WEIGHTED = r"""^['"]?(?P<name>.*?)['"]?\s*[:=]\s*(?P<weight>[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?)$"""
_HEAVIEST = 1e30
_PROBED_VALUES = 5000
# Try JSON first, since only it undoes escapes. DuckDB's own cast reads lists as Python prints them.
_UNBRACKET = r"""array_to_string(coalesce(
    try_cast(try_cast(v AS JSON) AS VARCHAR[]),
    try_cast(v AS VARCHAR[]),
    [v]), $joiner)"""


@dataclass(frozen=True)
class Entries:
    """The entries of each distinct cell, one cell after another."""

    keys: Cells  # a row per entry
    owners: Integers  # [entries]; which distinct cell each belongs to
    lengths: NDArray[np.int64]  # [distinct cells]
    weights: NDArray[np.float32]  # [entries]

    def counts(self, cell_counts: Integers) -> NDArray[np.int64]:
        """How often each key occurs, given how often each distinct cell does."""
        weights = cell_counts[self.owners]
        return np.bincount(self.keys.codes, weights, len(self.keys.values)).astype(np.int64)

    def padded(self, ids: Integers, length: int, keep: Literal["first", "last"]) -> NDArray[np.int32]:
        """[distinct cells, length]: each cell's ids, then PADDING. `ids` holds one id for each key."""
        return self._laid_out(ids[self.keys.codes].astype(np.int32), length, keep, PADDING)

    def padded_weights(self, length: int) -> NDArray[np.float32]:
        return self._laid_out(self.weights, length, "first", 0)

    def _laid_out(self, entries: NDArray[Any], length: int, keep: str, filler: int) -> NDArray[Any]:
        starts = np.cumsum(self.lengths) - self.lengths
        if keep == "last":
            starts += np.maximum(self.lengths - length, 0)
        slots = np.arange(len(self.owners)) - starts[self.owners]
        kept = (slots >= 0) & (slots < length)
        padded = np.full((len(self.lengths), length), filler, entries.dtype)
        padded[self.owners[kept], slots[kept]] = entries[kept]
        return padded


def _split(values: pa.Array, separators: Sequence[str], *, mappings: bool) -> pa.Array:
    values = pc.utf8_trim(values, " \t\r\n")
    if mappings and (braced := matches(values, _MAPPING)).any():
        listed = pc.replace_substring_regex(values, r"^\{|,|\}$", JOINER)
        values = pc.if_else(braced, listed, values)
    typed = to_numpy(pc.starts_with(values, JOINER))
    bracketed = matches(values, _BRACKETED) if may_contain(values, b"[") else np.zeros(len(values), bool)
    for separator in separators:
        values = pc.if_else(typed | bracketed, values, pc.replace_substring(values, separator, JOINER))
    if bracketed.any():
        numpy_words = bracketed & ~matches(values, "', ?'")
        values = pc.if_else(numpy_words, pc.replace_substring_regex(values, r"'\s+'", "','"), values)
        numpy_numbers = matches(values, r"^\[[-\d.\s]*\]$")
        values = pc.if_else(numpy_numbers, pc.replace_substring_regex(values, r"\s+", ","), values)
        joined = evaluate(_UNBRACKET, values.filter(bracketed), joiner=JOINER)
        values = pc.replace_with_mask(values, bracketed, joined.cast(TEXT).fill_null(text("")))
    return pc.split_pattern(values, JOINER)


def _names_and_weights(words: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split `name:weight` entries. The weight is null where an entry has none."""
    found = pc.extract_regex(pc.utf8_trim_whitespace(words), _WEIGHTED)
    names, weights = (pc.struct_field(found, part) for part in ("name", "weight"))
    return pc.coalesce(names, words), pc.replace_substring(weights, ",", ".")


def split_entries(values: pa.Array, separators: Sequence[str], *, weighted: bool = False) -> Entries:
    """Empty entries are left out, and so are those of weight 0. An entry without a weight has weight 1."""
    lists = _split(values, separators, mappings=weighted)
    words = lists.flatten()
    weights = np.ones(len(words), np.float32)
    if weighted:
        words, written = _names_and_weights(words)
        weights[:] = to_numpy(written.cast(pa.float64()).fill_null(1)).clip(-_HEAVIEST, _HEAVIEST)
    keys = Cells.of(words).keys
    filled = ~is_empty(keys.values)[keys.codes] & (weights != 0)
    owners = pc.list_parent_indices(lists).to_numpy()[filled]
    return Entries(keys[filled], owners, np.bincount(owners, minlength=len(values)), weights[filled])


def are_weighted(values: pa.Array, separator: str | None) -> bool:
    """Whether entries are `name:weight`, and not ids with a colon, as in `genre:12` or `colour:3|size:5`."""
    lists = _split(values[:_PROBED_VALUES], as_separators(separator), mappings=True)
    words = pc.utf8_trim_whitespace(lists.flatten())
    filled = ~is_empty(as_keys(words))
    names, weights = _names_and_weights(words.filter(filled))
    if weights.null_count * 2 >= len(weights) or matches(weights.drop_null(), r"^0\d").any():
        return False
    if matches(weights.drop_null(), r"\.|[eE]").any():
        return True
    owners, codes = to_numpy(pc.list_parent_indices(lists))[filled], Cells.of(names).codes
    repeats_in_a_cell = len(np.unique(owners * len(codes) + codes)) < len(codes)
    longest = np.bincount(owners).max()
    return bool(not weights.null_count and not repeats_in_a_cell and 1 < longest < (codes.max() + 1) / 1.5)


def as_separators(separator: str | None) -> tuple[str, ...]:
    return () if separator is None else (separator,)


def are_lists(values: pa.Array) -> bool:
    head = values[:_PROBED_VALUES]
    is_list = matches(head, f"^{JOINER}") | matches(pc.utf8_trim_whitespace(head), _BRACKETED)
    return bool(is_list.any() and (is_list | is_empty(as_keys(head))).all())


def likeliest_separator(values: pa.Array) -> str | None:
    """The most used separator, for a column that is known to hold several values per cell."""
    head = pc.utf8_trim_whitespace(values[:_PROBED_VALUES])
    head = head.filter(~matches(head, f"^{JOINER}|{_BRACKETED}"))
    uses = {mark: to_numpy(pc.match_substring(head, mark)).sum() for mark in _SEPARATORS}
    uses[" "] = min(uses[" "], 1)  # entries may have spaces of their own, so any other mark wins
    best = max(uses, key=lambda mark: uses[mark])
    return best if uses[best] else None


def proven_separator(values: pa.Array) -> str | None:
    """The separator of a column whose cells are combinations of a smaller set of entries."""
    head = values[:_PROBED_VALUES]
    if not matches(head, r"\S ?[|^;, ] ?\S").any() or (separator := likeliest_separator(head)) is None:
        return None
    entries = split_entries(head, [separator])
    lengths = entries.lengths[entries.lengths > 0]
    distinct = np.count_nonzero(entries.keys.counts)
    if len(lengths) == 0 or (lengths > 1).mean() < 0.2:
        return None
    if separator in "|^":  # hardly ever part of a name
        return separator if lengths.min() < lengths.max() or distinct <= len(lengths) else None
    reused = distinct * (2 if separator == " " else 1) < len(lengths) or distinct * 3 < lengths.sum()
    return separator if reused and lengths.min() < lengths.max() else None
