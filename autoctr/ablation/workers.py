"""Carrying out an ablation's runs, in this process or in one for each worker."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Protocol

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from autoctr.ablation.designs import Job
from autoctr.ablation.run import Run, Task, from_cache
from autoctr.data.dataset import Dataset
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.hardware import thread_count
from autoctr.signals import raising_when_overdue
from autoctr.study.budget import Budget
from autoctr.study.execution.child import exit_with_parent
from autoctr.study.execution.joining import Blocks, own_blocks, register_blocks
from autoctr.study.execution.local import visible_cards, worker_environment

_POLL_SECONDS = 0.5


class Workers(Protocol):
    def advance(self, wanted: list[Job]) -> list[tuple[Job, Run]]:
        """Work on the first of these jobs for a while, and return those that have ended."""

    def close(self) -> None: ...


class InProcess:
    def __init__(
        self, task_of: Callable[[Job], Task], datasets: Mapping[str, Dataset], budget: Budget
    ) -> None:
        self._task_of, self._datasets, self._budget = task_of, datasets, budget

    def advance(self, wanted: list[Job]) -> list[tuple[Job, Run]]:
        job, is_over = wanted[0], self._budget.out_of_time
        with suppress(OutOfTimeError), raising_when_overdue(OutOfTimeError, is_over, 0):
            return [(job, self._task_of(job).run(self._datasets.__getitem__, Monitor(out_of_time=is_over)))]
        return []

    def close(self) -> None:
        pass


class Processes:
    """Each worker has a pool of its own, because one death ends all the processes of a pool."""

    def __init__(self, task_of: Callable[[Job], Task], size: int, budget: Budget) -> None:
        self._task_of, self._size, self._budget = task_of, size, budget
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._running: dict[int, tuple[Job, Future[Run]]] = {}
        self._lost: set[str] = set()  # the jobs whose worker has died once

    def advance(self, wanted: list[Job]) -> list[tuple[Job, Run]]:
        begun = {job.key for job, _ in self._running.values()}
        idle = [place for place in range(self._size) if place not in self._running]
        for place, job in zip(idle, (job for job in wanted if job.key not in begun), strict=False):
            with suppress(BrokenProcessPool):  # it died while idle, and is replaced on the next call
                pool = self._pools.pop(place, None) or self._new_pool(place)
                task = self._task_of(job)
                self._running[place] = job, pool.submit(_run, task, own_blocks(task.config.to_yaml()))
                self._pools[place] = pool
        futures = [future for _, future in self._running.values()]
        wait(futures, min(self._budget.remaining, _POLL_SECONDS), FIRST_COMPLETED)
        ended = [place for place, (_, future) in self._running.items() if future.done()]
        return [result for place in ended if (result := self._result(place))]

    def _new_pool(self, place: int) -> ProcessPoolExecutor:
        share = worker_environment(place, self._size, thread_count(), visible_cards())
        return ProcessPoolExecutor(1, initializer=exit_with_parent, initargs=(os.getpid(),), env=share)

    def _result(self, place: int) -> tuple[Job, Run] | None:
        job, future = self._running.pop(place)
        try:
            return job, future.result()
        except BrokenProcessPool:
            self._pools.pop(place).shutdown(kill_workers=True)
        if job.key in self._lost:
            return job, Run(failure="its worker died twice, perhaps for lack of memory. Try fewer --workers.")
        self._lost.add(job.key)
        return None

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].shutdown(kill_workers=True)


def _run(task: Task, blocks: Blocks) -> Run:
    register_blocks(blocks)
    return task.run(from_cache)
