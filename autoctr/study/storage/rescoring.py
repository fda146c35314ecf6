"""Checking stored logits against their models, when a study resumes.

They may be damaged, or be of other validation rows than this release picks. If so, they are computed again.
"""

import numpy as np

from autoctr.bundle.bundle import model_of
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.study.evaluator import Evaluator
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry

_CHECKED_ROWS = 1000
_TOLERANCE = 0.02  # another device or precision gives slightly other logits


def restore_logits(folder: StudyFolder, evaluator: Evaluator) -> None:
    """No trial may be running."""
    stored = {run.key for run in folder.stored_runs()}
    for run in folder.runs():
        place = folder.bundle_folder(run)
        if not place.exists():
            if run.key in stored or run.rerun:
                folder.discard(run)
            continue
        try:
            model = model_of(folder.bundle(run))
        except AutoCTRError as error:
            if run.key in stored and run.trial is not None:
                raise AutoCTRError(f"{error} To resume without that model, delete {place}.") from None
            folder.discard(run)  # a baseline, or a kill came while it was being deleted
            continue
        if not _has_logits_of(model, run, folder, evaluator):
            folder.store_logits(run, model.logits(evaluator.rows))


def _has_logits_of(model: Model, run: Entry, folder: StudyFolder, evaluator: Evaluator) -> bool:
    try:
        logits = folder.logits(run)
    except AutoCTRError:
        return False
    if (
        logits.shape != evaluator.rows.targets.shape
        or logits.dtype.kind != "f"
        or not np.isfinite(logits).all()
    ):
        return False
    places = np.arange(0, len(logits), len(logits) // _CHECKED_ROWS + 1)
    return np.allclose(logits[places], model.logits(evaluator.rows[places]), rtol=_TOLERANCE, atol=_TOLERANCE)
