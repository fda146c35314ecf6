"""The training loop for networks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.config.train import TrainConfig
from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features.position import first_effects
from autoctr.learners.base import Evaluation, Fit, Monitor, OutOfTimeError, Schedule
from autoctr.learners.checkpoints import Checkpoint, prefixed, under
from autoctr.learners.hardware import pick_device, seeded_threads
from autoctr.learners.neural.adagrad import AdaGrad, rows_per_call
from autoctr.learners.neural.anchor import anchor_tables, merge_anchors
from autoctr.learners.neural.averaging import RunningAverage
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.pretrain import fm_config, start_from
from autoctr.learners.neural.resident_batches import make_batches
from autoctr.learners.neural.sizing import build_if_it_fits, refuse_over
from autoctr.learners.neural.state import AnyOptimiser, restore_state, take_state
from autoctr.learners.neural.step import Stepper
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.metrics.scores import LabelledRows, Metrics, label_views, measure_rows, score_of
from autoctr.nn.network import Network
from autoctr.nn.outcomes import LabelHeads
from autoctr.resources import available_memory

_LEAST_GAIN = 2e-5  # smaller gains can trickle in for dozens of epochs after the rate has decayed


def fit_network(
    config: Config, data: TrainingData, monitor: Monitor, options: FitOptions = DEFAULT_OPTIONS
) -> Fit:
    device = pick_device(config.train.device if config.train.optimizer.kind == "adam" else "cpu")
    with seeded_threads(config.train.seed, config.train.threads, device):
        return NetworkTrainer(config, data, monitor, device, options).run()


def set_output_bias(network: Network, config: TrainConfig, rows: Rows) -> None:
    if config.output_bias == "base_rate":
        if isinstance(network.head, LabelHeads):
            network.head.start_at([_base_logit(view.rows) for view in label_views(rows)])
        else:
            network.head.start_at(_base_logit(rows))


def _base_logit(rows: LabelledRows) -> float:
    return float(logit(np.clip(float(np.average(rows.clicks, weights=rows.weights)), 1e-6, 1 - 1e-6)))


def trained_fm(config: Config, data: TrainingData, monitor: Monitor) -> Network:
    return _fit_fm(config, data, monitor, DEFAULT_OPTIONS)[0]


def _fit_fm(
    config: Config, data: TrainingData, monitor: Monitor, options: FitOptions
) -> tuple[Network, Schedule]:
    config = fm_config(config)
    try:
        result = fit_network(config, data, Monitor(out_of_time=monitor.out_of_time), options)
    except UnsuitableModelError as error:
        raise UnsuitableModelError(f"model.pretrain: {error}") from None
    if result.is_cut_short:  # no config could reproduce what starts from it
        raise OutOfTimeError
    assert isinstance(result.model, NetworkModel)
    return result.model.network, result.schedule


@dataclass
class _Progress:
    intervals: int = 0  # that have ended
    batches: int = 0  # of the next interval
    rows: int = 0
    decays: list[int] = field(default_factory=list)  # the intervals after which the rate decayed
    stalls: int = 0
    best: Metrics | None = None
    best_after: int = 0  # intervals
    has_ended: bool = False


class NetworkTrainer:
    def __init__(
        self,
        config: Config,
        data: TrainingData,
        monitor: Monitor,
        device: torch.device,
        options: FitOptions = DEFAULT_OPTIONS,
    ) -> None:
        assert isinstance(config.model, NetworkConfig)
        self.observed = data
        if options.synthetic is not None:
            size = sum(one.nbytes for part in (options.synthetic, data.train) for one in part.arrays.values())
            refuse_over(
                size,
                available_memory(),
                "a student's rows",
                "Set train.sample_rows, or lower model.teacher.rows.",
            )
            data = replace(data, train=Rows.joined([options.synthetic, data.train]), cache=None)
        self.config, self.data, self.monitor, self.options = config, data, monitor, options
        settings, rows = config.train, len(data.train)
        batch_size = min(settings.rows_per_batch, rows)
        self.network = build_if_it_fits(config.model, data.schema, batch_size, device)
        self.pretraining: tuple[Schedule, ...] = ()
        self._set_first_weights()  # before the optimiser, which takes note of the tables' norms
        if settings.optimizer.kind == "adagrad":
            settings = settings.model_copy(update={"batch_size": rows_per_call(rows)})
        elif options.start:
            anchor_tables(self.network)
        self.batches = make_batches(data.train, self.network.layout, settings, device)
        if options.schedule:  # so that each interval is the same share of an epoch as it was
            self.batches.intervals_per_epoch = options.schedule.per_epoch
        steps_per_epoch = math.ceil(rows / batch_size)
        span = settings.average * steps_per_epoch / self.batches.intervals_per_epoch
        self.average = RunningAverage(self.network, span, batch_size) if span else None
        validated = self.average.network if self.average else self.network
        self.model = NetworkModel(validated, config.train.rows_per_batch, data.negative_rate)
        self.step: Callable[[TrainingBatch], None]
        self.optimiser: AnyOptimiser
        if settings.optimizer.kind == "adagrad":
            self.optimiser = AdaGrad(
                self.network, settings.optimizer, rows, is_warm_start=bool(options.start)
            )
            self.step = self.optimiser.step
        else:
            self.step = stepper = Stepper(self.network, config.model.loss, settings, steps_per_epoch)
            self.optimiser = stepper.optimiser
        self.progress, self.epoch_start = _Progress(), self.batches.random_state()
        self.is_cut_short = False
        self.best_weights: dict[str, Tensor] = {}
        self.best_logits: NDArray[np.float64] | None = None

    def _set_first_weights(self) -> None:
        assert isinstance(self.config.model, NetworkConfig)
        if isinstance(self.options.start, NetworkModel):
            self.network.load_state_dict(self.options.start.network.state_dict())
            return
        set_output_bias(self.network, self.config.train, self.observed.train)
        if (effects := self.network.position_effects) is not None:
            effects.detach().copy_(torch.from_numpy(first_effects(self.observed)).reshape(effects.shape))
        if self.config.model.pretrain:
            fm, schedule = _fit_fm(self.config, self.observed, self.monitor, self.options.part(0))
            start_from(fm, self.network)
            self.pretraining = (schedule,)

    def run(self) -> Fit:
        """Validate after each interval; decay the rate when it stalls; stop and restore the best weights.

        With a schedule, decay and stop where that says.
        """
        self._begin()
        progress = self.progress
        if not progress.has_ended:
            with self.options.saving_before_a_stop():
                self._train()
                progress.has_ended = True
                self.best_weights = self.best_weights or self.model.network.state_dict()
                self.options.save(self._outcome())
        self.optimiser.release()
        self.model.network.load_state_dict(self.best_weights)
        merge_anchors(self.model.network)
        logits = self.model.logits(self.data.valid) if self.best_logits is None else self.best_logits
        schedule = self.options.schedule or Schedule(
            progress.best_after, self.batches.intervals_per_epoch, tuple(progress.decays), self.pretraining
        )
        valid = progress.best or measure_rows(logits, self.data.valid)
        return Fit(self.model, self.config, valid, logits, schedule, is_cut_short=self.is_cut_short)

    def _begin(self) -> None:
        if saved := self.options.load():
            self.progress = _Progress(**saved.facts["progress"])
            self.best_weights = {name: one.clone() for name, one in under("best", saved.tensors).items()}
            if not self.progress.has_ended:
                self.batches.set_random_state(saved.facts["epoch_start"])
                restore_state(saved, self.network, self.optimiser, self.average)
        elif self.options.start and not self.options.schedule:
            self._validate()  # the starting weights stay unless others do better

    def _train(self) -> None:
        settings, schedule, progress = self.config.train, self.options.schedule, self.progress
        per_epoch = self.batches.intervals_per_epoch
        epochs = min(settings.epochs, settings.anneal_epochs or math.inf)
        last = schedule.length if schedule else self._intervals_in(epochs)
        self.epoch_start, intervals = self.batches.random_state(), self.batches.intervals()
        # A resumed run draws its epoch's earlier batches again, which brings the shuffling to where it was.
        for _ in chain.from_iterable(islice(intervals, progress.intervals % per_epoch)):
            pass
        while progress.intervals < last and progress.stalls < settings.patience:
            if progress.intervals % per_epoch == 0:
                self.epoch_start = self.batches.random_state()
            try:
                self.train_on(islice(next(intervals), progress.batches, None))
            except OutOfTimeError:
                if progress.best is None:
                    raise
                self.config = self.config.with_training(epochs=progress.intervals / per_epoch)
                self.is_cut_short = True
                break
            progress.intervals, progress.batches = progress.intervals + 1, 0
            if schedule is None:
                self._validate()
            elif progress.intervals in schedule.decays:
                self._decay()

    def _intervals_in(self, epochs: float) -> int:
        return math.ceil(epochs * self.batches.intervals_per_epoch * (1 - 1e-12))

    def _annealing(self, rows: float) -> float:
        """The factor on the learning rate after this many rows. It reaches 0 at the end of an interval."""
        if (epochs := self.config.train.anneal_epochs) is None:
            return 1.0
        total = self._intervals_in(epochs) * len(self.data.train) / self.batches.intervals_per_epoch
        return max(0.0, 1 - rows / total)

    def train_on(self, batches: Iterator[TrainingBatch]) -> None:
        self.network.train()
        annealed = self.config.train.anneal_epochs
        planned_rows = (
            min(annealed, self.config.train.epochs) * len(self.data.train) if annealed else math.inf
        )
        for batch in batches:
            self.monitor.check_time()
            if self.options.is_due():
                self._save()
            self.optimiser.annealing = self._annealing(self.progress.rows + len(batch.ids) / 2)
            self.step(batch)
            self.progress.rows += len(batch.ids)
            self.monitor.on_progress(self.progress.rows / planned_rows)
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
        gain = score_of(valid, settings.stop_on) - score_of(best, settings.stop_on) if best else math.inf
        if gain > 0:
            progress.best, progress.best_after, self.best_logits = valid, progress.intervals, logits
            self.best_weights.clear()  # so that two copies never exist at once
            self.best_weights |= {name: one.clone() for name, one in self.model.network.state_dict().items()}
        if gain > _LEAST_GAIN:
            progress.stalls = 0
        elif self.optimiser.steps > settings.grace_steps or isinstance(self.optimiser, AdaGrad):
            progress.stalls += 1
            self._decay()
        done, per_epoch = progress.intervals, self.batches.intervals_per_epoch
        self.monitor.on_evaluation(
            Evaluation(done * len(self.data.train) // per_epoch, done / per_epoch, valid)
        )

    def _decay(self) -> None:
        self.progress.decays.append(self.progress.intervals)
        self.optimiser.learning_rate *= self.config.train.decay
        if self.average and self.config.train.decay < 1:
            self.average.restart()

    def _outcome(self) -> Checkpoint:
        return Checkpoint({"progress": asdict(self.progress)}, prefixed("best", self.best_weights))

    def _save(self) -> None:
        self.optimiser.check()
        outcome, state = self._outcome(), take_state(self.network, self.optimiser, self.average)
        facts = outcome.facts | state.facts | {"epoch_start": self.epoch_start}
        self.options.save(Checkpoint(facts, outcome.tensors | state.tensors))
