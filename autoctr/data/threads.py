"""Spreading work over the cores. Arrow, NumPy and our kernels all release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 16  # each holds a batch or a column in memory


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, also in the order of results and errors. Only a few items are taken ahead."""
    threads, calls = min(pa.cpu_count(), _MOST_THREADS), _calls(function, items)
    first = list(islice(calls, 2 if threads > 1 else 0))
    if len(first) < 2:
        yield from (call() for call in chain(first, calls))
        return
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for call in chain(_emptying(first), calls):
            pending.append(pool.submit(call))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def made_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """From the third on, each item is made on another thread while the one before it is in use."""
    yield from islice(items, 1 if pa.cpu_count() > 1 else None)
    if not (following := list(islice(items, 1))):
        return
    with ThreadPoolExecutor(1) as pool:
        while following:
            future = pool.submit(list, islice(items, 1))
            yield following.pop()
            following = future.result()


def _emptying(items: list[Item]) -> Iterator[Item]:
    while items:
        yield items.pop(0)


def _calls(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Callable[[], Result]]:
    """A failure to make an item waits for its turn."""

    def fail(error: Exception) -> Result:
        raise error

    try:
        for item in items:
            yield partial(function, item)
    except Exception as error:
        yield partial(fail, error)


class cached(Generic[Result]):
    """As `functools.cached_property`, which in Python 3.11 makes the threads of all instances take turns."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        self._function = function

    def __get__(self, instance: object, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._function.__name__] = self._function(instance)
        return value
