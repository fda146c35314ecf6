"""The training loop for networks."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Checkpoint, Course, Fit, Monitor, OutOfTimeError
from autoctr.learners.checkpoints import Snapshot, prefixed, under
from autoctr.learners.hardware import pick_device, seeded_threads
from autoctr.learners.neural.anchor import anchor_tables, merge_anchors
from autoctr.learners.neural.averaging import RunningAverage
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.pretrain import fm_config, start_from
from autoctr.learners.neural.resident_batches import make_batches
from autoctr.learners.neural.sizing import build_if_it_fits
from autoctr.learners.neural.state import restore_state, take_state
from autoctr.learners.neural.step import Stepper
from autoctr.learners.options import UNGUIDED, Guide
from autoctr.metrics.scores import Metrics, measure_rows, merit
from autoctr.nn.network import Network

_LEAST_GAIN = 2e-5  # smaller gains can trickle in for dozens of epochs after the rate has decayed


def fit_network(config: Config, data: TrainingData, monitor: Monitor, guide: Guide = UNGUIDED) -> Fit:
    device = pick_device(config.train.device)
    with seeded_threads(config.train.seed, config.train.threads, device):
        return Training(config, data, monitor, device, guide).run()


def trained_fm(config: Config, data: TrainingData, monitor: Monitor) -> Network:
    return _fit_fm(config, data, monitor, UNGUIDED)[0]


def _fit_fm(config: Config, data: TrainingData, monitor: Monitor, guide: Guide) -> tuple[Network, Course]:
    config = fm_config(config)
    try:
        result = fit_network(config, data, Monitor(out_of_time=monitor.out_of_time), guide)
    except UnsuitableModelError as error:
        raise UnsuitableModelError(f"model.pretrain: {error}") from None
    if result.config != config:  # cut short, so no config could reproduce what starts from it
        raise OutOfTimeError
    assert isinstance(result.model, NetworkModel)
    return result.model.network, result.course


@dataclass
class _Progress:
    stretches: int = 0  # that have ended
    batches: int = 0  # of the next stretch
    decays: list[int] = field(default_factory=list)  # the stretches after which the rate decayed
    stalls: int = 0
    best: Metrics | None = None
    best_after: int = 0  # stretches
    has_ended: bool = False


class Training:
    def __init__(
        self,
        config: Config,
        data: TrainingData,
        monitor: Monitor,
        device: torch.device,
        guide: Guide = UNGUIDED,
    ) -> None:
        assert isinstance(config.model, NetworkConfig)
        self.config, self.data, self.monitor, self.guide = config, data, monitor, guide
        batch_size = min(config.train.batch_size, len(data.train))
        self.network = build_if_it_fits(config.model, data.schema, batch_size, device)
        self.pretraining: tuple[Course, ...] = ()
        self._set_first_weights()  # before the optimiser, which takes note of the tables' norms
        self.batches = make_batches(data.train, self.network.layout, config.train, device)
        if guide.course:  # so that each stretch is the same share of an epoch as it was
            self.batches.stretches_per_epoch = guide.course.per_epoch
        steps_per_epoch = math.ceil(len(data.train) / batch_size)
        span = config.train.average * steps_per_epoch / self.batches.stretches_per_epoch
        self.average = RunningAverage(self.network, span, batch_size) if span else None
        validated = self.average.network if self.average else self.network
        self.model = NetworkModel(validated, config.train.batch_size, data.negative_rate)
        self.step = Stepper(self.network, config.model.loss, config.train, steps_per_epoch)
        self.optimiser = self.step.optimiser
        self.progress, self.epoch_start = _Progress(), self.batches.random_state()
        self.best_weights: dict[str, Tensor] = {}
        self.best_logits: NDArray[np.float64] | None = None

    def _set_first_weights(self) -> None:
        assert isinstance(self.config.model, NetworkConfig)
        if isinstance(self.guide.start, NetworkModel):
            self.network.load_state_dict(self.guide.start.network.state_dict())
            anchor_tables(self.network)
        elif self.config.model.pretrain:
            fm, course = _fit_fm(self.config, self.data, self.monitor, self.guide.part(0))
            start_from(fm, self.network)
            self.pretraining = (course,)

    def run(self) -> Fit:
        """Validate after each stretch; decay the rate when it stalls; stop and restore the best weights.

        With a course, decay and stop where that says.
        """
        self._begin()
        progress = self.progress
        if not progress.has_ended:
            with self.guide.saving_before_a_stop():
                self._train()
                progress.has_ended = True
                self.best_weights = self.best_weights or self.model.network.state_dict()
                self.guide.save(self._outcome())
        self.optimiser.release()
        self.model.network.load_state_dict(self.best_weights)
        merge_anchors(self.model.network)
        logits = self.model.logits(self.data.valid) if self.best_logits is None else self.best_logits
        course = self.guide.course or Course(
            progress.best_after, self.batches.stretches_per_epoch, tuple(progress.decays), self.pretraining
        )
        return Fit(
            self.model, self.config, progress.best or measure_rows(logits, self.data.valid), logits, course
        )

    def _begin(self) -> None:
        if saved := self.guide.load():
            self.progress = _Progress(**saved.facts["progress"])
            self.best_weights = {name: one.clone() for name, one in under("best", saved.tensors).items()}
            if not self.progress.has_ended:
                self.batches.set_random_state(saved.facts["epoch_start"])
                restore_state(saved, self.step, self.average)
        elif self.guide.start and not self.guide.course:
            self._validate()  # the starting weights stay unless others do better

    def _train(self) -> None:
        settings, course, progress = self.config.train, self.guide.course, self.progress
        per_epoch = self.batches.stretches_per_epoch
        last = course.length if course else math.ceil(settings.epochs * per_epoch * (1 - 1e-12))
        self.epoch_start, stretches = self.batches.random_state(), self.batches.stretches()
        # A resumed run draws its epoch's earlier batches again, which brings the shuffling to where it was.
        for _ in chain.from_iterable(islice(stretches, progress.stretches % per_epoch)):
            pass
        while progress.stretches < last and progress.stalls < settings.patience:
            if progress.stretches % per_epoch == 0:
                self.epoch_start = self.batches.random_state()
            try:
                self.train_on(islice(next(stretches), progress.batches, None))
            except OutOfTimeError:
                if progress.best is None:
                    raise
                self.config = self.config.with_training(epochs=progress.stretches / per_epoch)
                break
            progress.stretches, progress.batches = progress.stretches + 1, 0
            if course is None:
                self._validate()
            elif progress.stretches in course.decays:
                self._decay()

    def train_on(self, batches: Iterator[TrainingBatch]) -> None:
        self.network.train()
        for batch in batches:
            self.monitor.check_time()
            if self.guide.is_due():
                self._save()
            self.step(batch)
            self.progress.batches += 1
            if self.average:
                self.average.note_step(batch)
        self.optimiser.check()
        if self.average:
            self.average.settle()

    def _validate(self) -> None:
        settings, progress = self.config.train, self.progress
        logits = self.model.logits(self.data.valid)
        valid, best = measure_rows(logits, self.data.valid), progress.best
        gain = merit(valid, settings.stop_on) - merit(best, settings.stop_on) if best else math.inf
        if gain > 0:
            progress.best, progress.best_after, self.best_logits = valid, progress.stretches, logits
            self.best_weights.clear()  # so that two copies never exist at once
            self.best_weights |= {name: one.clone() for name, one in self.model.network.state_dict().items()}
        if gain > _LEAST_GAIN:
            progress.stalls = 0
        elif self.optimiser.steps > settings.grace_steps:
            progress.stalls += 1
            self._decay()
        done, per_epoch = progress.stretches, self.batches.stretches_per_epoch
        self.monitor.on_checkpoint(
            Checkpoint(done * len(self.data.train) // per_epoch, done / per_epoch, valid)
        )

    def _decay(self) -> None:
        self.progress.decays.append(self.progress.stretches)
        self.optimiser.learning_rate *= self.config.train.decay
        if self.average and self.config.train.decay < 1:
            self.average.restart()

    def _outcome(self) -> Snapshot:
        return Snapshot({"progress": asdict(self.progress)}, prefixed("best", self.best_weights))

    def _save(self) -> None:
        self.optimiser.check()
        outcome, state = self._outcome(), take_state(self.step, self.average)
        facts = outcome.facts | state.facts | {"epoch_start": self.epoch_start}
        self.guide.save(Snapshot(facts, outcome.tensors | state.tensors))
