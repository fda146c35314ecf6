"""Loaded once by the server that forks the tests' processes, which saves each of them seconds."""

import alembic.script  # noqa: F401
import sqlalchemy.dialects.postgresql
import sqlalchemy.dialects.sqlite
import sqlalchemy.orm  # noqa: F401
from numba.core.registry import cpu_target

import autoctr.report.assemble
import autoctr.study.launch  # noqa: F401
import tests.study.processes  # noqa: F401

cpu_target.target_context.refresh()
