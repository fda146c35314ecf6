"""What the benchmarks of many machines share: a learner that only waits, and a PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from autoctr.config.config import Config
from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData
from autoctr.learners import registry
from autoctr.learners.base import Evaluation, Fit, Model, Monitor
from autoctr.learners.learner import Learner
from autoctr.metrics.scores import measure_rows

TRIALS_ONLY = {"baselines": [], "seeds": 1, "ensemble": False, "finish": "none"}
_VALIDATIONS = 4


class FakeModel(Model):
    """Its logit is `skill` times the label's sign, plus noise."""

    parameter_count = 1

    def __init__(self, skill: float) -> None:
        super().__init__(1.0)
        self.skill = skill

    def raw_logits(self, rows: Rows) -> np.ndarray:
        return self.skill * (2.0 * rows.labels - 1) + np.sin(np.arange(len(rows)))

    def save(self, folder: Path) -> None:
        (folder / "skill.txt").write_text(str(self.skill))


class WaitingLearner(Learner):
    """It reports to the pruner as a real one does, but trains on, so that all trials are equally long."""

    seconds = 0.0
    announce: Callable[[str, Config], None] = staticmethod(lambda event, config: None)

    def fit(self, data: TrainingData, monitor: Monitor, options: Any) -> Fit:
        model = FakeModel(0.1 + zlib.crc32(self.config.model_dump_json().encode()) / 2**33)
        logits = model.logits(data.valid)
        valid = measure_rows(logits, data.valid)
        self.announce("started", self.config)
        for epoch in range(1, _VALIDATIONS + 1):
            if self.seconds:
                time.sleep(self.seconds / _VALIDATIONS)
                self.announce("waited", self.config)
                monitor.check_time()
                with suppress(optuna.TrialPruned):
                    monitor.on_evaluation(Evaluation(epoch * len(data.train), epoch, valid))
        self.announce("ended", self.config)
        return Fit(model, self.config, valid, logits)

    def load(self, folder: Path, *_: Any) -> Model:
        return FakeModel(float((folder / "skill.txt").read_text()))


def replace_learners() -> None:
    registry.register_learner("network", "gbdt")(WaitingLearner)
    registry.TransformedLearner = lambda learner: learner  # it would compute real statistics


@contextmanager
def postgres(address: str = "", prefix: Sequence[str] = ()) -> Iterator[str]:
    """Yields the URL of its Unix socket. It also listens on `address`. `prefix` goes before commands."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve()
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            prefix = [*prefix, "runuser", "-u", "nobody", "--"]

        def call(program: str, *arguments: str) -> None:
            command = [*prefix, programs.with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--no-sync", "-U", "searcher", "-A", "trust")
        Path(folder, "data", "pg_hba.conf").write_text("local all all trust\nhost all all samenet trust\n")
        call("pg_ctl", "-l", "log", "-o", f"-h '{address}' -k {folder} -c fsync=off", "start")
        try:
            yield f"postgresql://searcher@/postgres?host={folder}"
        finally:
            call("pg_ctl", "-m", "immediate", "stop")
