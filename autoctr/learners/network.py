"""The training loop for networks."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.fast.graphs import recordable_stream
from autoctr.learners.average import RunningAverage
from autoctr.learners.base import Checkpoint, Fit, Monitor, OutOfTimeError
from autoctr.learners.batches import TrainingBatch
from autoctr.learners.hardware import pick_device, seeded_threads
from autoctr.learners.metrics import Metrics, measure_rows, merit
from autoctr.learners.network_model import NetworkModel
from autoctr.learners.pretrain import fm_config, start_from
from autoctr.learners.resident_batches import make_batches
from autoctr.learners.sizing import build_if_it_fits
from autoctr.learners.stepper import Stepper
from autoctr.nn.network import Network

_LEAST_GAIN = 2e-5  # smaller gains can trickle in for dozens of epochs after the rate has decayed


def fit_network(config: Config, data: TrainingData, monitor: Monitor) -> Fit:
    device = pick_device(config.train.device)
    with seeded_threads(config.train.seed, config.train.threads, device), recordable_stream(device):
        return Training(config, data, monitor, device).run()


def _trained_fm(config: Config, data: TrainingData, monitor: Monitor) -> Network:
    config = fm_config(config)
    try:
        result = fit_network(config, data, Monitor(out_of_time=monitor.out_of_time))
    except UnsuitableModelError as error:
        raise UnsuitableModelError(f"model.pretrain: {error}") from None
    if result.config != config:  # cut short, so no config could reproduce what starts from it
        raise OutOfTimeError
    assert isinstance(result.model, NetworkModel)
    return result.model.network


class Training:
    def __init__(self, config: Config, data: TrainingData, monitor: Monitor, device: torch.device) -> None:
        assert isinstance(config.model, NetworkConfig)
        self.config, self.data, self.monitor = config, data, monitor
        batch_size = min(config.train.batch_size, len(data.train))
        self.network = build_if_it_fits(config.model, data.schema, batch_size, device)
        if config.model.pretrain:  # before the optimiser, which takes note of the tables' norms
            start_from(_trained_fm(config, data, monitor), self.network)
        self.batches = make_batches(data.train, self.network.layout, config.train, device)
        steps_per_epoch = math.ceil(len(data.train) / batch_size)
        span = config.train.average * steps_per_epoch / self.batches.stretches_per_epoch
        self.average = RunningAverage(self.network, span, batch_size) if span else None
        validated = self.average.network if self.average else self.network
        self.model = NetworkModel(validated, config.train.batch_size, data.negative_rate)
        self.step = Stepper(self.network, config.model.loss, config.train, steps_per_epoch)
        self.optimiser = self.step.optimiser

    def run(self) -> Fit:
        """Validate after each stretch; decay the rate when it stalls; stop and restore the best weights."""
        config, settings, per_epoch = self.config, self.config.train, self.batches.stretches_per_epoch
        best: Metrics | None = None
        best_weights: dict[str, Tensor] = {}
        stalls = 0
        stretches = self.batches.stretches()
        for done in range(1, math.ceil(settings.epochs * per_epoch * (1 - 1e-12)) + 1):
            try:
                self.train_on(next(stretches))
            except OutOfTimeError:
                if best is None:
                    raise
                config = config.with_training(epochs=(done - 1) / per_epoch)
                break
            logits = self.model.logits(self.data.valid)
            valid = measure_rows(logits, self.data.valid)
            gain = merit(valid, settings.stop_on) - merit(best, settings.stop_on) if best else math.inf
            if gain > 0:
                best, best_logits = valid, logits
                best_weights.clear()  # so that two copies never exist at once
                best_weights |= {name: one.clone() for name, one in self.model.network.state_dict().items()}
            if gain > _LEAST_GAIN:
                stalls = 0
            elif self.optimiser.steps > settings.grace_steps:
                stalls += 1
                self.optimiser.learning_rate *= settings.decay
                if self.average and settings.decay < 1:
                    self.average.restart()
            self.monitor.on_checkpoint(
                Checkpoint(done * len(self.data.train) // per_epoch, done / per_epoch, valid)
            )
            if stalls >= settings.patience:
                break
        assert best is not None
        self.optimiser.release()
        self.model.network.load_state_dict(best_weights)
        return Fit(self.model, config, best, best_logits)

    def train_on(self, batches: Iterator[TrainingBatch]) -> None:
        self.network.train()
        for batch in batches:
            self.monitor.check_time()
            self.step(batch)
            if self.average:
                self.average.note_step(batch)
        self.optimiser.check()
        if self.average:
            self.average.settle()
