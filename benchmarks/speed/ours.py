"""autoctr as a contender, and the floor: the matrix products of its step, alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from autoctr.config.config import build_config
from autoctr.data.schema import PADDING, CategoricalField, Rows, Schema, SequenceField, Vocabulary
from autoctr.data.training import TrainingData
from autoctr.learners.base import Monitor
from autoctr.learners.neural.trainer import NetworkTrainer
from benchmarks.speed import cases
from benchmarks.speed.cases import Case, Trainer

PRODUCTS = ("mm", "addmm", "addmm_", "bmm", "_linear_pointwise")
_MLP = {"block": "mlp", "width": cases.MLP[0], "depth": len(cases.MLP), "dropout": cases.DROPOUT}
_PAIRS = {"block": "bilinear", "output": "vectors"}
_TOWERS: dict[str, dict[str, Any]] = {
    "dcn_v2": {"explicit": {"depth": cases.CROSS_DEPTH}, "implicit": _MLP},
    "deepfm": {"implicit": _MLP},
    "xdeepfm": {"explicit": {"width": cases.CIN[0], "depth": len(cases.CIN)}, "implicit": _MLP},
    "fibinet": {"stack": [{"block": "concat", "branches": [_PAIRS, ["senet", _PAIRS]]}, _MLP]},
    "ffm": {"explicit": {"dim": cases.FFM_DIM}},
    "din": {"implicit": _MLP},
}
_LISTS: dict[str, dict[str, Any]] = {
    "genres": {"kind": "multi", "vocabulary": "genres"},
    "history": {"kind": "history", "vocabulary": cases.HISTORY_OF, "target": cases.HISTORY_OF},
}


def training(case: Case, **settings: Any) -> NetworkTrainer:
    columns = case.columns()
    labels, lists = columns.pop("label"), {name: columns.pop(name) for name in _LISTS if name in columns}
    sizes = case.sizes | ({"genres": cases.GENRES} if "genres" in lists else {})
    schema = Schema(
        vocabularies={name: Vocabulary(size=size) for name, size in sizes.items()},
        categorical=[CategoricalField(name=name, vocabulary=name) for name in columns],
        sequences=[
            SequenceField(name=name, length=one.shape[1], **_LISTS[name]) for name, one in lists.items()
        ],
    )
    nothing = np.empty((len(labels), 0))
    sequences = np.hstack([nothing, *(np.where(one, one, PADDING) for one in lists.values())])
    ids = np.column_stack(list(columns.values()))
    rows = Rows(ids.astype(np.int32), nothing, sequences.astype(np.int32), labels.astype(np.uint8))

    model: dict[str, Any] = {"preset": case.model, "towers": _TOWERS.get(case.model, {})}
    if case.model == "autoint":
        model["towers"] = {
            "explicit": {"width": case.dim, "depth": cases.ATTENTION_DEPTH, "heads": cases.HEADS}
        }
    if case.model not in ("ffm", "me_dcn"):  # these have sizes of their own
        model["embedding"] = {"dim": case.dim}
    train = {
        "batch_size": case.batch,
        "learning_rate": cases.LEARNING_RATE,
        "embedding_l2": cases.L2,
        "clip_norm": cases.CLIP_NORM,
        "validate_every": len(rows),
        "precision": "float32",
    }
    config = build_config({"model": model, "train": train | settings})
    return NetworkTrainer(config, TrainingData(schema, rows, rows[:2]), Monitor(), torch.device(case.device))


def trainer(case: Case, **settings: Any) -> Trainer:
    run = training(case, **settings)
    intervals = run.batches.intervals()
    return Trainer(run.network, lambda: run.train_on(next(intervals)))


class _Products(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result, name = function(*arguments, **keywords or {}), function.overloadpacket.__name__
        if name in PRODUCTS[:-1]:
            left, right = (operand.detach() for operand in arguments[-2:])
            product = torch.bmm if name == "bmm" else torch.mm
            self.calls.append(partial(product, left, right, out=torch.empty_like(result)))
        elif name in PRODUCTS:
            self.calls.append(partial(function, *arguments))
        return result


def floor(case: Case) -> Trainer:
    """Replays them on the same operands, through the same libraries."""
    run = training(case)
    run.network.train()
    with _Products() as products:
        run.engine.step(next(next(run.batches.intervals())))

    @torch.no_grad()
    def epoch() -> None:
        for call in products.calls * case.steps:
            call()

    return Trainer(run.network, epoch)
