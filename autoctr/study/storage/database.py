"""Optuna's database: SQLite or PostgreSQL, with calls that are retried during an outage."""

import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, RDBStorage
from sqlalchemy import URL, event, make_url
from sqlalchemy.exc import InterfaceError, OperationalError, PendingRollbackError, SQLAlchemyError

from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.signals import deferring_interrupts
from autoctr.study.listener import Listener
from autoctr.study.storage.incremental import IncrementalStorage
from autoctr.study.storage.server import Server

RESUME = "Every finished trial is kept, and the same command resumes."
_LONGEST_OUTAGE = 3600  # seconds
_RETRY_EVERY = 0.5
# Without these, a server that vanishes without closing its connections would block a call for hours.
_NETWORK_LIMITS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# The same for the server, which would keep the locks of a vanished worker's transaction for hours.
_SERVER_LIMITS = {"tcp_keepalives_idle": 10, "tcp_keepalives_interval": 5, "tcp_user_timeout": 30_000}
Place = Path | Server


class DatabaseError(AutoCTRError):
    pass


def _cause(error: BaseException) -> BaseException:
    inner = error.__cause__ if isinstance(error, StorageInternalError) else None
    return inner or error


def _describe(error: BaseException) -> str:
    cause = _cause(error)
    return str(getattr(cause, "orig", cause)).strip().splitlines()[0].rstrip(".")


def _is_transient(error: BaseException) -> bool:
    cause = _cause(error)
    if isinstance(original := getattr(cause, "orig", None), sqlite3.Error):
        return getattr(original, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    # The last comes when a connection breaks while trials are read, since Optuna then tries another query.
    return isinstance(cause, OperationalError | InterfaceError | PendingRollbackError)


def _cannot_open(place: Place, error: BaseException) -> DatabaseError:
    if isinstance(place, Path):
        return DatabaseError(
            f"Cannot open {place}: {_describe(error)}. Check the disk, restore it, or start a new study."
        )
    return DatabaseError(
        f"Cannot open {place.url}: {_describe(error)}. "
        "Check the server. A study never stores its password: set PGPASSWORD or use ~/.pgpass."
    )


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """A search shows its own progress. The caller's logging is left as it was found."""
    logger = logging.getLogger("optuna")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _connect_read_only(file: Path) -> sqlite3.Connection:
    """SQLite would create its write-ahead log even to read. If there is one, it holds the latest trials."""
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{file.as_uri()}?{mode}", timeout=10, uri=True, check_same_thread=False)


def _set_server_limits(connection: Any, _: object) -> None:
    """Set by a query, because connection poolers refuse them as options, and old servers lack the last."""
    for name, value in _SERVER_LIMITS.items():
        query = "SELECT set_config(name, %s, false) FROM pg_settings WHERE name = %s"
        connection.execute(query, (str(value), name))
    connection.commit()


def _storage(place: Place, *, is_new: bool) -> RDBStorage:
    options: dict[str, Any]
    if isinstance(place, Path):
        url = URL.create("sqlite", database=str(place.absolute()))
        options = {"connect_args": {"timeout": 10}}
        if not is_new and not (os.access(place, os.W_OK) and os.access(place.parent, os.W_OK)):
            options = {"creator": partial(_connect_read_only, place.resolve())}
    else:
        url = make_url(place.url).set(drivername="postgresql+psycopg")
        limits = {key: value for key, value in _NETWORK_LIMITS.items() if key not in url.query}
        options = {"connect_args": limits | place.secrets, "pool_pre_ping": True}
    template = url.render_as_string().replace("{", "{{").replace("}", "}}")  # Optuna formats it
    storage = IncrementalStorage(template, options, skip_table_creation=not is_new)
    if isinstance(place, Server):
        event.listen(storage.engine, "connect", _set_server_limits)
        storage.engine.dispose()  # Optuna has made a connection already
    return storage


def create_study(place: Place, name: str, direction: Literal["minimize", "maximize"]) -> None:
    def create(where: Place) -> None:
        storage = _storage(where, is_new=True)
        try:
            optuna.create_study(storage=storage, study_name=name, direction=direction)
            if isinstance(where, Path):  # so that a reader, such as the dashboard, never blocks a search
                with storage.engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        finally:
            storage.engine.dispose()

    try:
        if isinstance(place, Path):
            with replacing(place) as scratch:
                create(scratch)
        else:
            create(place)
    except (SQLAlchemyError, StorageInternalError) as error:
        raise _cannot_open(place, error) from None


class Database:
    """A proxy for Optuna's storage, through which `study` makes its calls."""

    def __init__(self, place: Place, name: str) -> None:
        self.label = str(place) if isinstance(place, Path) else place.url
        self.listener = Listener()
        self.may_wait: Callable[[], bool] = lambda: False  # asked throughout an outage
        if isinstance(place, Path) and not place.is_file():
            raise DatabaseError(f"{place} is missing. Restore it, or start a new study.")
        try:
            self.storage = _storage(place, is_new=False)
            self.storage.get_study_id_from_name(name)
        except (SQLAlchemyError, StorageInternalError) as error:
            raise _cannot_open(place, error) from None
        except KeyError:
            raise DatabaseError(
                f"{self.label} holds no study '{name}'. Restore it, or start a new study."
            ) from None
        self._cached = optuna.storages.get_storage(self.storage)
        self.study = optuna.load_study(study_name=name, storage=cast(BaseStorage, self))

    def close(self) -> None:
        """Close the connections and stop waiting out failures. A later call connects again."""
        self.may_wait = lambda: False
        self.storage.engine.dispose()

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or not hasattr(BaseStorage, method):
            raise AttributeError(method)
        return partial(self._with_retries, getattr(self._cached, method))

    def _with_retries(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        away_since = None
        while True:
            try:
                with deferring_interrupts():
                    result = call(*arguments, **keywords)
            except json.JSONDecodeError:
                raise AutoCTRError(f"{self.label} is damaged. Restore it, or start a new study.") from None
            except (SQLAlchemyError, StorageInternalError) as error:
                trouble = f"Cannot use {self.label}: {_describe(error)}."
                is_long = away_since is not None and time.monotonic() - away_since > _LONGEST_OUTAGE
                if is_long or not _is_transient(error) or not self.may_wait():
                    raise DatabaseError(f"{trouble} Check it and its disk. {RESUME}") from None
                if away_since is None:
                    away_since = time.monotonic()
                    self.listener.note(f"{trouble} Waiting for it.")
                time.sleep(_RETRY_EVERY)
                continue
            if away_since is not None:
                self.listener.note(f"The database is back after {time.monotonic() - away_since:.0f} s.")
            return result
