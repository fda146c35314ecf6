"""Workers on this machine: joblib's processes, with the cores and GPUs divided among them."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from autoctr.config.train import TrainConfig
from autoctr.learners.faults import DeviceError
from autoctr.learners.hardware import thread_count, torch_threads
from autoctr.resources import available_memory
from autoctr.study.budget import Budget
from autoctr.study.execution.child import exit_with_parent
from autoctr.study.execution.executor import InProcessExecutor, Result
from autoctr.study.execution.joining import WorkerSpec, run_task
from autoctr.study.execution.live import LiveFolder
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.execution.worker import Worker
from autoctr.study.storage.database import DatabaseError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
_LEAST_SECONDS, _LONG_SECONDS, _MANY_TRIALS = 30, 300, 50
_BYTES_PER_WORKER = 3e9
_DEVICE_FAULTS_PER_WORKER = 3  # a new process may cure one, but not a broken card
_SECONDS_TO_RETURN, _POLL_SECONDS = 3.0, 0.05  # the first is for a worker to leave the trials


def visible_cards() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    # Torch also counts cards that it cannot use, as under an old driver.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return listed.split(",")[:count] if listed else [str(card) for card in range(count)]


def default_workers(budget: Budget, train: TrainConfig) -> int:
    """Trials gain little from further threads, so each core, or each GPU, gets its own.

    A search of a few seconds or trials stays in one process, where it can be repeated exactly.
    """
    cards = len(visible_cards()) if train.device != "cpu" else 0
    least_seconds = _LONG_SECONDS if cards else _LEAST_SECONDS
    if (budget.seconds or math.inf) < least_seconds or (budget.trials or math.inf) < _MANY_TRIALS:
        return 1
    wanted = cards or thread_count() // (train.threads or 1)
    return max(1, min(wanted, int(available_memory() / _BYTES_PER_WORKER)))


def is_short(budget: Budget) -> bool:
    return (budget.seconds or math.inf) < _LONG_SECONDS


def worker_environment(place: int, workers: int, cores: int, cards: list[str]) -> dict[str, str]:
    """One worker's environment. With more workers than cards, they share cards in turn."""
    threads = max(1, cores // workers + (place < cores % workers))
    card = {"CUDA_VISIBLE_DEVICES": cards[place % len(cards)]} if cards else {}
    return dict.fromkeys(_THREAD_VARIABLES, str(threads)) | card


class LocalPool(WorkerPool):
    """Each worker has a joblib pool of its own, because one death ends all the processes of such a pool."""

    def __init__(self, size: int, worker_spec: WorkerSpec, *, leaves_a_share: bool = False) -> None:
        self.size, self._worker_spec, self._shares = size, worker_spec, size + leaves_a_share
        self._workers: dict[int, tuple[ProcessPoolExecutor, Future[bool]]] = {}
        self._device_faults, self.local_size = 0, size
        self._recall = LiveFolder(worker_spec.study).new_recall_file()

    def refill(self) -> list[str]:
        causes = []
        for place, (executor, future) in list(self._workers.items()):
            if not future.done():
                continue
            error = future.exception()
            if isinstance(error, DeviceError):
                self._device_faults += 1
                if self._device_faults > _DEVICE_FAULTS_PER_WORKER * self.size:
                    raise error
            elif not isinstance(error, BrokenProcessPool | DatabaseError) and future.result():
                self.is_exhausted = True
                continue
            causes.append(" ".join(str(error or "it found no running search.").split()))
            executor.shutdown(kill_workers=True)
            del self._workers[place]
        self._start_missing()
        return causes

    def _start_missing(self) -> None:
        for place in set(range(self.size)) - set(self._workers):
            share = worker_environment(place, self._shares, thread_count(), visible_cards())
            executor = ProcessPoolExecutor(
                1, initializer=exit_with_parent, initargs=(os.getpid(),), env=share
            )
            future = executor.submit(
                run_task, self._worker_spec, int(share[_THREAD_VARIABLES[0]]), self._recall
            )
            self._workers[place] = executor, future

    def map(self, tasks: Sequence[Callable[[], Result]], budget: Budget) -> Iterator[Result]:
        """This process runs tasks too if a share of the cores is left to it, or a worker is missing."""
        self._recall.touch()
        if len(tasks) > 1:
            self._start_missing()
        waiting, results, serving = deque(tasks), SimpleQueue[Result](), set[int]()

        def serve(place: int, executor: ProcessPoolExecutor, trials: Future[bool]) -> None:
            with suppress(Exception):  # no task is left, or the worker has died
                if not isinstance(trials.exception(), DeviceError):
                    serving.add(place)
                    while True:
                        task = waiting.popleft()
                        try:
                            results.put(executor.submit(task).result())
                        except Exception:
                            waiting.appendleft(task)
                            raise
            serving.discard(place)

        for place, worker in self._workers.items():
            threading.Thread(target=serve, args=(place, *worker), daemon=True).start()
        has_own_share = self._shares > self.size or not self._workers
        patience, left = Budget(None, 0 if has_own_share else _SECONDS_TO_RETURN), len(tasks)
        try:
            while left and not budget.out_of_time():
                if results.empty() and len(serving) < self._shares and patience.out_of_time():
                    self._run_next_here(waiting, results)
                with suppress(Empty):
                    yield results.get(timeout=_POLL_SECONDS)
                    left -= 1
        finally:
            waiting.clear()

    def _run_next_here(self, waiting: deque[Callable[[], Result]], results: SimpleQueue[Result]) -> None:
        try:
            task = waiting.popleft()
        except IndexError:
            return
        with torch_threads(self.spare_threads()), threadpool_limits(self.spare_threads(), "blas"):
            results.put(task())

    def spare_threads(self) -> int:
        return max(1, thread_count() // self._shares)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1][0].shutdown(kill_workers=True)


class InProcessWithPool(InProcessExecutor):
    """For a short search: the coordinator is one of the workers, so the first trial waits for no process."""

    def __init__(self, worker: Worker, size: int, worker_spec: WorkerSpec) -> None:
        super().__init__(worker)
        self.size, self._pool = size, LocalPool(size - 1, worker_spec, leaves_a_share=True)
        self.local_size = size

    def advance(self, ended: int, budget: Budget, first_validation: Budget) -> bool:
        self._pool.supervise(ended)
        threads = self.spare_threads()
        with torch_threads(threads), threadpool_limits(threads, "blas"):
            return super().advance(ended, budget, first_validation)

    def map(self, tasks: Sequence[Callable[[], Result]], budget: Budget) -> Iterator[Result]:
        return self._pool.map(tasks, budget)

    def spare_threads(self) -> int:
        return self._pool.spare_threads()

    def close(self) -> None:
        self._pool.close()
