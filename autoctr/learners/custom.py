"""The public way to add a kind of model, and the learner that fits it into the rest of the package."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import get_annotations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autoctr.config.config import Config
from autoctr.config.model import MODEL_CONFIGS, SingleModelSettings
from autoctr.config.train import Device, Metric
from autoctr.data.schema import Rows, Schema
from autoctr.data.training import TrainingData
from autoctr.errors import AutoCTRError, UnsuitableModelError
from autoctr.features.sequence_counts import sequence_counts
from autoctr.learners.base import Fit, Model, Monitor, OutOfTimeError, Schedule
from autoctr.learners.hardware import pick_device, thread_count
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.options import FitOptions
from autoctr.learners.training_rows import as_learnt
from autoctr.metrics.scores import measure_rows, weights_of

_OWN_FILES, _ORIGIN = "custom", "custom_learner.json"


@dataclass(frozen=True)
class PlainRows:
    """N rows as arrays that any library takes. Rows that are only to be scored have just the first two."""

    categories: NDArray[np.int32]  # [N,C]; 0 stands for every rare or unseen value
    numbers: NDArray[np.float64]  # [N,M]; NaN where missing
    labels: NDArray[np.uint8] | None = None  # [N]
    weights: NDArray[np.float64] | None = None  # [N], with mean 1
    offsets: NDArray[np.float32] | None = None  # [N]; under a rule, to be added to the logits in training


@dataclass(frozen=True)
class CustomRun:
    seed: int
    threads: int
    device: str  # cpu or cuda
    metric: Metric  # by which to stop early
    category_counts: tuple[int, ...]  # [C]; a column's ids are below its count
    out_of_time: Callable[[], bool]  # once it is true, `fit` should return what it has


class CustomLearner(SingleModelSettings):
    """A subclass that gives `kind` a default can be named in any config or space. Its fields are its keys.

    A model is whatever `fit` returns. An instance holds only settings, and is frozen.
    """

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in get_annotations(cls):
            kind = cls.model_fields["kind"].default
            if not isinstance(kind, str) or not issubclass(MODEL_CONFIGS.get(kind, cls), CustomLearner):
                raise AutoCTRError(f"{cls.__name__}.kind needs a default that no built-in kind has.")
            if missing := ", ".join(sorted(cls.__abstractmethods__)):
                raise AutoCTRError(f"The learner {cls.__name__} lacks these methods: {missing}.")
            if cls.kept_rounds is not CustomLearner.kept_rounds and "rounds" not in cls.model_fields:
                raise AutoCTRError(f"{cls.__name__} has kept_rounds, so it needs a key called rounds.")
        super().__pydantic_init_subclass__(**kwargs)

    @abstractmethod
    def fit(self, train: PlainRows, valid: PlainRows | None, run: CustomRun) -> Any:
        """A refit has no `valid`."""

    @abstractmethod
    def logits(self, model: Any, rows: PlainRows, threads: int) -> ArrayLike:
        """[N]"""

    @abstractmethod
    def save(self, model: Any, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> Any: ...

    @abstractmethod
    def parameter_count(self, model: Any) -> int: ...

    def kept_rounds(self, model: Any) -> int | None:
        """For a learner that stops early: the value of its key `rounds` that gives this model."""
        return None


def _plain(schema: Schema, rows: Rows, *, is_labelled: bool = False) -> PlainRows:
    rows = rows[:]
    values = rows.values[:, [not field.is_serial for field in schema.numeric]]
    parts = [values, *sequence_counts(schema, rows), rows.vectors, rows.derived]
    numbers = np.column_stack([part for part in parts if part is not None])
    if not is_labelled:
        return PlainRows(rows.ids, numbers)
    weights = weights_of(rows).astype(np.float64)
    return PlainRows(rows.ids, numbers, rows.clicks, weights / weights.mean(), rows.offsets)


class CustomModel(Model):
    def __init__(self, settings: CustomLearner, own: Any, schema: Schema, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.settings, self.own, self.schema = settings, own, schema

    @property
    def parameter_count(self) -> int:
        return int(self.settings.parameter_count(self.own))

    def raw_logits(self, rows: Rows) -> NDArray[np.float64]:
        logits = self.settings.logits(self.own, _plain(self.schema, rows), thread_count())
        if np.shape(logits) != (len(rows),):
            raise AutoCTRError(
                f"{type(self.settings).__name__}.logits gave the shape {np.shape(logits)} for "
                f"{len(rows):,} rows. Return one number for each row."
            )
        return np.asarray(logits, np.float64)

    def save(self, folder: Path) -> None:
        (folder / _OWN_FILES).mkdir()
        self.settings.save(self.own, folder / _OWN_FILES)
        kind = type(self.settings)
        origin = {"kind": _kind(self.settings), "class": kind.__name__, "file": _file_of(kind.fit)}
        (folder / _ORIGIN).write_text(json.dumps(origin), encoding="utf-8")


def _kind(settings: CustomLearner) -> str:
    return str(type(settings).model_fields["kind"].default)


def _file_of(function: Callable[..., Any]) -> str:
    """A function knows this in a worker too, where its module may be unknown."""
    return Path(function.__code__.co_filename).name


def check_learners_are_known(bundle: Path, files: Iterable[str]) -> None:
    """Says what is missing. Importing it is up to the user, since a bundle must never run code."""
    origins = (json.loads((bundle / file).read_bytes()) for file in files if Path(file).name == _ORIGIN)
    for origin in (one for one in origins if one["kind"] not in MODEL_CONFIGS):
        raise AutoCTRError(
            f"{bundle} holds a model of kind {origin['kind']}, which needs the class {origin['class']} from "
            f"{origin['file']}. A bundle stores no code, so import that file first, or name it with --import."
        )


class CustomAdapter(Learner):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        assert isinstance(config.model, CustomLearner)
        self.settings: CustomLearner = config.model

    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        train, schedule, schema = self.config.train, options.schedule, data.schema
        data, is_cut_short = as_learnt(data, train, is_warm_start=False), False

        may_end_early = self._stops_early and not schedule

        def out_of_time() -> bool:
            nonlocal is_cut_short
            is_cut_short |= monitor.out_of_time() or (may_end_early and monitor.may_keep_partial())
            return is_cut_short

        counts = tuple(schema.vocabularies[field.vocabulary].size for field in schema.categorical)
        device = pick_device(train.device).type
        run = CustomRun(train.seed, thread_count(train.threads), device, train.stop_on, counts, out_of_time)
        settings = self._with_rounds(schedule.length).model if schedule else self.settings
        assert isinstance(settings, CustomLearner)
        valid = None if schedule else _plain(schema, data.valid, is_labelled=True)
        try:
            own = settings.fit(_plain(schema, data.train, is_labelled=True), valid, run)
        except Exception:
            monitor.check_time()  # a library may have wrapped the exception that ends an overdue run
            raise
        rounds = settings.kept_rounds(own)
        if is_cut_short and (schedule or not rounds):  # no config could reproduce it
            raise OutOfTimeError
        model = CustomModel(self.settings, own, schema, data.negative_rate)
        config = self._with_rounds(rounds) if is_cut_short and rounds else self.config
        logits = model.logits(data.valid)
        valid_scores, schedule = measure_rows(logits, data.valid), Schedule(rounds or 1)
        return Fit(model, config, valid_scores, logits, schedule, is_cut_short=is_cut_short)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        return CustomModel(self.settings, self.settings.load(folder / _OWN_FILES), schema, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        raise UnsuitableModelError(
            f"A model of kind {_kind(self.settings)} cannot be exported, since it needs your own code. "
            "Serve the bundle with autoctr.load, or search without that kind."
        )

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        rounds = int(share * schedule.length)
        return self._with_rounds(rounds) if self._stops_early and rounds else None

    @property
    def _stops_early(self) -> bool:
        return type(self.settings).kept_rounds is not CustomLearner.kept_rounds

    def _with_rounds(self, rounds: int) -> Config:
        changes = {"rounds": rounds} if self._stops_early else {}
        return self.config.model_copy(update={"model": self.settings.model_copy(update=changes)})
