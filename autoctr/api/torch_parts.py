"""A config's network and its rows, for a training loop of the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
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
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.learner import NetworkLearner
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.own_loop import OwnLoop
from autoctr.learners.neural.trainer import set_first_weights
from autoctr.learners.options import DEFAULT_OPTIONS
from autoctr.learners.rules.learner import RuledLearner, RuledModel
from autoctr.learners.training_rows import as_learnt
from autoctr.learners.transformed import TransformedModel
from autoctr.metrics.scores import check_measurable, measure_rows
from autoctr.nn.loss import Listwise, training_loss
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
    """A config's network as a plain torch module, with its rows, loss, optimiser and schedule."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        assert isinstance(config.model, NetworkConfig)
        self._settings, self._dataset = config.model, dataset
        data = dataset.training.sampled(config.train.sample_rows)
        config = config.for_rows(len(data.train), is_split_by_time=data.split_by == "time")
        self.config = config = config.with_finish(UNFINISHED)
        self._rules, self._transforms = None, None
        if config.data.has_rules:
            self._rules = RuledLearner(NetworkLearner(config)).fitted_rules(data)
            data = self._rules.for_training(data)
        if self._settings.transforms:
            self._transforms, transformed = fit_transforms(self._settings.transforms, data)
            data = transformed()
        self._data = data = as_learnt(data, config.train, is_warm_start=False)
        with seeded_threads(config.train.seed, None, torch.device("cpu")):
            self._network = Network(self._settings, data.schema)
            set_first_weights(self._network, resolve_hardware(config), data, Monitor(), DEFAULT_OPTIONS)
        self._loop: OwnLoop | None = None
        self.history: list[dict[str, Any]] = []  # the epoch and the metrics of each validation

    @property
    def module(self) -> nn.Module:
        """`module(ids, scales).logit` is [B], or [B,K] for K labels."""
        return self._network

    @cached_property
    def train(self) -> TorchDataset[Item]:
        return self._encoded(self._data.train)

    @cached_property
    def valid(self) -> TorchDataset[Item]:
        return self._encoded(self._data.valid)

    def _encoded(self, rows: Rows) -> EncodedRows:
        if self.config.data.position or self._rules:
            raise AutoCTRError(
                "parts.train and parts.valid hold nothing for data.position, data.offset or data.monotone. "
                "Use parts.batches()."
            )
        return EncodedRows(rows, self._network.layout)

    def batches(self) -> Iterator[TrainingBatch]:
        """The batches that `train` would draw, on the module's device. Each needs a `step`.

        Between them it validates and decays the rate. It stops early, and restores the best weights.
        """
        if self._settings.teacher:
            raise AutoCTRError("parts.batches() trains no teacher. Remove model.teacher, or use train.")
        check_measurable(self.config.train.stop_on, self._data.valid)
        monitor = Monitor(lambda one: self.history.append({"epoch": one.epoch, **one.valid}))
        self._network.zero_grad()
        device = self._network.head.bias.device
        self._loop = OwnLoop(self.config, self._data, monitor, device, network=self._network)
        try:
            yield from self._loop
        finally:
            self._loop = None

    def forward(self, batch: TrainingBatch) -> Output | LabelsOutput:
        """The module's output for one of `batches`, with its positions and base scores."""
        return self._network(batch.ids, batch.scales, batch.positions, batch.offsets)

    def loss(
        self,
        output: Output | LabelsOutput,
        labels: Tensor,
        weights: Tensor | None = None,
        requests: Tensor | None = None,
    ) -> Tensor:
        """The mean cross-entropy, plus the config's other losses. `step` adds the L2."""
        share = self.config.train.listwise
        if share and requests is None:
            raise AutoCTRError("train.listwise needs the requests. Pass those of a batch of parts.batches().")
        listwise = None if requests is None else Listwise(share, requests)
        return training_loss(self._settings.loss, output, labels, weights, listwise)

    def step(self) -> None:
        """Apply the gradients with the config's optimiser, and clear them."""
        if self._loop is None:
            raise AutoCTRError("parts.step() belongs in a loop over parts.batches().")
        self._loop.step()

    def bundle(self) -> Bundle:
        """A copy of the module as it is now, with its encoder, calibrator and held-out metrics."""
        dataset, negative_rate = self._dataset, self._dataset.encoder.negative_rate
        model: Model = NetworkModel.of(deepcopy(self._network), self.config, self._data.schema, negative_rate)
        if self._transforms:
            model = TransformedModel(model, self._transforms, negative_rate)
        if self._rules:
            model = RuledModel(model, self._rules, negative_rate)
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
    member: int | None = None,
    label: str | Sequence[str] | None = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    seed: int | None = None,
    overrides: Overrides = (),
) -> TorchParts:
    """Encode the data and build the config's network, without training it. Arguments are as in `train`.

    `member` takes one model of a blend, counted from 0. The overrides then apply to that model.
    """
    inputs = gather_inputs(data, label, valid, test, overrides, seed, ("data", "train"), joins=joins)
    if member is not None:
        config = _member_of(config_from(config, ()), member).to_document()
    loaded = config_from(config, inputs.overrides)
    if loaded.model.kind == "ensemble":
        raise AutoCTRError(f"A blend is not a torch module. Choose a network among {_members(loaded)}.")
    if loaded.model.kind != "network":
        raise AutoCTRError(f"A model of kind {loaded.model.kind} is not a torch module. Choose a network.")
    require_data(loaded.data, inputs)
    dataset = load_dataset(loaded.data, **inputs.tables)
    if loaded.train.listwise and dataset.train.requests is None:
        raise AutoCTRError("train.listwise needs the log's requests. Name their column with data.request.")
    warn(*dataset.summary.warnings)
    return TorchParts(loaded, dataset)


def _member_of(blend: Config, member: int) -> Config:
    if member not in range(len(singles := blend.singles())):
        raise AutoCTRError(f"There is no member {member!r}. Choose from {_members(blend)}.")
    return singles[member][0]


def _members(blend: Config) -> str:
    return ", ".join(f"member={n} ({one.model.describe()})" for n, (one, _) in enumerate(blend.singles()))
