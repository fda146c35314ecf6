"""The architectures and the simulated rows that every contender trains. Peers import this too."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

BATCH, LEARNING_RATE, L2, CLIP_NORM = 4096, 1e-3, 1e-5, 10.0
MLP, DROPOUT, CROSS_DEPTH = [400] * 3, 0.1, 3
CIN, ATTENTION_DEPTH, HEADS, FFM_DIM, DIN_WIDTH = [16, 16], 2, 2, 4, 32
HISTORY, HISTORY_OF = 50, "c1"  # for DIN: up to so many earlier values of this column

_CRITEO = (
    "50 100 130 45 220 110 100 80 100 10 30 55 80 1450 555 245000 166000 305 20 12000 630 4 46000 5200 "
    "243000 3170 27 11700 225000 11 4700 2050 4 238000 18 16 67000 90 50000"
)
SHAPES = {  # each column's ids, and the embedding size
    "criteo": (list(map(int, _CRITEO.split())), 16),
    "frappe": ([957, 4082, 7, 7, 2, 3, 2, 9, 80, 233], 10),
    "movielens": ([6041, 3503, 3, 8, 22, 3440], 16),  # MovieLens-1M, which also has a list of genres
}
GENRES, MOST_GENRES = 19, 5
MODELS = ("dcn_v2", "deepfm", "fm", "dcn_v3", "me_dcn", "xdeepfm", "fibinet", "ffm", "autoint", "din")
Columns = dict[str, torch.Tensor]


class Trainer(NamedTuple):
    network: torch.nn.Module
    epoch: Callable[[], object]


@dataclass(frozen=True)
class Case:
    shape: str
    model: str
    steps: int
    device: str = "cpu"
    ids: int | None = None  # in all, instead of the shape's own number

    @property
    def sizes(self) -> dict[str, int]:
        sizes = SHAPES[self.shape][0]
        growth = self.ids / sum(sizes) if self.ids else 1
        return {f"c{number}": max(2, round(size * growth)) for number, size in enumerate(sizes)}

    @property
    def dim(self) -> int:
        return SHAPES[self.shape][1]

    @property
    def batch(self) -> int:
        return 2048 if self.shape == "movielens" else BATCH  # what `auto` gives that log

    def columns(self) -> dict[str, np.ndarray]:
        """Log-uniform ids, coin-flip labels, and any lists, which are padded with 0."""
        random, rows = np.random.default_rng(0), self.steps * self.batch
        columns = {
            name: ((size + 1) ** random.random(rows)).astype(int) - 1 for name, size in self.sizes.items()
        }
        if self.model == "din":
            events = (self.sizes[HISTORY_OF] ** random.random((rows, HISTORY))).astype(int)
            columns["history"] = events * (np.arange(HISTORY) <= random.integers(HISTORY, size=(rows, 1)))
        if self.shape == "movielens":
            genres = random.integers(1, GENRES, size=(rows, MOST_GENRES))
            columns["genres"] = genres * (np.arange(MOST_GENRES) < random.geometric(0.5, (rows, 1)))
        return columns | {"label": (random.random(rows) < 0.25).astype(np.float32)}


class Batches:
    """For peers that take any iterable: slices of tensors on the device, faster than their own loaders."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.columns = {name: torch.from_numpy(one).to(case.device) for name, one in case.columns().items()}

    def __iter__(self) -> Iterator[Columns]:
        for rows in torch.randperm(self.case.steps * BATCH, device=self.case.device).split(BATCH):
            yield {name: column[rows] for name, column in self.columns.items()}


def fused_adam(network: torch.nn.Module) -> torch.optim.Adam:
    """For peers that take any optimiser. Weight decay inside it is their quickest way to the embedding L2."""
    tables = [module.weight for module in network.modules() if isinstance(module, torch.nn.Embedding)]
    dense = [weight for weight in network.parameters() if weight not in set(tables)]
    return torch.optim.Adam(
        [{"params": tables, "weight_decay": L2}, {"params": dense}], LEARNING_RATE, fused=True
    )
