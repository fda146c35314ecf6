"""Cells that hold a fixed number of numbers, such as pretrained embeddings."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import JOINER, Mask, matches, text, to_numpy
from autoctr.data.parsing.numbers import is_missing

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan(\(\w*\))?)$"  # as Arrow casts
_PROBED_VALUES = 500
_LEAST_SHARE_ALIKE = 0.95
_MOST_CATEGORIES = 50


class Vectors(NamedTuple):
    """One entry per distinct cell."""

    values: NDArray[np.float32]  # [cells, size]; NaN where missing
    is_text: Mask  # the cell is filled, but is no vector of this size


class _NumberLists(NamedTuple):
    numbers: NDArray[np.float64]  # of all cells, end to end
    lengths: NDArray[np.int64]  # [cells]
    is_text: Mask  # [cells]


def _entries(values: pa.Array) -> _NumberLists:
    values = pc.replace_substring_regex(values, rf"^{JOINER}|^\s*[\[({{]?\s*|\s*[\])}}]?\s*$", "")
    has_decimal_commas = matches(values, "[|;^]")
    values = pc.if_else(has_decimal_commas, pc.replace_substring(values, ",", "."), values)
    is_typed = to_numpy(pc.match_substring(values, JOINER))
    if not is_typed.all():
        values = pc.if_else(is_typed, values, pc.replace_substring_regex(values, r"\s*[,;|^]\s*|\s+", JOINER))
    lists = pc.split_pattern(pc.if_else(is_missing(values), None, values), JOINER)
    words, is_text = lists.flatten(), np.zeros(len(values), bool)
    try:
        numbers = words.cast(pa.float64())
    except pa.ArrowInvalid:
        is_number = matches(words, _NUMBER)
        is_text[to_numpy(pc.list_parent_indices(lists))[~is_number & ~is_missing(words)]] = True
        numbers = pc.if_else(is_number, words, text("nan")).cast(pa.float64())
    return _NumberLists(to_numpy(numbers), to_numpy(lists.value_lengths().fill_null(0)), is_text)


def read_vectors(values: pa.Array, size: int, *, padded: bool = False) -> Vectors:
    """If `padded`, a shorter list is filled with zeros and a longer one is cut."""
    numbers, lengths, is_text = _entries(values)
    fits = (lengths > 0 if padded else lengths == size) & ~is_text
    places = np.arange(len(numbers)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    vectors = np.zeros((len(values), size), np.float32)
    with np.errstate(over="ignore"):
        vectors[np.arange(size) < lengths[:, None]] = numbers[places < size]
    vectors[np.isinf(vectors) | ~fits[:, None]] = np.nan
    return Vectors(vectors, ~fits & (lengths > 0))


def longest_size(values: pa.Array) -> int:
    _, lengths, is_text = _entries(values)
    return int(lengths[~is_text].max(initial=0))


def usual_size(values: pa.Array) -> int:
    """The commonest number of entries among cells that hold only numbers, or 0."""
    _, lengths, is_text = _entries(values[:_PROBED_VALUES])
    return int(np.bincount(lengths[~is_text & (lengths > 0)], minlength=1).argmax())


def are_vectors(values: pa.Array) -> bool:
    """Lists of ids may have one length too, so a vector also needs fractions, signs, or only 0 and 1."""
    numbers, lengths, is_text = _entries(values[:_PROBED_VALUES])
    size = usual_size(values)
    fits = (lengths == size) & ~is_text
    if size < 2 or fits.sum() < _LEAST_SHARE_ALIKE * np.count_nonzero(lengths):
        return False
    numbers = numbers[np.repeat(fits, lengths)]
    numbers = numbers[np.isfinite(numbers)]
    is_one_hot = size > 2 and np.isin(numbers, (0, 1)).all()
    return bool((numbers % 1 != 0).any() or (numbers < -1).any() or is_one_hot)


def are_ragged_vectors(values: pa.Array) -> bool:
    """Lists of fractions, of any lengths. Few distinct ones, such as ratings, do better as categories."""
    numbers, _, is_text = _entries(values[:_PROBED_VALUES])
    numbers = numbers[np.isfinite(numbers)]
    is_varied = len(np.unique(numbers)) > _MOST_CATEGORIES
    return bool(is_varied and (~is_text).mean() >= _LEAST_SHARE_ALIKE and (numbers % 1 != 0).mean() > 0.5)
