"""Workers on an existing Dask cluster: one lasting task on each of its workers, as they come and go."""

import uuid
from functools import partial
from typing import Any

from autoctr.errors import AutoCTRError
from autoctr.study.execution.child import PickledTask
from autoctr.study.execution.joining import WorkerSpec, run_task
from autoctr.study.execution.pool import WorkerPool
from autoctr.study.listener import Listener
from autoctr.study.storage.database import DatabaseError

_CONNECT_SECONDS = 10


class DaskPool(WorkerPool):
    """Trials in one process would share torch's seed, so a Dask worker runs one, on all of its threads."""

    def __init__(self, address: str, most: int | None, worker_spec: WorkerSpec, listener: Listener) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise AutoCTRError("--cluster needs Dask. Run `pip install 'autoctr[cluster]'`.") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise AutoCTRError(
                f"--cluster: no Dask scheduler answers at {address}: {error}. Give its tcp://HOST:PORT."
            ) from None
        self._address, self._most, self._worker_spec, self._listener = address, most, worker_spec, listener
        self._tasks: dict[str, Any] = {}  # Dask's futures, by worker
        self.size, self._announced = 0, -1
        self.refill()

    def refill(self) -> list[str]:
        from cloudpickle import dumps

        try:
            threads = self._client.nthreads()
        except Exception as silence:  # Dask has no one type for a closed client
            raise AutoCTRError(
                f"The Dask scheduler at {self._address} has gone: {silence}. The same command resumes."
            ) from None
        causes = []
        for worker, task in list(self._tasks.items()):
            error = task.exception() if task.status == "error" else None
            if task.status == "finished" and task.result():
                self.is_exhausted = True
            elif worker not in threads or (task.done() and isinstance(error, DatabaseError | None)):
                causes.append(f"Dask worker {worker}: {error or 'it has gone.'}")
                self._tasks.pop(worker).cancel()
            elif error:
                raise AutoCTRError(f"Dask worker {worker}: {error}")
        for worker in threads:
            if worker not in self._tasks and len(self._tasks) < (self._most or len(threads)):
                key = f"autoctr-{uuid.uuid4().hex}"
                task = PickledTask(dumps(partial(run_task, self._worker_spec, threads[worker])))
                self._tasks[worker] = self._client.submit(task, key=key, workers=[worker])
        self.size = len(self._tasks)
        if self.size != self._announced:
            self._announced = self.size
            self._listener.note(f"Dask workers in this search: {self.size or 'none yet, so it waits'}.")
        return causes

    def close(self) -> None:
        """The tasks end by themselves when they see that the search has ended."""
        self._client.close()
