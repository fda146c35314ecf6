"""Describing a study to Optuna's dashboard: its name, its metric, the finalists and the winner.

The description is added as the dashboard reads, and never stored. So it is current during a search, it works
on old and read-only studies, and `study.trials_dataframe()` keeps its column `value`.
"""

from contextlib import suppress
from typing import Any

from optuna.storages import BaseStorage

from autoctr.config.train import METRIC_NAMES
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import StudyFolder, StudyRecord
from autoctr.study.storage.records import run_name

_METRIC_NAMES = "study:metric_names"  # where `Study.set_metric_names` puts them
_BEST_TRIAL = (
    "has the best single validation score. It need not be the winner, which is the model in best/ and is "
    "chosen afterwards."
)
_IMPORTANCE = (
    "is PED-ANOVA: how closely the best tenth of the finished trials agree on a value, in shares that always "
    "add up to 1. report.html asks whether a value goes with the rank of all scored trials, so it differs."
)


def describe(record: StudyRecord) -> dict[str, str]:
    """The rows that the dashboard shows as the study's user attributes."""
    metric, summary = METRIC_NAMES[record.metric], record.summary
    rows = {"winner": "none yet: the search is running, or ended without a model"}
    if summary:
        blend = summary.ensemble if summary.ensemble and summary.ensemble.is_taken else None
        runs = blend.members if blend else [summary.finalists[0].run]
        rows["winner"] = f"best/ is {'a blend of ' * bool(blend)}{', '.join(map(run_name, runs))}"
        rows["finalists"] = "; ".join(
            f"{run_name(one.run)}, {one.run.name}: mean {metric} {one.mean:.4f}" for one in summary.finalists
        )
    if baselines := [one for one in record.baselines.values() if one.has_model]:
        rows["baselines"] = "; ".join(
            f"{one.name}: validation {metric} {one.valid[record.metric]:.4f}" for one in baselines
        )
    return rows | {"Best Trial": _BEST_TRIAL, "Hyperparameter Importance": _IMPORTANCE}


def described_storage(folder: StudyFolder) -> BaseStorage:
    """The folder's storage, changed so that its list of studies describes this one."""
    storage = folder.database.storage
    stored_studies = storage.get_all_studies

    def get_all_studies() -> list[Any]:
        record, studies = folder.record, stored_studies()
        with suppress(AutoCTRError):
            record = StudyFolder.open(folder.path).record  # a running search rewrites it
        for study in (one for one in studies if one.study_name == record.name):
            study.study_name = folder.path.resolve().name
            study.user_attrs = describe(record) | study.user_attrs
            study.system_attrs.setdefault(_METRIC_NAMES, [f"validation {METRIC_NAMES[record.metric]}"])
        return studies

    storage.get_all_studies = get_all_studies  # type: ignore[method-assign]
    return storage
