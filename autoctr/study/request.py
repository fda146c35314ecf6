"""What one call of `search` asks for."""

from dataclasses import dataclass
from pathlib import Path

from autoctr.data.dataset import Dataset
from autoctr.space.space import Space
from autoctr.study.budget import Budget
from autoctr.study.execution.dask import DaskPool
from autoctr.study.execution.joining import worker_spec_for
from autoctr.study.execution.live import SearchSpec
from autoctr.study.execution.local import LocalPool, default_workers
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.listener import Listener
from autoctr.study.storage.server import Server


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

    def worker_pool(self, spec: SearchSpec) -> WorkerPool | None:
        """None if this process runs its trials itself."""
        worker_spec = worker_spec_for(self.path, self.server, spec)
        if self.cluster:
            return DaskPool(self.cluster, self.workers, worker_spec, self.listener)
        workers = self.workers or default_workers(self.budget, self.space.at({}).config.train)
        if workers == 1:
            return None
        self.listener.note(f"Trials run on {workers} workers.")
        return LocalPool(workers, worker_spec)
