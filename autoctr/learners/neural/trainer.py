"""The training loop for networks: it hands batches to an engine, and validation scores to early stopping."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from torch import Tensor

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.config.train import LARGE_LOG, TrainConfig
from autoctr.data.schema import Rows
from autoctr.data.training import TrainingData, spread_over
from autoctr.errors import UnsuitableModelError
from autoctr.features.position import first_effects
from autoctr.learners.base import Evaluation, Fit, Monitor, OutOfTimeError, Schedule
from autoctr.learners.checkpoints import Checkpoint, prefixed, under
from autoctr.learners.hardware import seeded_threads
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.engine import ENGINES, Engine, intervals_in
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.pretrain import fm_config, start_from
from autoctr.learners.neural.resident_batches import make_batches
from autoctr.learners.neural.sizing import build_if_it_fits, refuse_over
from autoctr.learners.neural.stopping import EarlyStopping
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.metrics.scores import LabelledRows, label_views, measure_rows
from autoctr.nn.network import Network
from autoctr.nn.outcomes import LabelHeads
from autoctr.resources import available_memory

_GLIMPSES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)  # shares of the rows before the first validation
_CLICKS_IN_A_GLIMPSE, _LEAST_GLIMPSED, _MOST_GLIMPSED = 5000, 40_000, 400_000


def fit_network(
    config: Config, data: TrainingData, monitor: Monitor, options: FitOptions = DEFAULT_OPTIONS
) -> Fit:
    device = ENGINES[config.train.optimizer.kind].device(config.train)
    with seeded_threads(config.train.seed, config.train.threads, device):
        return NetworkTrainer(config, data, monitor, device, options).run()


def set_first_weights(
    network: Network, config: Config, data: TrainingData, monitor: Monitor, options: FitOptions
) -> tuple[Schedule, ...]:
    """Returns the schedule of the pretraining, if there is one."""
    assert isinstance(config.model, NetworkConfig)
    if isinstance(options.start, NetworkModel):
        network.load_state_dict(options.start.network.state_dict())
        return ()
    set_output_bias(network, config.train, data.train)
    if (effects := network.position_effects) is not None:
        effects.detach().copy_(torch.from_numpy(first_effects(data)).reshape(effects.shape))
    if not config.model.pretrain:
        return ()
    fm, schedule = trained_fm(config, data, monitor, options.part(0))
    start_from(fm, network)
    return (schedule,)


def set_output_bias(network: Network, config: TrainConfig, rows: Rows) -> None:
    if config.output_bias == "base_rate":
        if isinstance(network.head, LabelHeads):
            network.head.start_at([_base_logit(view.rows) for view in label_views(rows)])
        else:
            network.head.start_at(_base_logit(rows))


def _base_logit(rows: LabelledRows) -> float:
    return float(logit(np.clip(float(np.average(rows.clicks, weights=rows.weights)), 1e-6, 1 - 1e-6)))


def trained_fm(
    config: Config, data: TrainingData, monitor: Monitor, options: FitOptions = DEFAULT_OPTIONS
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
    decays: list[int] = field(default_factory=list)  # the intervals after which the rate decayed
    has_ended: bool = False


class NetworkTrainer:
    engines: ClassVar[dict[str, type[Engine]]] = ENGINES

    def __init__(
        self,
        config: Config,
        data: TrainingData,
        monitor: Monitor,
        device: torch.device,
        options: FitOptions = DEFAULT_OPTIONS,
        network: Network | None = None,  # with its first weights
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
        settings, rows, engine = config.train, len(data.train), self.engines[config.train.optimizer.kind]
        size = min(settings.rows_per_batch, rows)
        self.network = network or build_if_it_fits(config.model, data.schema, size, device)
        # Before the optimiser, which takes note of the tables' norms.
        self.pretraining = (
            () if network else set_first_weights(self.network, config, self.observed, monitor, options)
        )
        self.batches = make_batches(data.train, self.network.layout, engine.batching(settings, rows), device)
        if options.schedule:  # so that each interval is the same share of an epoch as it was
            self.batches.intervals_per_epoch = options.schedule.per_epoch
        self.per_epoch = self.batches.intervals_per_epoch
        self.engine = engine(self.network, config, rows, self.per_epoch, is_warm=bool(options.start))
        self.model = NetworkModel.of(self.engine.scored, config, data.schema, data.negative_rate)
        self.stopping = EarlyStopping()
        self.progress, self.epoch_start = _Progress(), self.batches.random_state()
        is_watched = monitor.on_glimpse and rows >= LARGE_LOG and not options.schedule
        self.glimpses = [int(share * rows / self.per_epoch) for share in _GLIMPSES] if is_watched else []
        self.is_cut_short = False
        self.best_weights: dict[str, Tensor] = {}
        self.best_logits: NDArray[np.float64] | None = None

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
        self.engine.finish(self.best_weights)
        logits = self.model.logits(self.data.valid) if self.best_logits is None else self.best_logits
        schedule = self.options.schedule or Schedule(
            self.stopping.best_after, self.per_epoch, tuple(progress.decays), self.pretraining
        )
        valid = self.stopping.best or measure_rows(logits, self.data.valid)
        return Fit(self.model, self.config, valid, logits, schedule, is_cut_short=self.is_cut_short)

    def _begin(self) -> None:
        if saved := self.options.load():
            facts = saved.facts["progress"]
            self.progress = _Progress(**{key: facts[key] for key in vars(self.progress)})
            self.stopping = EarlyStopping(**{key: facts[key] for key in vars(self.stopping)})
            self.best_weights = {name: one.clone() for name, one in under("best", saved.tensors).items()}
            if not self.progress.has_ended:
                self.batches.set_random_state(saved.facts["epoch_start"])
                self.engine.restore(saved, facts["rows"])
        elif self.options.start and not self.options.schedule:
            self._validate()  # the starting weights stay unless others do better

    def _goes_on(self) -> bool:
        settings, schedule = self.config.train, self.options.schedule
        epochs = min(settings.epochs, settings.anneal_epochs or math.inf)
        last = schedule.length if schedule else intervals_in(epochs, self.per_epoch)
        return self.progress.intervals < last and self.stopping.stalls < settings.patience

    def _train(self) -> None:
        schedule, progress, per_epoch = self.options.schedule, self.progress, self.per_epoch
        self.epoch_start, intervals = self.batches.random_state(), self.batches.intervals()
        # A resumed run draws its epoch's earlier batches again, which brings the shuffling to where it was.
        for _ in chain.from_iterable(islice(intervals, progress.intervals % per_epoch)):
            pass
        while self._goes_on():
            if progress.intervals % per_epoch == 0:
                self.epoch_start = self.batches.random_state()
            try:
                self.train_on(islice(next(intervals), progress.batches, None))
            except OutOfTimeError:
                if self.stopping.best is None:
                    raise
                self.config = self.config.with_training(epochs=progress.intervals / per_epoch)
                self.is_cut_short = True
                break
            progress.intervals, progress.batches = progress.intervals + 1, 0
            if schedule is None:
                self._validate()
            elif progress.intervals in schedule.decays:
                self._decay()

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
            before = self.engine.rows_seen
            self.engine.train_on(batch)
            self.progress.batches += 1
            self.monitor.on_progress(self.engine.rows_seen / planned_rows)
            if any(before < rows <= self.engine.rows_seen for rows in self.glimpses):
                self._glimpse()
        self.engine.settle()

    @cached_property
    def _glimpsed_rows(self) -> Rows:
        valid = self.data.valid
        count = np.clip(_CLICKS_IN_A_GLIMPSE / valid.clicks.mean(), _LEAST_GLIMPSED, _MOST_GLIMPSED)
        return valid[spread_over(valid, int(count))]

    def _glimpse(self) -> None:
        """Every run is scored on the same rows after the same number of others, so that runs compare."""
        assert self.monitor.on_glimpse
        self.engine.optimiser.check()
        model = NetworkModel.of(self.network, self.config, self.data.schema, self.data.negative_rate)
        valid = measure_rows(model.logits(self._glimpsed_rows), self._glimpsed_rows)
        self.network.train()
        rows = max(rows for rows in self.glimpses if rows <= self.engine.rows_seen)
        self.monitor.on_glimpse(Evaluation(rows, rows / len(self.data.train), valid))

    def _validate(self) -> None:
        logits, done = self.model.logits(self.data.valid), self.progress.intervals
        valid, may_stall = (
            measure_rows(logits, self.data.valid),
            self.engine.optimiser.steps > self.engine.grace_steps,
        )
        verdict = self.stopping.judge(valid, done, self.config.train, may_stall=may_stall)
        if verdict.is_best:
            self.best_logits = logits
            self.best_weights.clear()  # so that two copies never exist at once
            if self._goes_on():  # or else the network keeps them
                weights = self.model.network.state_dict()
                self.best_weights |= {name: one.clone() for name, one in weights.items()}
        if verdict.has_stalled:
            self._decay()
        self.monitor.on_evaluation(
            Evaluation(done * len(self.data.train) // self.per_epoch, done / self.per_epoch, valid)
        )

    def _decay(self) -> None:
        self.progress.decays.append(self.progress.intervals)
        self.engine.decay()

    def _outcome(self) -> Checkpoint:
        facts = asdict(self.progress) | asdict(self.stopping) | {"rows": self.engine.rows_seen}
        return Checkpoint({"progress": facts}, prefixed("best", self.best_weights))

    def _save(self) -> None:
        outcome, state = self._outcome(), self.engine.state()
        facts = outcome.facts | state.facts | {"epoch_start": self.epoch_start}
        self.options.save(Checkpoint(facts, outcome.tensors | state.tensors))
