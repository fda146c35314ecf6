"""Writing a study's HTML report."""

from __future__ import annotations

import math
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import Inputs, gather_inputs
from autoctr.study.budget import parse_duration

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset
    from autoctr.study.folder import StudyFolder

_FILE = "report.html"


def write_report(
    study: str | Path,
    output: str | Path | None = None,
    *,
    data: object = None,
    valid: object = None,
    test: object = None,
    time: str | float = "1m",
) -> Path:
    """Write a study's report, by default to `report.html` in its folder, and return the path.

    `data`, `valid` and `test` are needed only if the search's data is neither in the cache nor where it was.
    `time` bounds the scoring of rows, which is done on samples if need be.
    """
    seconds, path = parse_duration(time), Path(output or Path(study, _FILE))
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise AutoCTRError(f"Cannot write the report to {path}. Name a file that ends in .html.")

    from autoctr.report.assemble import assemble
    from autoctr.study.folder import StudyFolder

    folder = StudyFolder.open(Path(study))
    dataset = _find_data(folder, gather_inputs(data, None, valid, test, (), None, ()))
    warn(*assemble(folder, dataset, path, monotonic() + seconds))
    return path


def report_search(folder: StudyFolder, dataset: Dataset, seconds: float | None) -> Path:
    """The report that a search writes as it ends, in about `seconds`."""
    deadline = monotonic() + (math.inf if seconds is None else seconds)

    from autoctr.report.assemble import assemble

    assemble(folder, dataset, folder.path / _FILE, deadline)
    return folder.path / _FILE


def _find_data(folder: StudyFolder, given: Inputs) -> Dataset | str:
    """The rows that the study was searched on, or why they are not at hand."""
    from autoctr.config.config import build_config
    from autoctr.data.dataset import cached_dataset, load_dataset

    fingerprint = folder.record.fingerprint
    if not given.overrides and (cached := cached_dataset(fingerprint)):
        return cached
    stored = next((entry.config for entry in folder.trials() if entry.config), None)
    if stored is None:
        return "no trial has ended"
    try:
        settings = build_config({"data": stored["data"], "model": "lr"}, given.overrides).data
        dataset = load_dataset(settings, **given.tables)
        if dataset.fingerprint != fingerprint:
            source = dataset.summary.source
            raise AutoCTRError(f"The rows of {source} are not those that {folder.path} was searched on.")
    except AutoCTRError as error:
        if given.overrides:
            raise
        cause = str(error) if "path" in stored["data"] else "It was given as a table."
        return f"the data is no longer in the cache. {cause} Give it with --data, or as data in Python"
    return dataset
