"""`autoctr.write_report`: writing a study's HTML report."""

from __future__ import annotations

import math
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import Inputs, SideTables, gather_inputs, join_entries, paths_in
from autoctr.outputs import check_output, output_file
from autoctr.signals import exit_status
from autoctr.study.budget import LONGEST_REPORT, Budget, parse_duration

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset
    from autoctr.study.storage.folder import StudyFolder
    from autoctr.study.storage.server import Server

_WHEN_INTERRUPTED = 2  # seconds
_FILE = "report.html"
_SPLITS = {"path": "train", "valid": "valid", "test": "test"}  # by the `data` key that names their rows


def write_report(
    study: str | Path,
    output: str | Path | None = None,
    *,
    data: object = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    time: str | float = "1m",
    device: Device | None = None,
) -> Path:
    """Write a study's report, by default to `report.html` in its folder, and return the path.

    `data`, `valid`, `test` and `joins` are needed only if the data is neither in the cache nor where it was.
    `time` bounds the scoring of rows, which is done on samples if need be.
    """
    seconds = parse_duration(time)
    path = output_file(output or Path(study, _FILE), "report", ".html", ".htm")

    from autoctr.report.assemble import assemble
    from autoctr.study.storage.folder import StudyFolder

    folder = StudyFolder.open(Path(study).expanduser())
    given = {key: rows for key, rows in zip(_SPLITS, (data, valid, test), strict=True) if rows is not None}
    stored = _stored_data(folder) or {}
    sides = [*stored.get("joins", ()), *([] if joins is None else join_entries(joins))]
    logs = [*given.values(), *map(stored.get, _SPLITS), *(side.get("path") for side in sides)]
    check_output(path, logs=[part for log in logs for part in paths_in(log)])
    names = {key: _name(key, rows) for key, rows in given.items()}
    dataset = find_data(folder, gather_inputs(data, None, valid, test, (), None, (), device, joins), names)
    try:
        problems = assemble(folder, dataset, path, monotonic() + seconds, device)
    except OSError as error:
        raise AutoCTRError(f"Cannot write {path}: {error.strerror}. Name another file with -o.") from None
    warn(*problems)
    return path


def report_search(folder: StudyFolder, dataset: Dataset, seconds: float | None) -> Path:
    """The report that a search writes as it ends, in about `seconds`."""
    deadline = monotonic() + (math.inf if seconds is None else seconds)

    from autoctr.report.assemble import assemble

    assemble(folder, dataset, folder.path / _FILE, deadline)
    return folder.path / _FILE


def report_in_time(
    study: Path, server: Server | None, dataset: Dataset, budget: Budget, stopped: str
) -> Path | None:
    """In what is left of a command's budget. Its work is already saved, so a failure is only a warning."""
    from autoctr.study.storage.folder import StudyFolder

    seconds = min(max(budget.remaining, budget.for_report), LONGEST_REPORT)
    try:
        folder = StudyFolder.open(study, server)
        with closing(folder.database):
            return report_search(folder, dataset, _WHEN_INTERRUPTED if exit_status(stopped) else seconds)
    except (Exception, KeyboardInterrupt) as error:
        cause = str(error) or type(error).__name__
        warn(f"The report was not written ({cause}). `autoctr report {study}` tries again.")
        return None


def _stored_data(folder: StudyFolder) -> dict[str, Any] | None:
    """The `data` section that the study was searched with."""
    return next((entry.config["data"] for entry in folder.trials() if entry.config), None)


def find_data(folder: StudyFolder, given: Inputs, names: dict[str, str]) -> Dataset | str:
    """The rows that the study was searched on, or why they are unavailable. `names` labels `given`."""
    from autoctr.config.config import build_config
    from autoctr.data.dataset import cached_dataset, load_dataset

    if not given.overrides and (cached := cached_dataset(folder.record.fingerprint)):
        return cached
    if (stored := _stored_data(folder)) is None:
        return "no trial has ended"
    try:
        settings = build_config({"data": stored, "model": "lr"}, given.overrides).data
        dataset = load_dataset(folder.record.pinned(settings), **given.tables)
        if not folder.record.is_of(dataset):
            raise _other_rows(folder, dataset, stored, names)
    except AutoCTRError as error:
        if given.overrides:
            raise
        cause = str(error) if "path" in stored else "It was given as a table."
        also = ", and its side tables with --join or joins" if "joins" in stored else ""
        return f"the data is no longer in the cache. {cause} Give it with --data, or as data in Python{also}"
    return dataset


def _other_rows(
    folder: StudyFolder, found: Dataset, stored: dict[str, Any], given: dict[str, str]
) -> AutoCTRError:
    """An error naming the changed file. One fingerprint covers all files, so row counts identify it."""
    from autoctr.study.storage.changes import contents_outline

    names = {key: _name(key, stored[key]) for key in _SPLITS if key in stored} | given
    names.setdefault("path", found.summary.source)
    # Rows that were split off the training file can only have changed with it.
    before, now = folder.record.contents, contents_outline(found.summary)
    recounted = [
        key if key in names else "path"
        for key, split in _SPLITS.items()
        if before and before.get(f"{split} rows") != now.get(f"{split} rows")
    ]
    added = [key for key in given if key not in stored and "path" in stored]
    suspects = " or ".join(dict.fromkeys(names[key] for key in added or recounted or given or names))
    if "joins" in stored and not (added or recounted):
        suspects += " or of a side table"
    remedy = "That search was given no such file." if added else "Give the files that the search read."
    return AutoCTRError(f"The rows of {suspects} are not those that {folder.path} was searched on. {remedy}")


def _name(key: str, rows: object) -> str:
    return ", ".join(paths_in(rows)) or f"the {_SPLITS[key]} table"
