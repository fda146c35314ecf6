"""Single training runs, each kept as a file so that a stopped benchmark resumes."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from joblib import Parallel, delayed

from autoctr.ablation.rows import Part
from autoctr.ablation.run import Run, train_and_score
from autoctr.config.config import Config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import DivergedError
from autoctr.files import replacing


@dataclass(frozen=True)
class Runs:
    """The runs on one table, each trained once."""

    data: DataConfig
    fingerprint: str
    folder: Path

    def train_missing(self, wanted: Iterable[tuple[str, Config]], on: Part, workers: int) -> None:
        by_path = {self._path(config, on): (name, config) for name, config in wanted}
        missing = [job for path, job in by_path.items() if not path.exists()]
        print(f"{len(missing)} of {len(by_path)} runs on {on} rows are left", file=sys.stderr)
        Parallel(workers, batch_size=1)(delayed(self._train)(name, config, on) for name, config in missing)

    def read(self, config: Config, on: Part) -> Run:
        run = Run.model_validate_json(self._path(config, on).read_bytes())
        if run.failure:
            raise DivergedError(run.failure)
        return run

    def _path(self, config: Config, on: Part) -> Path:
        key = f"{self.fingerprint} {on} {config.model_dump_json()} {Run.model_json_schema()}"
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"

    def _train(self, name: str, config: Config, on: Part) -> None:
        dataset = load_dataset(self.data)
        run = train_and_score(config, dataset.training, dataset.test if on == "test" else None)
        with replacing(self._path(config, on)) as partial:
            partial.write_text(run.model_dump_json())
        outcome = run.failure or f"valid {run.valid['auc']:.4f}, {run.seconds:.0f} s"
        print(f"{name}, seed {config.train.seed}: {outcome}", file=sys.stderr)
