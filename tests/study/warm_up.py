"""Loaded once by the server that forks the tests' processes, which saves each of them seconds."""

import gc

import optuna
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite
import sqlalchemy.orm  # noqa: F401
from numba.core.registry import cpu_target

import autoctr.report.assemble
import autoctr.study.launch  # noqa: F401
import tests.study.processes  # noqa: F401

cpu_target.target_context.refresh()
optuna.storages.RDBStorage("sqlite://").engine.dispose()  # the first one imports and maps the tables
gc.freeze()  # or the first collection in each fork copies all of this
