"""A pool of configs from the space `auto`, and their validation scores on the comparison tables.

Scores are kept in benchmarks/work/candidates/, so the benchmarks that use them can be resumed.
"""

import argparse
import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.features.transform import fit_transforms
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.space.load import load_space
from autoctr.space.locate import locate
from autoctr.study.sampling.starts import sized
from benchmarks.splits import TABLES, split_table
from benchmarks.tables import WORK

MOST_SECONDS = 24  # what a search of four minutes gives a trial
_RATES = {"slow": (0.03, 3, 0.01, 3), "medium": (0.1, 10, 0.03, 5), "fast": (0.2, 1, 0.02, 6)}


def _adagrad(model: dict[str, Any], pace: str) -> dict[str, Any]:
    rate, l2, occurrence_l2, epochs = _RATES[pace]
    occurrence_l2 = 0.001 if model["preset"] == "lr" else occurrence_l2
    optimizer = {"kind": "adagrad", "learning_rate": rate, "l2": l2, "occurrence_l2": occurrence_l2}
    return {"model": model, "train": {"optimizer": optimizer, "anneal_epochs": epochs}}


def _trees(pairs: int, depth: int, share: float, rate: float, **more: Any) -> dict[str, Any]:
    fixed = {"kind": "gbdt", "rounds": 3000, "patience": 50, "bins": 64, "statistics": {"pairs": pairs}}
    chosen = {"max_depth": depth, "column_share": share, "learning_rate": rate}
    return {"model": fixed | chosen | (more or {"raw_ids": False})}


def _dcn(rate: float, l2: float, **more: Any) -> dict[str, Any]:
    towers = {"explicit": {"depth": 2}, "implicit": {"width": 128}}
    model = {"preset": "dcn_v2", "embedding": {"dim": 8}, "towers": towers} | more
    return {"model": model, "train": {"learning_rate": rate, "embedding_l2": l2}}


_PAIRS = {"statistics": {"pairs": 32}}
POOL: dict[str, dict[str, Any]] = {
    "lr, slow": _adagrad({"preset": "lr"}, "slow"),
    "lr, medium": _adagrad({"preset": "lr"}, "medium"),
    "lr with pair statistics, slow": _adagrad({"preset": "lr"} | _PAIRS, "slow"),
    "lr with pair statistics, medium": _adagrad({"preset": "lr"} | _PAIRS, "medium"),
    "fm, slow": _adagrad({"preset": "fm", "embedding": {"dim": 8}}, "slow"),
    "fm, medium": _adagrad({"preset": "fm"}, "medium"),
    "fm, fast": _adagrad({"preset": "fm", "embedding": {"dim": 32}}, "fast"),
    "fm with pair statistics, slow": _adagrad({"preset": "fm", "embedding": {"dim": 8}} | _PAIRS, "slow"),
    "fm with pair statistics, medium": _adagrad({"preset": "fm", "embedding": {"dim": 8}} | _PAIRS, "medium"),
    "fwfm, fast": _adagrad({"preset": "fwfm"}, "fast"),
    "ffm, slow": _adagrad({"preset": "ffm"}, "slow"),
    "ffm, fast": _adagrad({"preset": "ffm"}, "fast"),
    "gbdt on many pair statistics": _trees(128, 4, 0.15, 0.1),
    "deep gbdt on pair statistics": _trees(32, 7, 0.3, 0.15),
    "gbdt on statistics": _trees(0, 4, 0.5, 0.2),
    "gbdt on ids and pair statistics": _trees(16, 5, 0.3, 0.1, min_count=100),
    "dcn_v2, weak l2": _dcn(0.01, 1e-4),
    "dcn_v2, strong l2": _dcn(0.003, 0.02),
    "dcn_v2 with pair statistics": _dcn(0.003, 0.02, **_PAIRS),
}


class Score(NamedTuple):
    auc: float
    seconds: float  # of the processor


class Scores:
    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawTextHelpFormatter
        )
        parser.add_argument("samples", type=Path, help="as for benchmarks.yardstick")
        parser.add_argument("originals", type=Path)
        parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
        arguments = parser.parse_args()
        self.tables, self._folders = arguments.tables, (arguments.samples, arguments.originals)
        self._space = load_space("auto")
        self.dataset = cache(self._dataset)

    def _dataset(self, table: str) -> Dataset:
        return load_dataset(DataConfig.model_validate(split_table(table, *self._folders, split=0)))

    def config(self, name: str, table: str) -> Config:
        """As a search would start it."""
        dataset = self.dataset(table)
        found = locate(
            self._space.for_data(dataset.schema), sized(build_config(POOL[name]), len(dataset.train))
        )
        assert found, f"{name} lies outside the space"
        return found.config.with_training(threads=1)

    def of(self, config: Config, table: str) -> Score:
        """Click statistics are shared by a search's trials, so their seconds are left out."""
        file = (
            WORK / "candidates" / f"{table}-{hashlib.sha256(config.to_yaml().encode()).hexdigest()[:12]}.json"
        )
        if not file.exists():
            data = self.dataset(table).training
            fit_transforms(config.model.transforms, data.sampled(config.train.sample_rows))
            started = time.process_time()
            monitor = Monitor(out_of_time=lambda: time.process_time() - started > MOST_SECONDS)
            try:
                auc = fit(config, data, monitor).valid["auc"]
            except OutOfTimeError:
                auc = 0.5
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps([auc, time.process_time() - started]))
        return Score(*json.loads(file.read_text()))
