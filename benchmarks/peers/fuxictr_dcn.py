"""DCNv2 from FuxiCTR's layers, under its trainer. Its wheel has the parts but not the assembled model.

Batches come from memory, which is faster than its own loaders.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch.layers import CrossNetV2, FeatureEmbedding, MLP_Block
from fuxictr.pytorch.models import BaseModel

Batch = dict[str, torch.Tensor]
_MOST_EPOCHS = 100


class Settings(NamedTuple):
    """By default, the published ones for Frappe."""

    dim: int = 10
    cross_depth: int = 4
    width: int = 400
    depth: int = 3
    dropout: float = 0.4
    learning_rate: float = 1e-3
    l2: float = 0.05


# Tried in turn while time lasts. The small model, like autoctr's starts, converges in a short limit.
_SMALL = Settings(cross_depth=2, width=128, depth=2, dropout=0.1, learning_rate=5e-3)
CANDIDATES = (
    *(_SMALL._replace(l2=l2) for l2 in (1e-4, 1e-3, 0.01, 1e-5, 0.05)),
    *(Settings(l2=l2) for l2 in (0.05, 1e-3, 1e-5)),
)


class DCNv2(BaseModel):
    def __init__(self, features: FeatureMap, chosen: Settings, folder: str, deadline: float) -> None:
        super().__init__(
            features, embedding_regularizer=chosen.l2, model_root=folder, verbose=0, metrics=["AUC"]
        )
        self.chosen, self.deadline, self.begun = chosen, deadline, time.monotonic()
        self.rates: list[float] = []  # of each epoch
        self.best_epochs, self.seconds_to_best = 0, 0.0
        inputs = features.num_fields * chosen.dim
        self.embedding = FeatureEmbedding(features, chosen.dim)
        self.cross = CrossNetV2(inputs, chosen.cross_depth)
        self.mlp = MLP_Block(
            inputs, [chosen.width] * chosen.depth, dropout_rates=chosen.dropout, batch_norm=True
        )
        self.read_out = torch.nn.Linear(inputs + chosen.width, 1)
        self.compile("adam", "binary_crossentropy", chosen.learning_rate)
        self.reset_parameters()

    def forward(self, batch: Batch) -> Batch:
        x = self.embedding(self.get_inputs(batch), flatten_emb=True)  # [B,F·d]
        return {"y_pred": self.read_out(torch.cat([self.cross(x), self.mlp(x)], 1)).sigmoid()}

    def eval_step(self) -> None:
        self.rates.append(self.optimizer.param_groups[0]["lr"])
        super().eval_step()
        if not self._stopping_steps:
            self.best_epochs, self.seconds_to_best = len(self.rates), time.monotonic() - self.begun
        self._stop_training |= time.monotonic() > self.deadline

    def replay(self, rates: list[float], batches: "Batches") -> None:
        """An epoch at each rate, since no rows are left to stop on."""
        self._max_gradient_norm = 10.0  # the default of `fit`
        self.train()
        for rate in rates:
            self.optimizer.param_groups[0]["lr"] = rate
            for batch in batches:
                self.train_step(batch)


class Batches:
    def __init__(self, frame: pd.DataFrame, size: int, *, shuffle: bool = False) -> None:
        self.columns = {name: torch.tensor(frame[name].to_numpy()) for name in frame}
        self.rows, self.size, self.shuffle = len(frame), size, shuffle

    def __len__(self) -> int:
        return -(-self.rows // self.size)

    def __iter__(self) -> Iterator[Batch]:
        for rows in (torch.randperm if self.shuffle else torch.arange)(self.rows).tensor_split(len(self)):
            yield {name: column[rows] for name, column in self.columns.items()}


def _encoded(frames: tuple[pd.DataFrame, ...], ids: list[str]) -> list[pd.DataFrame]:
    """Ids seen at least twice, and numbers in 16 quantile buckets. Code 0 is for anything else."""
    train, encoded = frames[0], [frame.copy() for frame in frames]
    for name in train.columns.drop("label"):
        counts = train[name].value_counts()
        edges = None if name in ids else np.unique(np.nanquantile(train[name], np.linspace(0, 1, 17)))
        for frame in encoded:
            if edges is None:
                frame[name] = counts.index[counts > 1].get_indexer(frame[name]) + 1
            else:
                frame[name] = np.where(frame[name].isna(), 0, np.searchsorted(edges, frame[name]) + 1)
    # FuxiCTR names a torch module after each column, and those names allow no dot.
    return [frame.rename(columns=lambda name: name.replace(".", "_")) for frame in encoded]


def best_dcn(frames: tuple[pd.DataFrame, ...], ids: list[str], seconds: float) -> np.ndarray:
    """The best setting on the validation rows is trained again with them, if the time allows."""
    deadline = time.monotonic() + seconds
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    train, valid, test = encoded = _encoded(frames, ids)
    batch_size, models = 4096 if len(train) > 100_000 else 512, []
    with tempfile.TemporaryDirectory() as folder:
        features = FeatureMap("table", folder)
        Path(folder, features.dataset_id).mkdir()  # for its checkpoints
        features.labels, features.num_fields = ["label"], len(test.columns)
        for name in test:
            size = max(int(frame[name].max()) for frame in encoded) + 1
            features.features[name] = {"type": "categorical", "source": "", "vocab_size": size}
        for chosen in CANDIDATES:
            model = DCNv2(features, chosen, folder, deadline)
            model.fit(Batches(train, batch_size, shuffle=True), _MOST_EPOCHS, Batches(valid, 4096))
            print(f"{chosen}: validation AUC {model._best_metric:.4f} after {model._epoch_index + 1} epochs")
            models.append(model)
            best, now = max(models, key=lambda model: model._best_metric), time.monotonic()
            if now + (now - model.begun) + 1.2 * best.seconds_to_best > deadline:
                break
        if now + best.seconds_to_best < deadline:
            rates, best = best.rates[: best.best_epochs], DCNv2(features, best.chosen, folder, deadline)
            best.replay(rates, Batches(pd.concat([train, valid]), batch_size, shuffle=True))
            print("refitted")
    return best.predict(Batches(test, 4096))
