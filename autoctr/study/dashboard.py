"""Describing a study to Optuna's dashboard: its name, its metric, the finalists and the winner.

The description is added as the dashboard reads, and never stored. So it is current during a search, it works
on old and read-only studies, and `study.trials_dataframe()` keeps its column `value`.
"""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from optuna.storages import BaseStorage

from autoctr.config.train import METRIC_NAMES
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import StudyFolder

_METRIC_NAMES = "study:metric_names"  # where `Study.set_metric_names` puts them
_WRAPPING = b"""<style>
table.MuiTable-root { min-width: 0 }
p.MuiTypography-root { white-space: pre-wrap !important; overflow-wrap: anywhere }
</style>"""
_BEST_TRIAL = (
    "has the best single validation score. It need not be the winner, which is the model in best/ and is "
    "chosen afterwards."
)
_IMPORTANCE = (
    "is PED-ANOVA: how closely the best tenth of the finished trials agree on a value, in shares that always "
    "add up to 1. report.html asks whether a value goes with the rank of all scored trials, so it differs."
)


def describe(folder: StudyFolder) -> dict[str, str]:
    """The rows that the dashboard shows as the study's user attributes. Its first page holds five."""
    record, best = folder.record, folder.best_model()
    metric = METRIC_NAMES[record.metric]
    rows = {"winner": "none yet: the search is running, or ended without a model"}
    if best and record.summary:
        rows["winner"] = f"best/ is {best.description}"
        if len(best.members) > 1:
            rows["winner"] += ": " + "; ".join(
                f"{weight / sum(best.weights):.0%} {run.title}"
                for run, weight in zip(best.members, best.weights, strict=True)
            )
        before = "validation" + ", before finishing" * (best.finish != "none")
        rows["winner's scores"] = "; ".join(
            f"{name}: {_scores(best.metrics[split])}"
            for split, name in (("test", "test"), ("valid", before))
            if split in best.metrics
        )
        rows["finalists"] = "; ".join(
            f"{one.run.title}: mean {metric} {one.mean:.4f}"
            + (f" (gap {one.gap})" if one.gap and any(one.gap) else "")
            for one in record.summary.finalists
        )
    rows |= {"Best Trial": _BEST_TRIAL, "Hyperparameter Importance": _IMPORTANCE}
    if baselines := [one for one in record.baselines.values() if one.has_model]:
        rows["baselines"] = "; ".join(
            f"{one.name}: validation {metric} {one.valid[record.metric]:.4f}" for one in baselines
        )
    return rows


def _scores(metrics: dict[str, float]) -> str:
    names = METRIC_NAMES | {"predicted_over_observed": "predicted over observed"}
    return ", ".join(f"{name} {metrics[key]:.4f}" for key, name in names.items() if key in metrics)


def described_storage(folder: StudyFolder) -> BaseStorage:
    """The folder's storage, changed so that its list of studies describes this one."""
    storage = folder.database.storage
    stored_studies = storage.get_all_studies

    def get_all_studies() -> list[Any]:
        record, studies, rows = folder.record, stored_studies(), {}
        with suppress(AutoCTRError):
            rows = describe(StudyFolder.open(folder.path))  # a running search rewrites study.json
        for study in (one for one in studies if one.study_name == record.name):
            study.study_name = folder.path.resolve().name
            study.user_attrs = rows | study.user_attrs
            study.system_attrs.setdefault(_METRIC_NAMES, [f"validation {METRIC_NAMES[record.metric]}"])
        return studies

    storage.get_all_studies = get_all_studies  # type: ignore[method-assign]
    return storage


def with_wrapped_text(route: Callable[..., Any]) -> Callable[..., Any]:
    """A Bottle plugin. The dashboard cuts off tables in narrow cards, and never wraps a trial's config."""

    def respond(*arguments: Any, **named: Any) -> Any:
        response = route(*arguments, **named)
        is_page = getattr(response, "content_type", "").startswith("text/html")
        if is_page and response.status_code == HTTPStatus.OK:
            with response.body as page:
                response.body = page.read().replace(b"</head>", _WRAPPING + b"</head>")
            response.content_length = len(response.body)
        return response

    return respond
