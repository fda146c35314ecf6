"""The loops of statistics, trends and co-occurrence. A code numbers a value from 0; a key is an int64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.kernels.compiling import inner, serial_kernel

Array = NDArray[Any]
ROWS, FIRST, LAST, STAMP, SUMS = range(5)  # a value's state. Its sums are faded to the time in STAMP
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@serial_kernel
def find_buckets(values: Array, edges: Array, codes: Array) -> None:
    """Fills `codes` [M,N]: 0 for NaN, else 1 + the number of `edges` [M,E] that are below `values` [M,N]."""
    for column in range(len(values)):
        own, found = values[column], codes[column]
        for row in range(len(own)):
            found[row] = own[row] == own[row]
        for edge in edges[column]:
            for row in range(len(own)):
                found[row] += edge < own[row]


@inner
def _slot_of(key: int, keys: Array, slots: Array) -> np.uint64:
    """The slot that holds the key's place, or the empty one where it belongs."""
    last = np.uint64(len(slots) - 1)
    slot = (np.uint64(key) * _GOLDEN >> np.uint64(32)) & last
    while slots[slot] != len(keys) and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@serial_kernel
def fill_slots(keys: Array, slots: Array) -> None:
    """A hash table of the places in `keys` [U]. There are 2^n `slots`, and an empty one holds U."""
    for place in range(len(keys)):
        slots[_slot_of(keys[place], keys, slots)] = place


@serial_kernel
def find_places(wanted: Array, keys: Array, slots: Array, places: Array) -> None:
    for row in range(len(wanted)):
        places[row] = slots[_slot_of(wanted[row], keys, slots)]


@serial_kernel
def add_by_code(codes: Array, amounts: Array, sums: Array) -> None:
    """Adds each row's 1 and `amounts` [N,2] to its code's `sums` [U,3]."""
    for row in range(len(codes)):
        code = np.uint32(codes[row])
        sums[code, 0] += 1
        sums[code, 1] += amounts[row, 0]
        sums[code, 2] += amounts[row, 1]


@serial_kernel
def sum_windows(
    codes: Array, amounts: Array, events: Array, windows: Array, sums: Array, found: Array
) -> None:
    """For each (row, begin, end) of `windows` [N,3], `found[:,row]` becomes the count and the `amounts` [N,2]
    of the rows `events[begin:end]` that have its code. Neither bound may fall. `sums` [U,3] starts as 0."""
    begin = end = 0
    for query in range(len(windows)):
        while end < windows[query, 2] or begin < windows[query, 1]:
            if end < windows[query, 2]:
                event, sign, end = np.uint32(events[end]), 1.0, end + 1
            else:
                event, sign, begin = np.uint32(events[begin]), -1.0, begin + 1
            code = np.uint32(codes[event])
            sums[code, 0] += sign
            sums[code, 1] += sign * amounts[event, 0]
            sums[code, 2] += sign * amounts[event, 1]
        row = np.uint32(windows[query, 0])
        code = np.uint32(codes[row])
        found[0, row], found[1, row], found[2, row] = sums[code, 0], sums[code, 1], sums[code, 2]


@serial_kernel
def add_pair_gains(firsts: Array, seconds: Array, amounts: Array, sums: Array, gains: Array) -> None:
    """Adds to `gains` [C], for each combination of a first code with one in column c of `seconds` [N,C],

        (sum of r[i]·r[j] over its rows i ≠ j) / (sum of h + 10),   with (r, h) = `amounts` [N,2].

    `firsts` [N] is sorted. No two columns share a code, and `sums` [U,3] starts and ends as 0.
    """
    begin = 0
    for end in range(1, len(firsts) + 1):
        if end < len(firsts) and firsts[end] == firsts[begin]:
            continue
        for row in range(begin, end if end > begin + 1 else begin):
            residual, curvature = amounts[row, 0], amounts[row, 1]
            for column in range(len(gains)):
                code = np.uint32(seconds[row, column])
                sums[code, 0] += residual * sums[code, 1]
                sums[code, 1] += residual
                sums[code, 2] += curvature
        for row in range(begin, end if end > begin + 1 else begin):
            for column in range(len(gains)):
                code = np.uint32(seconds[row, column])
                if sums[code, 2] != 0:
                    gains[column] += 2 * sums[code, 0] / (sums[code, 2] + 10)
                    sums[code, 0] = sums[code, 1] = sums[code, 2] = 0
        begin = end


@inner
def _fade(state: Array, code: int, now: float, half_life: float) -> None:
    """Each half-life is a sixth of the last, so its factor is the last one's sixth power."""
    if now > state[code, STAMP]:
        factor = np.exp2((state[code, STAMP] - now) / half_life)
        for place in range(SUMS, state.shape[1], 2):
            factor = factor if factor > 1e-30 else 0.0  # tiny numbers are slow
            state[code, place] *= factor
            state[code, place + 1] *= factor
            factor = (factor * factor * factor) ** 2
        state[code, STAMP] = now


@serial_kernel
def follow(
    events: tuple[Array, Array, Array],
    done: int,
    queries: tuple[Array, Array, Array],
    half_life: float,
    state: Array,
    found: Array,
) -> None:
    """Goes on adding events to `state` after the first `done`, and reads it for each query.

    events   in time order: codes [N], times [N], and weights and clicks [N,2]
    queries  codes [Q], how many events each knows [Q], rising, and the time of the last of those [Q]
    state    [U,4+2H], by the names above. The last row takes every event
    found    [2,3+2H,Q], of its code and of the last row: rows, age, idle time, and the faded sums
    """
    codes, times, amounts = events
    asked, visible, ends = queries
    everyone = np.int32(len(state) - 1)
    for query in range(len(asked)):
        while done < visible[query]:
            for code in (codes[done], everyone):
                _fade(state, code, times[done], half_life)
                state[code, ROWS] += 1
                state[code, FIRST], state[code, LAST] = min(state[code, FIRST], times[done]), times[done]
                for place in range(SUMS, state.shape[1], 2):
                    state[code, place] += amounts[done, 0]
                    state[code, place + 1] += amounts[done, 1]
            done += 1
        for side in range(2):
            code, now = everyone if side else asked[query], ends[query]
            _fade(state, code, now, half_life)
            found[side, 0, query] = state[code, ROWS]
            found[side, 1, query], found[side, 2, query] = now - state[code, FIRST], now - state[code, LAST]
            for place in range(SUMS, state.shape[1]):
                found[side, place - 1, query] = state[code, place]


@serial_kernel
def fill_vectors(
    picks: tuple[Array, Array],
    tables: tuple[Array, Array, Array],
    largest: np.float32,
    found: Array,
    first: int,
) -> None:
    """Fills `found[:, first : first + R + 1]` with standardised co-occurrence vectors and their log counts.

    picks   each row's place in the sums [N], and the row of the basis that is taken from them [N]
    tables  the sums [U,R+1], the basis [V,R+1], and the centres and factors [2,R+1]
    """
    (places, left_out), (sums, basis, scales) = picks, tables
    rank, centres, factors = sums.shape[1] - 1, scales[0], scales[1]
    for row in range(len(places)):
        own, other, features = sums[places[row]], basis[left_out[row]], found[row, first : first + rank + 1]
        count = own[rank] - other[rank]
        weight = np.float32(1) / np.sqrt(max(count, np.float32(1)))
        for k in range(rank):
            features[k] = min(
                max(((own[k] - other[k]) * weight - centres[k]) * factors[k], -largest), largest
            )
        features[rank] = min(max((np.log1p(count) - centres[rank]) * factors[rank], -largest), largest)
