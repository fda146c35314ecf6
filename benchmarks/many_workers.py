"""Trials an hour from 1 to 64 workers, on the default space and PostgreSQL, with a learner that only waits.

python -m benchmarks.many_workers [--workers 1 4 16 64] [--seconds 15] [--profile FILE]

The coordinator, the sampler, the pruner, the claims and the database are real. Workers are forked from one
that has run the study's first trials, so that start-up is not measured and torch is imported once. They all
share this machine's cores, which a real cluster's would not.
"""

import argparse
import cProfile
import gc
import json
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean
from typing import Any

import optuna
from sqlalchemy import Engine, event
from threadpoolctl import threadpool_limits

from autoctr.data.dataset import load_dataset
from autoctr.space.load import load_space
from autoctr.study.budget import Budget
from autoctr.study.execution import joining
from autoctr.study.execution.live import LiveFolder
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.execution.worker import Worker
from autoctr.study.launch import run_search
from autoctr.study.listener import Listener
from autoctr.study.request import SearchRequest
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.server import parse_storage
from benchmarks.markdown import row
from benchmarks.waiting import TRIALS_ONLY, WaitingLearner, postgres, replace_learners

SPACE = {"extends": "auto", "data": {"simulated_rows": 2000}, "search": TRIALS_ONLY}
_FORK = multiprocessing.get_context("fork")


class OutsideWorkers(WorkerPool):
    """The coordinator then runs no trial itself, as on a Dask cluster."""

    def refill(self) -> list[str]:
        return []


class Request(SearchRequest):
    def executor(self, *_: Any) -> WorkerPool:
        return OutsideWorkers()


class Journal:
    """A file of timed events, to which all workers append."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()

    def add(self, kind: str, **numbers: float) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"kind": kind, "at": time.monotonic(), **numbers}) + "\n")

    def read(self, kind: str, since: float) -> list[dict[str, Any]]:
        events = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [one for one in events if one["kind"] == kind and one["at"] >= since]


def work(worker: Worker, journal: Journal, delay: float, profile: Path | None) -> None:
    counts, trial_lock = Counter[str](), worker.live.trial_lock
    event.listen(Engine, "before_cursor_execute", lambda *_: counts.update(["queries"]))

    @contextmanager
    def measured(kind: str) -> Iterator[None]:
        wall, cpu, queries = time.monotonic(), time.process_time(), counts["queries"]
        yield
        wall, cpu = time.monotonic() - wall, time.process_time() - cpu
        journal.add(kind, wall=wall, cpu=cpu, queries=counts["queries"] - queries)

    @contextmanager
    def measured_lock(*arguments: Any) -> Iterator[Any]:
        with trial_lock(*arguments) as lock, measured("lock"):
            yield lock

    worker.live.trial_lock = measured_lock
    WaitingLearner.announce = staticmethod(lambda kind, _: journal.add(kind, worker=os.getpid()))
    worker.sampler.study.sampler.random.seed(os.getpid())
    profiler = cProfile.Profile(time.process_time)
    time.sleep(delay)
    while True:
        with measured("trial"):
            if profile:
                profiler.runcall(worker.run_trial, lambda: False)
                profiler.dump_stats(profile)
            else:
                worker.run_trial(lambda: False)


def trials_between(journal: Journal, since: float, until: float, seconds: float) -> float:
    """Parts of trials count too, so that a short window gives an exact rate."""
    ends, trials = journal.read("ended", 0), 0.0
    for start in journal.read("started", 0):
        own = (one["at"] for one in ends if one["worker"] == start["worker"] and one["at"] > start["at"])
        end = next(own, max(until, start["at"] + seconds))
        trials += max(min(end, until) - max(start["at"], since), 0) / (end - start["at"])
    return trials


def first_worker(study: Path, trials: int) -> Worker:
    """It fills the study with random trials, so that the sampler works as hard as in a long search."""
    spec, live = joining.wait_for_search(study, Budget(None, 60)), LiveFolder(study)
    assert spec, "the search did not start"
    worker = joining._worker(StudyFolder.open(study), live, spec, Listener())
    optuna_study = worker.sampler.study
    sampler, optuna_study.sampler = optuna_study.sampler, optuna.samplers.RandomSampler(0)
    while len(worker.runner.folder.trials()) < trials:
        worker.run_trial(lambda: False)
    optuna_study.sampler = sampler
    return worker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 4, 16, 64], help="in rising order")
    parser.add_argument("--seconds", type=float, default=15, help="of each trial")
    parser.add_argument("--earlier-trials", type=int, default=160)
    parser.add_argument("--profile", type=Path, help="for the processor time of one of the last workers")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    replace_learners()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = parse_storage(stack.enter_context(postgres()))
        stack.enter_context(threadpool_limits(1))
        processes = []

        def fork(function: Any, *values: Any) -> None:
            gc.freeze()  # or each process's collector would copy the pages that they share
            processes.append(process := _FORK.Process(target=function, args=values))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)

        space, study, journal = load_space(SPACE), folder / "study", Journal(folder / "journal")
        budget = Budget(None, 8 * 3600)
        fork(run_search, Request(space, load_dataset(space.data), study, budget, Listener(), server=server))
        worker = first_worker(study, arguments.earlier_trials)

        costs = ("lock held, ms", "of which processor, ms", "queries under the lock", "processor a trial, ms")
        row("workers", "trials an hour", "share of the ideal", *costs, "queries a trial")
        row(*["---:"] * 8)
        for workers in arguments.workers:
            WaitingLearner.seconds = 0
            worker.run_trial(lambda: False)  # so that the new workers know of all trials so far
            worker.runner.folder.database.close()
            WaitingLearner.seconds, new = seconds, workers - len(processes) + 1
            for place in range(new):
                is_profiled = workers == arguments.workers[-1] and not place
                fork(work, worker, journal, seconds * place / new, arguments.profile if is_profiled else None)
            time.sleep(seconds if new > 1 else 1)
            since = time.monotonic()
            time.sleep(seconds * (2 if workers == arguments.workers[-1] else 1.1))
            until = time.monotonic()
            assert all(process.is_alive() for process in processes)
            rate = trials_between(journal, since, until, seconds) / (until - since)
            cells = [f"{3600 * rate:,.0f}", f"{rate * seconds / workers:.0%}"]
            for kind, keys in (("lock", ("wall", "cpu", "queries")), ("trial", ("cpu", "queries"))):
                events = journal.read(kind, since)
                means = {key: mean(one[key] for one in events) for key in keys}
                cells += [f"{value * (1 if key == 'queries' else 1000):,.0f}" for key, value in means.items()]
            row(workers, *cells)


if __name__ == "__main__":
    main()
