"""What one call of `search` asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autoctr.data.dataset import Dataset
from autoctr.learners.refit import widened
from autoctr.space.space import Space
from autoctr.study.budget import Budget
from autoctr.study.execution.dask import DaskPool
from autoctr.study.execution.executor import Executor, InProcessExecutor
from autoctr.study.execution.joining import worker_spec_for
from autoctr.study.execution.live import SearchSpec
from autoctr.study.execution.local import InProcessWithPool, LocalPool, default_workers, is_short
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.execution.worker import Worker
from autoctr.study.listener import Listener
from autoctr.study.storage.server import Server
from autoctr.study.trial_callbacks import TrialCallbacks


@dataclass(frozen=True)
class SearchRequest:
    space: Space
    dataset: Dataset
    path: Path
    budget: Budget
    listener: Listener
    workers: int | None = None
    server: Server | None = None
    cluster: str | None = None
    start_from: Path | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)  # that stand in for the space's paths
    callbacks: TrialCallbacks = field(default_factory=TrialCallbacks)

    def wider_dataset(self) -> Dataset:
        return widened(self.dataset, self.space.data, self.tables)

    def executor(self, spec: SearchSpec, worker: Worker) -> Executor:
        """`worker` is the coordinator's own."""
        if self.workers or self.cluster or not is_short(self.budget):
            return self.worker_pool(spec) or InProcessExecutor(worker)
        if (size := self._local_workers()) > 1:
            return InProcessWithPool(worker, size, worker_spec_for(self.path, self.server, spec))
        return InProcessExecutor(worker)

    def worker_pool(self, spec: SearchSpec) -> WorkerPool | None:
        """None if this process runs its trials itself."""
        worker_spec = worker_spec_for(self.path, self.server, spec)
        if self.cluster:
            return DaskPool(self.cluster, self.workers, worker_spec, self.listener)
        return LocalPool(size, worker_spec) if (size := self._local_workers()) > 1 else None

    def _local_workers(self) -> int:
        workers = self.workers or default_workers(self.budget, self.space.at({}).config.train)
        if workers > 1:
            self.listener.note(f"Trials run on {workers} workers.")
        return workers
