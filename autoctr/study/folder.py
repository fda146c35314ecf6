"""A study on disk: Optuna's database, `study.json`, the best few trials' bundles, and `best/`."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import optuna
from pydantic import BaseModel
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from autoctr.config.config import Config, build_config
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.space.nodes import outline
from autoctr.space.space import Space
from autoctr.study.records import SETTLED, Entry, ranked

FORMAT_VERSION = 1
_NAME = "autoctr"
_FREE_TO_CHANGE = ("train.threads", "train.device", "version")
_MOST_DIFFERENCES_SHOWN = 10


class Record(BaseModel):
    """`study.json`. Baselines stay out of Optuna's study: they would bend the pruner and the importances."""

    version: int = FORMAT_VERSION
    space: dict[str, str]
    data: dict[str, str]
    fingerprint: str
    baselines: dict[str, Entry] = {}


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
                storage=self.storage, study_name=_NAME, direction="maximize", load_if_exists=True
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
    def open_or_create(cls, path: Path, space: Space, dataset: Dataset) -> StudyFolder:
        lines = {key: text for key, text in outline(space.tree).items() if not key.endswith(_FREE_TO_CHANGE)}
        data = outline(
            space.data.model_dump(mode="json", exclude_defaults=True, exclude={"fingerprint"}), "data"
        )
        record = Record(space=lines, data=data, fingerprint=dataset.fingerprint)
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

    def bundle_path(self, trial: int) -> Path:
        return self.path / "trials" / str(trial)

    def keep_only(self, count: int) -> None:
        for entry in ranked(self.trials())[count:]:
            shutil.rmtree(self.bundle_path(entry.trial or 0), ignore_errors=True)

    def config_of(self, number: int | None) -> tuple[Entry, Config]:
        """A finished trial and the config that reproduces it; by default the best."""
        finished = ranked(self.trials())
        if not finished:
            raise AutoCTRError(f"{self.path} has no finished trial. Rerun the search with a larger budget.")
        entry = next((entry for entry in finished if number in (None, entry.trial)), None)
        if entry is None:
            best = ", ".join(str(entry.trial) for entry in finished[:10])
            raise AutoCTRError(f"{self.path} has no finished trial {number}. The best ones are {best}.")
        trial = self.study.get_trials(deepcopy=False)[entry.trial or 0]
        return entry, build_config(trial.user_attrs["config"])


def _write(path: Path, record: Record) -> None:
    with replacing(path / "study.json") as partial:
        partial.write_text(record.model_dump_json(indent=2), encoding="utf-8")
