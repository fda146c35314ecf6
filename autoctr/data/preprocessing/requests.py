"""Finding the column that names each row's request: the candidates that were shown together."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Cells, Floats, matches
from autoctr.data.parsing.numbers import is_missing
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.names import words_of

_ID = "(id|uid|uuid|guid|key|no|num|number|hash)"
_REQUEST = re.compile(
    rf"(request|req|impression|serp|slate|auction|pageview|qid){_ID}?$|(imp|pv|search|srch|display){_ID}$"
)
_SESSION = re.compile(rf"(session|visit){_ID}?$")
# These outlast a request, so they are features however the rows are sorted.
_LASTING = re.compile(
    r"(user|usr|\bu|customer|cust|member|visitor|client|account|person|reader|viewer|subscriber|player|device|"
    r"cookie|\bip|item|\bi|\bads?|product|sku|article|movie|video|song|creative|campaign|advertiser|author|site|"
    rf"\bapp|publisher|shop|store|query|keyword)[ _]?{_ID}?\b"
)
_FEWEST_REQUESTS = 20
_LARGEST_UNNAMED = 100  # rows in a usual request
_PROBED_ROWS = 200_000
_NEARLY_ALL = 0.9


def suggests_request(name: str) -> bool:
    return any(pattern.search("".join(words_of(name))) for pattern in (_REQUEST, _SESSION))


def names_something_lasting(name: str) -> bool:
    return bool(_LASTING.search(" ".join(words_of(name)))) and not suggests_request(name)


def find_request(
    staged: StagedRows, columns: Iterable[str], labels: NDArray[np.int8], times: Floats | None
) -> str | None:
    """Of several that fit, the one that is named as a request wins, and then the one with more values."""
    rows, found = staged.starts[1], {}
    if times is not None and len(np.unique(times[:rows])) < 3:
        times = None
    for name in columns:
        if names_something_lasting(name) or matches(staged.head(name), r"^-?\d*[.,]\d*[1-9]").any():
            continue
        letters = "".join(words_of(name))
        # A split by time parts few sessions, and their later rows do follow the earlier ones in serving.
        is_named = bool(_REQUEST.search(letters) or (times is None and _SESSION.search(letters)))
        probed = rows if is_named else min(rows, _PROBED_ROWS)
        if not is_named and not _come_in_runs(staged.batches[0].columns[name]):
            continue
        cells = staged.cells(name, np.arange(probed))
        filled = ~is_missing(cells.values)[cells.codes]
        cells = cells[filled].compacted()
        if not _FEWEST_REQUESTS <= len(cells.values) <= _NEARLY_ALL * len(cells) or filled.mean() < 0.5:
            continue
        spans = None if times is None else _spans(cells, times[:probed][filled])
        if is_named:
            fits = times is None or spans is None or spans.mean() <= 0.01 * _spread(times[:rows])
        else:
            fits = _look_like_slates(cells, labels[:probed][filled], spans)
        if fits:
            found[name] = (is_named and not _SESSION.search(letters), len(cells.values) / probed)
    return max(found, key=lambda name: found[name], default=None)


def _spread(times: Floats) -> float:
    return float(np.nanmax(times) - np.nanmin(times))


def _come_in_runs(cells: Cells) -> bool:
    return bool(_NEARLY_ALL * (1 + np.count_nonzero(np.diff(cells.codes))) <= len(cells.values))


def _spans(cells: Cells, times: Floats) -> Floats:
    """For each value, the time from its first row to its last."""
    first, last = np.full((2, len(cells.values)), np.nan)
    np.fmin.at(first, cells.codes, times)
    np.fmax.at(last, cells.codes, times)
    return np.nan_to_num(last - first)


def _look_like_slates(cells: Cells, labels: NDArray[np.int8], spans: Floats | None) -> bool:
    """Whether runs of rows are requests, and not the users of a log that is sorted by them.

    A user's rows are spread over time. Without times, users differ more than requests in rows and clicks.
    """
    sizes = cells.counts
    if not 2 <= np.median(sizes) <= _LARGEST_UNNAMED:
        return False
    if spans is not None:
        return bool((spans[sizes > 1] == 0).mean() >= _NEARLY_ALL)
    has_one_click = (np.bincount(cells.codes, labels == 1) == 1).mean() >= _NEARLY_ALL
    return bool(has_one_click or sizes.max() <= min(2 * np.median(sizes), _LARGEST_UNNAMED))
