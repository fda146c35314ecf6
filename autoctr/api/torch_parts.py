"""A config's network and its rows, for a training loop of the user's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset as TorchDataset

from autoctr.bundle.bundle import Bundle
from autoctr.bundle.finish import add_test_metrics, make_bundle
from autoctr.bundle.provenance import provenance_of
from autoctr.config.config import Config
from autoctr.config.finish import UNFINISHED
from autoctr.config.model import NetworkConfig
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError, warn
from autoctr.features.layout import Layout
from autoctr.features.transform import fit_transforms
from autoctr.inputs import Overrides, SideTables, config_from, gather_inputs, require_data
from autoctr.learners.base import Fit, Model, Monitor
from autoctr.learners.fit import calibrated
from autoctr.learners.hardware import resolve_hardware, seeded_threads
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.pretrain import start_from
from autoctr.learners.neural.trainer import set_output_bias, trained_fm
from autoctr.learners.transformed import TransformedModel
from autoctr.metrics.scores import measure_rows
from autoctr.nn.loss import training_loss
from autoctr.nn.network import LabelsOutput, Network, Output

Item = tuple[Tensor, ...]


class EncodedRows(TorchDataset[Item]):
    """Each item is ids [S], scales [S], a label and a weight. Rows stay on disk until they are asked for."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self._rows, self._layout = rows, layout
        self._mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean(dtype=np.float64))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Item:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        rows = self._rows[np.asarray(indices)]
        weights = np.ones(len(rows), np.float32) if rows.weights is None else rows.weights / self._mean_weight
        arrays = (*self._layout.lookup(rows), rows.targets.astype(np.float32), weights)
        return list(zip(*map(torch.from_numpy, arrays), strict=True))


class TorchParts:
    """`module(ids, scales).logit` is [B], or [B,K] for K labels, for batches of `train` or `valid`."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        assert isinstance(config.model, NetworkConfig)
        self._settings, self._dataset, self._transforms = config.model, dataset, None
        data = dataset.training.sampled(config.train.sample_rows)
        config = config.for_rows(len(data.train), is_split_by_time=data.split_by == "time")
        self.config = config = config.with_finish(UNFINISHED)
        if self._settings.transforms:
            self._transforms, transformed = fit_transforms(self._settings.transforms, data)
            data = transformed()
        with seeded_threads(config.train.seed, None, torch.device("cpu")):
            self._network = Network(self._settings, data.schema)
        set_output_bias(self._network, config.train, data.train)
        if self._settings.pretrain:
            start_from(trained_fm(resolve_hardware(config), data, Monitor())[0], self._network)
        self.train: TorchDataset[Item] = EncodedRows(data.train, self._network.layout)
        self.valid: TorchDataset[Item] = EncodedRows(data.valid, self._network.layout)

    @property
    def module(self) -> nn.Module:
        return self._network

    def loss(self, output: Output | LabelsOutput, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean cross-entropy, plus the config's tower and auxiliary losses. It has no L2 term."""
        return training_loss(self._settings.loss, output, labels, weights)

    def bundle(self) -> Bundle:
        """A copy of the module as it is now, with its encoder, calibrator and held-out metrics."""
        dataset, negative_rate = self._dataset, self._dataset.encoder.negative_rate
        model: Model = NetworkModel(deepcopy(self._network), self.config.train.rows_per_batch, negative_rate)
        if self._transforms:
            model = TransformedModel(model, self._transforms, negative_rate)
        logits = model.logits(dataset.valid)
        result = Fit(model, self.config, measure_rows(logits, dataset.valid), logits)
        bundle = make_bundle(calibrated(result, dataset.training), dataset)
        bundle.provenance = provenance_of(dataset)
        add_test_metrics(bundle, dataset)
        return bundle


def torch_parts(
    config: str | Path | Mapping[str, Any],
    data: object = None,
    *,
    label: str | Sequence[str] | None = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    seed: int | None = None,
    overrides: Overrides = (),
) -> TorchParts:
    """Encode the data and build the config's network, without training it. Arguments are as in `train`."""
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train"), joins=joins)
    loaded = config_from(config, inputs.overrides)
    if loaded.model.kind != "network":
        raise AutoCTRError(f"A model of kind {loaded.model.kind} is not a torch module. Choose a network.")
    if loaded.data.position:
        raise AutoCTRError(
            "The batches of torch_parts hold no positions. Remove data.position, or use train."
        )
    if loaded.data.has_rules:
        raise AutoCTRError(
            "The batches of torch_parts hold no offsets. Remove data.offset and data.monotone, or use train."
        )
    if loaded.train.listwise:
        raise AutoCTRError(
            "The batches of torch_parts hold no requests. Set train.listwise to 0, or use train."
        )
    require_data(loaded.data, inputs)
    dataset = load_dataset(loaded.data, **inputs.tables)
    warn(*dataset.summary.warnings)
    return TorchParts(loaded, dataset)
