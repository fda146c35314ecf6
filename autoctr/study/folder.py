"""A study on disk: Optuna's database, `study.json`, the best few trials' bundles, and `best/`."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
from numpy.typing import NDArray
from pydantic import BaseModel
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from autoctr.bundle.bundle import Bundle, load_bundle
from autoctr.config.config import Config, build_config
from autoctr.config.train import Metric
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.space.nodes import outline
from autoctr.space.space import Space
from autoctr.study.records import SETTLED, Ending, Entry, Summary, ranked

FORMAT_VERSION = 1
_NAME = "autoctr"
_FREE_TO_CHANGE = ("train.threads", "train.device", "version")
_FIXED_FOR_A_STUDY = ("metric", "max_parameters", "max_latency_ms", "trial_rows")
_MOST_DIFFERENCES_SHOWN = 10


class Record(BaseModel):
    """`study.json`. Baselines and reruns stay out of Optuna's study, whose statistics they would bend."""

    version: int = FORMAT_VERSION
    space: dict[str, str]
    data: dict[str, str]
    fingerprint: str
    metric: Metric
    trial_rows: int | None
    baselines: dict[str, Entry] = {}
    reruns: dict[str, Entry] = {}  # of finalists, by key
    winner: Entry | None = None  # None until the finals are over
    ending: Ending | None = None  # these two are None while a search runs, and after it was killed
    summary: Summary | None = None


class StudyFolder:
    def __init__(self, path: Path, record: Record) -> None:
        self.path, self.record = path, record
        self.best = path / "best"
        database = path / "study.db"
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            url = URL.create("sqlite", database=str(database.absolute())).render_as_string()
            self.storage = optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
            with self.storage.engine.connect() as connection:  # so that the dashboard never blocks a search
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            self.study = optuna.create_study(
                storage=self.storage,
                study_name=_NAME,
                direction="minimize" if record.metric == "logloss" else "maximize",
                load_if_exists=True,
            )
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            cause = getattr(error, "orig", error)
            raise AutoCTRError(
                f"Cannot open {database}: {cause}. Restore it, or start a new study."
            ) from None

    @classmethod
    def open(cls, path: Path) -> StudyFolder:
        file = path / "study.json"
        if not file.is_file():
            raise AutoCTRError(f"{path} is not a study: it has no study.json. `autoctr search` makes one.")
        try:
            stored = json.loads(file.read_bytes())
            if stored["version"] != FORMAT_VERSION:
                raise AutoCTRError(
                    f"{path} has study format {stored['version']}, not known here. Upgrade autoctr."
                )
            return cls(path, Record.model_validate(stored))
        except (ValueError, KeyError, TypeError):
            raise AutoCTRError(f"{file} is damaged. Restore it, or start a new study.") from None

    @classmethod
    def open_or_create(
        cls, path: Path, space: Space, dataset: Dataset, trial_rows: int | None
    ) -> StudyFolder:
        lines = {key: text for key, text in outline(space.tree).items() if not key.endswith(_FREE_TO_CHANGE)}
        lines |= {f"search.{key}": str(getattr(space.search, key)) for key in _FIXED_FOR_A_STUDY}
        data = outline(
            space.data.model_dump(mode="json", exclude_defaults=True, exclude={"fingerprint"}), "data"
        )
        record = Record(
            space=lines,
            data=data,
            fingerprint=dataset.fingerprint,
            metric=space.search.metric,
            trial_rows=trial_rows,
        )
        if (path / "study.json").is_file():
            folder = cls.open(path)
            folder._refuse_changes(record)
            return folder
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise AutoCTRError(f"{path} exists and is not a study. Give --study a new or empty folder.")
        _write(path, record)
        return cls(path, record)

    def _refuse_changes(self, wanted: Record) -> None:
        before, after = dict(self.record.space), dict(wanted.space)
        if wanted.fingerprint != self.record.fingerprint:
            before |= self.record.data | {"data fingerprint": self.record.fingerprint}
            after |= wanted.data | {"data fingerprint": wanted.fingerprint}
        changes = [
            f"\n  {key}: was {before.get(key, 'not set')}; now {after.get(key, 'not set')}"
            for key in before | after
            if before.get(key) != after.get(key)
        ]
        if changes:
            hidden = len(changes) - _MOST_DIFFERENCES_SHOWN
            raise AutoCTRError(
                f"{self.path} was searched with another space or other data:"
                + "".join(changes[:_MOST_DIFFERENCES_SHOWN])
                + (f"\n  and {hidden} more" if hidden > 0 else "")
                + "\nUndo the change, or give --study a new folder."
            )

    def trials(self) -> list[Entry]:
        return [Entry.of_trial(trial) for trial in self.study.get_trials(deepcopy=False, states=SETTLED)]

    def add_baseline(self, entry: Entry) -> None:
        self.record.baselines[entry.name] = entry
        _write(self.path, self.record)

    def add_rerun(self, entry: Entry) -> None:
        self.record.reruns[entry.key] = entry
        _write(self.path, self.record)

    def set_winner(self, entry: Entry | None) -> None:
        self.record.winner = entry
        _write(self.path, self.record)

    def set_ending(self, ending: Ending | None, summary: Summary | None) -> None:
        self.record.ending, self.record.summary = ending, summary
        _write(self.path, self.record)

    def store(self, run: Entry, bundle: Bundle, logits: NDArray[np.float64]) -> None:
        """Keep a run's model, and its logits on the judging rows."""
        bundle.save(self.path / "trials" / run.key)
        with replacing(self._logits_file(run)) as partial:
            np.save(partial, logits)

    def bundle(self, run: Entry) -> Bundle:
        return load_bundle(self.path / "trials" / run.key)

    def logits(self, run: Entry) -> NDArray[np.float64]:
        try:
            return np.load(self._logits_file(run), allow_pickle=False)
        except (ValueError, EOFError):
            raise AutoCTRError(
                f"{self._logits_file(run)} is damaged. Restore it, or start a new study."
            ) from None

    def _logits_file(self, run: Entry) -> Path:
        return self.path / "logits" / f"{run.key}.npy"

    def stored_runs(self) -> list[Entry]:
        """The trials and reruns whose models are still on disk."""
        runs = [*self.trials(), *self.record.reruns.values()]
        return [run for run in runs if run.has_model and self._logits_file(run).exists()]

    def keep_only(self, trials: list[Entry]) -> None:
        """Delete the models of all other trials but the winner, and of their reruns."""
        kept = {entry.trial for entry in (*trials, self.record.winner) if entry}
        for run in (run for run in self.stored_runs() if run.trial not in kept):
            if self.record.reruns.pop(run.key, None):
                _write(self.path, self.record)
            self._logits_file(run).unlink()
            shutil.rmtree(self.path / "trials" / run.key, ignore_errors=True)

    def config_of(self, number: int | None) -> tuple[Entry, Config]:
        """A finished trial and the config that reproduces it; by default the single winner."""
        finished = ranked(self.trials(), self.record.metric)
        if not finished:
            raise AutoCTRError(f"{self.path} has no finished trial. Rerun the search with a larger budget.")
        entry = next((entry for entry in finished if number in (None, entry.trial)), None)
        if entry is None:
            best = ", ".join(str(entry.trial) for entry in finished[:10])
            raise AutoCTRError(f"{self.path} has no finished trial {number}. The best ones are {best}.")
        entry = entry if number is not None else self.record.winner or entry
        return entry, build_config(entry.config or {})


def _write(path: Path, record: Record) -> None:
    with replacing(path / "study.json") as partial:
        partial.write_text(record.model_dump_json(indent=2), encoding="utf-8")
