"""Finding rows that are copies of others, as after a retried export, and not just equal to them by chance."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Floats, Mask, matches, to_numpy
from autoctr.data.parsing.identity import RUN, Hashes, key_terms, mixed, run_hashes, summed
from autoctr.data.preprocessing.leak_signs import BEYOND_CHANCE
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers.batch import CellBatch

Places = NDArray[np.intp]

_MOST_RUNS = 8  # more equal runs than this are a pattern of the log
_AGREEMENTS_PER_MISS = 4
_LEAST_REPLAYED = 0.02  # of the clicks, and of the other rows


def comparisons(
    staged: StagedRows, labels: Collection[str], times: Collection[str], clock: str | None
) -> list[list[str]]:
    """Sets of columns to compare rows by, since a copy may get a new serial number or time of loading.

    The last set lacks even the `clock`, the time of the event, for a part that is filed under two dates.
    """

    def is_serial(name: str) -> bool:
        is_unique = all(len(batch.columns[name].values) == len(batch) for batch in staged.batches)
        return is_unique and not matches(staged.head(name), r"\d[.,]\d").any()

    columns = [name for name in staged.columns if name not in labels]
    columns = [name for name in columns if not staged.holds_vectors(name)] or columns  # those are slow
    lasting = [name for name in columns if name == clock or not (name in times or is_serial(name))]
    sets = (lasting, columns, [name for name in lasting if name != clock])
    return [one for place, one in enumerate(sets) if one and one not in sets[:place]]


def find_originals(
    staged: StagedRows, columns: Sequence[str], labels: NDArray[np.int8], *, across_time: bool
) -> Places | None:
    """For each row, the first row that it is a copy of, or itself. None if there are no copies.

    Rows with a label below 0 are passed over. `across_time`, a user may well do the same again, so only a
    large part of the log that comes again in its order counts.
    """
    rows = np.flatnonzero(labels >= 0)
    earlier, later = _equal_pairs(hashes := _row_hashes(staged, columns)[rows])
    if not len(later):
        return None
    own = labels[rows]
    log_expected = _log_chances(staged, columns, rows[earlier]) + np.log(len(rows))
    is_copy = np.zeros(len(later), bool) if across_time else _are_copies(own, earlier, later, log_expected)
    originals = np.arange(len(labels))
    originals[rows[later[is_copy]]] = rows[earlier[is_copy]]
    if not is_copy.all():
        earlier, later = _repeated_runs(hashes, own)
        if (
            across_time
            and min(np.bincount(own[later], minlength=2) / np.bincount(own, minlength=2).clip(1))
            < _LEAST_REPLAYED
        ):
            return None
        originals[rows[later]] = rows[earlier]
    while (originals != (older := originals[originals])).any():
        originals = older
    return originals if (originals != np.arange(len(labels))).any() else None


def _row_hashes(staged: StagedRows, columns: Sequence[str]) -> Hashes:
    def of_batch(batch: CellBatch) -> Hashes:
        return summed((key_terms(name, batch.columns[name]) for name in columns), len(batch))

    first = next(staged.fresh_batches())
    staged.prepare(lambda name: key_terms(name, first.columns[name]), columns)
    return np.concatenate(list(staged.map(of_batch, staged.fresh_batches())))


def _log_chances(staged: StagedRows, columns: Sequence[str], rows: Places) -> Floats:
    """The logarithm of each of these rows' probability, if the columns were independent."""
    wanted, log_chances = np.zeros(len(staged), bool), np.zeros(len(staged))
    wanted[rows] = True

    def fill(batch: CellBatch) -> None:
        if len(own := np.flatnonzero(wanted[batch.span])):
            keys = (batch.columns[name].keys for name in columns)
            log_chances[batch.first_row + own] = sum(
                np.log(one.counts[one.codes[own]] / len(batch)) for one in keys
            )

    list(staged.map(fill, staged.fresh_batches()))
    return log_chances[rows]


def _equal_pairs(hashes: Hashes) -> tuple[Places, Places]:
    """Each place whose hash occurred before, and where it last did: (earlier, later)."""
    ascending = np.sort(hashes)  # much faster than finding the order, which only the repeated ones need
    if not len(repeated := ascending[1:][ascending[1:] == ascending[:-1]]):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    places = np.flatnonzero(to_numpy(pc.is_in(hashes, pa.array(repeated))))
    order = places[np.argsort(hashes[places], kind="stable")]
    repeats = np.flatnonzero(np.diff(hashes[order]) == 0)
    return order[repeats], order[repeats + 1]


def _are_copies(labels: NDArray[np.int8], earlier: Places, later: Places, log_expected: Floats) -> Mask:
    """Rows that are equal by chance are clicked independently, whereas the copy of a click is a click.

    So the pairs are taken from the least expected one on, for as long as their clicks agree. Where clicks are
    the commoner outcome, non-clicks take their place.
    """
    rarer = int(np.delete(labels, later).mean() <= 0.5)
    order = np.argsort(log_expected, kind="stable")[: np.count_nonzero(log_expected < 0)]
    first, second = labels[earlier[order]] == rarer, labels[later[order]] == rarer
    agree = first == second
    lead = np.r_[0, np.cumsum(np.where(agree, first, -_AGREEMENTS_PER_MISS))]
    is_copy = np.zeros(len(later), bool)
    if lead.max() and lead.max() * -np.log((labels == rarer).mean()) > BEYOND_CHANCE:
        end = len(lead) - 1 - int(lead[::-1].argmax())
        is_copy[order[:end]] = agree[:end]
    return is_copy


def _repeated_runs(hashes: Hashes, labels: NDArray[np.int8]) -> tuple[Places, Places]:
    """In a log of few columns only their order shows copies: a long, varied run of rows occurs again."""

    def occurrences(runs: Hashes) -> Places:
        _, codes, counts = np.unique(runs, return_inverse=True, return_counts=True)
        return counts[codes]

    earlier, later = _equal_pairs(runs := run_hashes(mixed(hashes + labels.astype(np.uint64))))
    if len(later):
        changes, counts = np.r_[0, np.cumsum(np.diff(hashes) != 0)], occurrences(runs)[later]
        is_copy = (later - earlier >= RUN) & (changes[later + RUN - 1] - changes[later] >= RUN / 4)
        is_copy &= (counts <= _MOST_RUNS) & (counts == occurrences(run_hashes(hashes))[later])
        earlier, later = earlier[is_copy], later[is_copy]
    originals = np.arange(len(hashes))
    for step in range(RUN):
        originals[later + step] = earlier + step
    copied = np.flatnonzero(originals != np.arange(len(hashes)))
    return originals[copied], copied
