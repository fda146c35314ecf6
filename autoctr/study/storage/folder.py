"""A study on disk: Optuna's database, `study.json`, the best few trials' bundles, and `best/`."""

from __future__ import annotations

import json
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from autoctr.bundle.bundle import Bundle, blend, load_bundle, model_of
from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.config.document import Section
from autoctr.config.plan import DataPlan
from autoctr.config.train import Device, Metric
from autoctr.data.dataset import Dataset
from autoctr.errors import AutoCTRError, check_version
from autoctr.files import PARTIAL, remove, replacing, surviving
from autoctr.migrations.studies import migrated_study, possibly_shipped
from autoctr.outputs import is_system_file
from autoctr.space.load import Source, load_space
from autoctr.space.nodes import outline
from autoctr.space.shipped import Shipped
from autoctr.space.space import Space
from autoctr.study.storage.changes import contents_outline, refuse_changes, space_outline
from autoctr.study.storage.database import Database, create_study
from autoctr.study.storage.records import RECORDED, BestModel, Ending, Entry, Outcome, Selection, ranked
from autoctr.study.storage.server import Server, parse_storage, rows_per_step

FORMAT_VERSION = 3
LIVE, FINISHING, _RECORD, _SQLITE = "live", "finishing", "study.json", "study.db"
_DECIDED_ON_LOADING: Any = {"fingerprint": True, "plan": {"derive_as"}}
_TEST_LOGITS = "logits/best-on-test.npy"


class StudyRecord(BaseModel):
    """`study.json`. Baselines and reruns stay out of Optuna's study, where they would mislead the sampler."""

    version: int = FORMAT_VERSION
    server: str | None = None  # PostgreSQL's URL, without a password; None for SQLite
    name: str = "autoctr"  # of the Optuna study
    space: dict[str, str]  # in words, to tell it from another
    documents: list[dict[str, Any]] = []  # that it was assembled from, without `data`
    shipped: Shipped | None = None
    source: str = ""
    data: dict[str, str]
    contents: dict[str, str] = {}
    fingerprint: str
    plan: DataPlan | None = None
    metric: Metric
    trial_rows: int | None
    rows_per_step: int = 1  # of the learning curves that Optuna holds
    encoding_ms: tuple[float, float] | None = None  # of a request, without and with recency
    baselines: dict[str, Entry] = {}
    reruns: dict[str, Entry] = {}  # of finalists, by key
    winner: Entry | None = None  # the best single run. None until the finals are over
    ending: Ending | None = None  # these two are None while a search runs, and after it was killed
    summary: Selection | None = None

    @property
    def log_fingerprint(self) -> str:
        return self.fingerprint.partition("-")[0]

    def space_as_begun(self, source: Source, overrides: Sequence[Section]) -> Space:
        """The space with the shipped spaces, presets and defaults that this study began with."""
        if self.shipped:
            return load_space(source, overrides, self.shipped)
        for shipped in possibly_shipped(self.version):
            with suppress(AutoCTRError):
                if space_outline(space := load_space(source, overrides, shipped)) == self.space:
                    return space
        return load_space(source, overrides, next(possibly_shipped(self.version)))

    def pinned(self, data: DataConfig) -> DataConfig:
        """These settings with the study's plan, which holds as long as the rows are the study's."""
        return data.model_copy(update={"fingerprint": self.log_fingerprint, "plan": self.plan})

    def is_of(self, dataset: Dataset) -> bool:
        if self.fingerprint == dataset.fingerprint:
            return True
        now = contents_outline(dataset.summary)
        sizes = {key: size for key, size in self.contents.items() if not key.startswith("column ")}
        return self.log_fingerprint == dataset.matched and sizes.items() <= now.items()


def check_usable(path: Path) -> None:
    """Raises unless `path` is a study, is empty, or holds only what a study's creation leaves first."""
    if not path.exists():
        return
    names = (
        {one.name for one in path.iterdir() if not is_system_file(one.name)} if path.is_dir() else {path.name}
    )
    others = names - {LIVE, _SQLITE}
    is_begun = LIVE in names and not others and all(one.suffix == ".lock" for one in (path / LIVE).iterdir())
    if names and not is_begun and not (path / _RECORD).is_file():
        raise AutoCTRError(f"{path} exists and is not a study. Give --study a new or empty folder.")


def _documents(space: Space) -> list[dict[str, Any]]:
    """A space from Python may hold NumPy numbers."""
    kept = [document.without("data", "define") for document in space.documents]
    return [one for one in to_jsonable_python(kept, fallback=lambda number: number.item()) if one]


def _describe(space: Space, dataset: Dataset, trial_rows: int | None) -> StudyRecord:
    data = space.data.model_dump(mode="json", exclude_defaults=True, exclude=_DECIDED_ON_LOADING)
    return StudyRecord(
        space=space_outline(space),
        documents=_documents(space),
        source=dataset.summary.source,
        data=outline(data, "data"),
        contents=contents_outline(dataset.summary),
        fingerprint=dataset.fingerprint,
        plan=dataset.plan,
        shipped=space.shipped,
        metric=space.search.metric,
        trial_rows=trial_rows,
    )


class StudyFolder:
    def __init__(self, path: Path, record: StudyRecord, server: Server | None = None) -> None:
        self.path, self.record, self._server = path, record, server
        self.best = path / "best"
        self._entries: dict[int, Entry] = {}

    @cached_property
    def database(self) -> Database:
        """Opened on first use, so what `study.json` holds can be read without a server."""
        if self.record.server is None:
            return Database(self.path / _SQLITE, self.record.name)
        return Database(self._server or parse_storage(self.record.server), self.record.name)

    @property
    def study(self) -> optuna.Study:
        return self.database.study

    @classmethod
    def open(
        cls, path: Path, server: Server | None = None, *, password_from: Server | None = None
    ) -> StudyFolder:
        """`server` replaces the stored address. `password_from` is used only if it has that address."""
        file = path / _RECORD
        if not file.is_file():
            raise AutoCTRError(f"{path} is not a study: it has no study.json. `autoctr search` makes one.")
        try:
            stored = json.loads(file.read_bytes())
            check_version(file, stored["version"], FORMAT_VERSION)
            record = StudyRecord.model_validate(migrated_study(stored))
        except (ValueError, KeyError, TypeError):
            raise AutoCTRError(f"{file} is damaged. Restore it, or start a new study.") from None
        if server and record.server is None:
            raise AutoCTRError(
                f"{path} is kept in SQLite, and cannot move. Leave out --storage, "
                f"or search in a new --study with --start-from {path}."
            )
        if password_from and password_from.url == record.server:
            server = password_from
        return cls(path, record, server)

    @classmethod
    def open_or_create(
        cls, path: Path, space: Space, dataset: Dataset, trial_rows: int | None, server: Server | None
    ) -> StudyFolder:
        """Only the coordinator may call this."""
        if (path / _RECORD).is_file():
            folder = cls.open(path, server)
            folder.refuse_changes(space, dataset)
            today = {"fingerprint": dataset.fingerprint, "plan": dataset.plan, "shipped": space.shipped}
            today |= {"documents": _documents(space), "version": FORMAT_VERSION}
            folder.record = folder.record.model_copy(update=today)
            if server and folder.study:  # opening it proves that the study is at this address now
                folder.record.server = server.url
            _write(path, folder.record)
            return folder
        record = _describe(space, dataset, trial_rows)
        if server:  # which may hold many studies
            record.server, record.name = server.url, f"{path.resolve().name}-{uuid.uuid4().hex[:8]}"
            record.rows_per_step = rows_per_step(trial_rows or len(dataset.train))
        place = server or path / _SQLITE
        create_study(place, record.name, "minimize" if record.metric == "logloss" else "maximize")
        _write(path, record)
        return cls(path, record, server)

    def refuse_changes(self, space: Space, dataset: Dataset) -> None:
        def lines(record: StudyRecord) -> dict[str, str]:
            if self.record.is_of(dataset):  # a plan in the space is no part of the fingerprint
                return record.space | {key: one for key, one in record.data.items() if "data.plan." in key}
            return record.space | record.data | record.contents | {"data fingerprint": record.log_fingerprint}

        refuse_changes(self.path, lines(self.record), lines(_describe(space, dataset, None)))

    def trials(self) -> list[Entry]:
        recorded = self.study.get_trials(deepcopy=False, states=RECORDED)
        unread = (one for one in recorded if one.number not in self._entries)
        self._entries |= {one.number: Entry.of_trial(one, self.record.metric) for one in unread}
        return [self._entries[one.number] for one in recorded]

    def has_model(self) -> bool:
        return any(entry.has_model for entry in self.trials())

    def add_baseline(self, entry: Entry) -> None:
        self.record.baselines[entry.name] = entry
        _write(self.path, self.record)

    def add_rerun(self, entry: Entry) -> None:
        self.record.reruns[entry.key] = entry
        _write(self.path, self.record)

    def set_encoding_ms(self, times: tuple[float, float]) -> None:
        self.record.encoding_ms = times
        _write(self.path, self.record)

    def set_winner(self, entry: Entry | None) -> None:
        self.record.winner = entry
        _write(self.path, self.record)

    def set_ending(self, ending: Ending | None, summary: Selection | None) -> None:
        self.record.ending, self.record.summary = ending, summary
        _write(self.path, self.record)

    def best_model(self) -> BestModel | None:
        """What `best/` holds. None while a search runs, and after one was killed."""
        summary = self.record.summary
        return summary.model if summary else None

    def best_test_logits(self) -> NDArray[np.float64] | None:
        """The logits of `best/` on the searched dataset's test rows, unless there are none or they are lost.

        Once finished, `best/` has an encoder of its own, so it cannot score that dataset's encoded rows.
        """
        with suppress(AutoCTRError):
            return _load_logits(self.path / _TEST_LOGITS)
        return None

    def store_best_test_logits(self, logits: NDArray[np.float64]) -> None:
        with replacing(self.path / _TEST_LOGITS) as partial:
            np.save(partial, logits)

    def best_before_finishing(self, device: Device | None = None) -> Bundle:
        """The members of `best/` as they were validated. This can score the searched dataset's rows."""
        best = self.best_model()
        assert best is not None
        if best.finish == "none":
            return load_bundle(self.best, device)
        members = [self.bundle(member, device) for member in best.members]
        if len(members) == 1:
            return members[0]
        bundle = blend(members, best.weights)
        model_of(bundle).calibrator = best.blend_calibrator
        return bundle

    def store(self, run: Entry, bundle: Bundle, logits: NDArray[np.float64]) -> None:
        """Keep a run's model, and its logits on the evaluator's rows."""
        bundle.save(self.bundle_folder(run))
        self.store_logits(run, logits)

    def store_logits(self, run: Entry, logits: NDArray[np.float64]) -> None:
        with replacing(self._logits_file(run)) as partial:
            np.save(partial, logits)

    def bundle_folder(self, run: Entry) -> Path:
        return self.path / "trials" / run.key

    def bundle(self, run: Entry, device: Device | None = None) -> Bundle:
        return load_bundle(self.bundle_folder(run), device)

    def logits(self, run: Entry) -> NDArray[np.float64]:
        return _load_logits(self._logits_file(run))

    def _logits_file(self, run: Entry) -> Path:
        return self.path / "logits" / f"{run.key}.npy"

    def runs(self) -> list[Entry]:
        """The trials, baselines and reruns that gave a model."""
        everything = (*self.trials(), *self.record.baselines.values(), *self.record.reruns.values())
        return [run for run in everything if run.has_model]

    def stored_runs(self) -> list[Entry]:
        """Those whose models are still on disk."""
        runs = self.runs()  # first, since a model is stored before its trial ends
        stored = {path.stem for path in (self.path / "logits").glob("*.npy")}
        return [run for run in runs if run.key in stored]

    def stored_trials(self) -> list[Entry]:
        return [run for run in self.stored_runs() if run.trial is not None and not run.rerun]

    def keep_only(self, choose: Callable[[list[Entry]], list[Entry]]) -> None:
        """Delete the models of all trials but the chosen ones and the winner, and of their reruns."""
        runs = self.stored_runs()  # read once: `choose` would not have seen a trial that ends meanwhile
        runs = [run for run in runs if run.trial is not None]
        chosen = choose([run for run in runs if not run.rerun])
        kept = {entry.trial for entry in (*chosen, self.record.winner) if entry}
        for run in runs:
            if run.trial not in kept:
                self.discard(run)

    def discard(self, run: Entry) -> None:
        """Delete what is left of a run's model."""
        if self.record.reruns.pop(run.key, None):
            _write(self.path, self.record)
        self._logits_file(run).unlink(missing_ok=True)
        shutil.rmtree(self.bundle_folder(run), ignore_errors=True)

    def sweep(self) -> None:
        """Delete what killed processes were saving. No trial may be running."""
        for folder in (self.best, *map(self.bundle_folder, self.record.baselines.values())):
            if (old := surviving(folder)) != folder:  # a kill during its replacement left only this copy
                old.rename(folder)
        whole = {run.key for run in (*self.stored_runs(), *self.record.baselines.values())}
        models = [*(self.path / "trials").glob("*"), *(self.path / "logits").glob("*")]
        ours = [path for path in models if re.match(rf"\d|baseline-|{re.escape(PARTIAL)}", path.name)]
        leftovers = [path for path in ours if path.name.removesuffix(".npy") not in whole]
        for pattern in (
            f"{PARTIAL}*-best*",
            f"{PARTIAL}*-study.*",
            f"{LIVE}/{PARTIAL}*",
            f"{FINISHING}/{PARTIAL}*",
        ):
            leftovers += self.path.glob(pattern)
        for path in leftovers:
            remove(path)

    def config_of(self, number: int | None) -> tuple[Entry, Config]:
        """A finished trial and the config that reproduces it; by default the best single run."""
        if number is None and (winner := self.record.winner):
            return winner, build_config(winner.config or {})
        finished = ranked(self.trials(), self.record.metric)
        if not finished:
            raise AutoCTRError(f"{self.path} has no finished trial. Rerun the search with a larger budget.")
        over_limit = (one for one in self.trials() if one.outcome is Outcome.OVER_LIMIT and one.valid)
        entry = next((entry for entry in (*finished, *over_limit) if number in (None, entry.trial)), None)
        if entry is None:
            best = ", ".join(str(entry.trial) for entry in finished[:10])
            raise AutoCTRError(f"{self.path} has no finished trial {number}. The best ones are {best}.")
        return entry, build_config(entry.config or {})

    def config_of_baseline(self, name: str) -> tuple[Entry, Config]:
        trained = {key: entry for key, entry in self.record.baselines.items() if entry.valid}
        if name not in trained:
            listed = f"It has {', '.join(trained)}." if trained else "It has none."
            raise AutoCTRError(f"{self.path} has no trained baseline '{name}'. {listed}")
        data = self.config_of(ranked(self.trials(), self.record.metric)[0].trial)[1].data
        return trained[name], build_config(trained[name].config or {}).model_copy(update={"data": data})


def _load_logits(file: Path) -> NDArray[np.float64]:
    try:
        return np.load(file, allow_pickle=False)
    except (FileNotFoundError, ValueError, EOFError, SyntaxError, TokenError):
        raise AutoCTRError(f"{file} is missing or damaged. Running the search again rebuilds it.") from None


def _write(path: Path, record: StudyRecord) -> None:
    with replacing(path / _RECORD) as partial:
        partial.write_text(record.model_dump_json(indent=2), encoding="utf-8")
