"""A pool of configs from the space `auto`, and their validation scores on the comparison tables.

Scores are kept in benchmarks/work/candidates/, so the benchmarks that use them can be resumed.
"""

import argparse
import hashlib
import json
import sys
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
from autoctr.study.sampling.starts import fitted_start
from benchmarks.splits import TABLES, split_table
from benchmarks.tables import WORK

MOST_SECONDS = 12  # what a search of two minutes gives a trial
_FEW, _HALF = ({"columns": {"share": share}} for share in (0.25, 0.5))
_TRENDS = {"trends": {"columns": 2, "pairs": 0}}


def _pairs(count: int, *, fresh: bool = False) -> dict[str, Any]:
    return {"statistics": {"pairs": count, "fresh": fresh}}


def _vectors(rank: int, pairs: int = 1) -> dict[str, Any]:
    return {"cooccurrence": {"pairs": pairs, "rank": rank}}


def _adagrad(model: dict[str, Any], rate: float, l2: float, each: float, epochs: int) -> dict[str, Any]:
    optimizer = {"kind": "adagrad", "learning_rate": rate, "l2": l2, "occurrence_l2": each}
    return {"model": model, "train": {"optimizer": optimizer, "anneal_epochs": epochs}}


def _trees(inputs: dict[str, Any], depth: int, share: float, rate: float) -> dict[str, Any]:
    fixed = {"kind": "gbdt", "rounds": 3000, "patience": 20, "bins": 64, "bin_rows": 20_000}
    chosen = {"max_depth": depth, "column_share": share, "learning_rate": rate}
    return {"model": fixed | chosen | inputs | ({} if "min_count" in inputs else {"raw_ids": False})}


def _dcn(inputs: dict[str, Any], rate: float, l2: float) -> dict[str, Any]:
    towers = {"explicit": {"depth": 2}, "implicit": {"width": 128}}
    model = {"preset": "dcn_v2", "embedding": {"dim": 8}, "towers": towers} | inputs
    return {"model": model, "train": {"learning_rate": rate, "embedding_l2": l2}}


_LR = {"preset": "lr"}
_SMALL_FM, _WIDER_FM, _FM = ({"preset": "fm", "embedding": {"dim": dim}} for dim in (8, 16, 32))
POOL: dict[str, dict[str, Any]] = {
    "lr on few columns": _adagrad(_LR | _FEW | _pairs(16) | _TRENDS | _vectors(4), 0.1, 10, 0.001, 3),
    "lr with pair statistics": _adagrad(_LR | _pairs(32, fresh=True) | _TRENDS, 0.1, 10, 0.001, 5),
    "fm with co-occurrence": _adagrad(_FM | _FEW | _vectors(32), 0.15, 1, 0.02, 4),
    "longer fm with co-occurrence": _adagrad(_FM | _FEW | _vectors(32), 0.15, 1, 0.025, 8),
    "fm with all inputs": _adagrad(
        _WIDER_FM | _FEW | _pairs(0) | _TRENDS | _vectors(8, 3), 0.03, 10, 0.05, 3
    ),
    "fm with pair statistics": _adagrad(_SMALL_FM | _pairs(32, fresh=True), 0.03, 3, 0.01, 3),
    "gbdt on few columns": _trees(_FEW | _pairs(16) | _TRENDS | _vectors(4), 5, 0.5, 0.2),
    "deep gbdt": _trees(
        _HALF | _pairs(32) | {"trends": {"columns": 2, "pairs": 2}} | _vectors(16), 7, 0.3, 0.15
    ),
    "gbdt on many pair statistics": _trees(_pairs(128, fresh=True), 4, 0.15, 0.1),
    "gbdt on ids": _trees(_HALF | _pairs(16) | _TRENDS | {"min_count": 100}, 5, 0.3, 0.1),
    "dcn_v2 with pair statistics": _dcn(_FEW | _pairs(16) | _TRENDS, 0.003, 0.02),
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
        space = self._space.for_data(dataset.schema, has_requests=dataset.train.requests is not None)
        sizes = len(dataset.train), len(dataset.schema.single_valued)
        found = locate(space, fitted_start(build_config(POOL[name]), space, *sizes))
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
            print(table, config.model.describe(), f"{auc:.4f}", file=sys.stderr)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps([auc, time.process_time() - started]))
        return Score(*json.loads(file.read_text()))
