"""What one call of `search` asks for."""

from dataclasses import dataclass
from pathlib import Path

from autoctr.data.dataset import Dataset
from autoctr.space.space import Space
from autoctr.study.budget import Budget
from autoctr.study.execution.dask import Cluster
from autoctr.study.execution.joining import invitation
from autoctr.study.execution.live import Plan
from autoctr.study.execution.local import Pool, default_workers
from autoctr.study.execution.pool import Crew
from autoctr.study.listener import Listener
from autoctr.study.storage.server import Server


@dataclass(frozen=True)
class Request:
    space: Space
    dataset: Dataset
    path: Path
    budget: Budget
    listener: Listener
    workers: int | None = None
    server: Server | None = None
    cluster: str | None = None
    start_from: Path | None = None

    def crew(self, plan: Plan) -> Crew | None:
        """None if this process runs its trials itself. Workers start when the crew is first checked."""
        invited = invitation(self.path, self.server, plan)
        if self.cluster:
            cluster = Cluster(self.cluster, self.workers, invited, self.listener)
            cluster.tend()
            return cluster
        workers = self.workers or default_workers(self.budget, self.space.at({}).config.train)
        if workers == 1:
            return None
        self.listener.note(f"Trials run on {workers} workers.")
        return Pool(workers, invited)
