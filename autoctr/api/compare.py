"""`autoctr.compare`: a bundle against another, or against logged scores, on fresh rows."""

from __future__ import annotations

from numbers import Real
from pathlib import Path
from typing import get_args

from autoctr.api.load import load
from autoctr.bundle.bundle import Bundle, ReadingKeys, encoder_of, folder_of
from autoctr.comparison.differences import PairedLogits, differences, segments, warn_of_few_groups
from autoctr.comparison.gate import MARGIN, Requirement, shortfalls
from autoctr.comparison.result import Comparison
from autoctr.comparison.scoring import FreshRows, LoggedScores, NoFreshRowsError, score_both, warning_once
from autoctr.config.data import Scale
from autoctr.config.train import Device
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.errors import AutoCTRError, suggest, warn
from autoctr.files import surviving
from autoctr.inputs import SideTables, check_device, newer_joins, paths_in, readable_twice
from autoctr.outputs import check_output, output_file


def compare(
    new: Bundle | str | Path,
    data: object,
    *,
    against: Bundle | str | Path,
    group: str | None = None,
    by: str | None = None,
    require: Requirement | None = None,
    margin: float | None = None,
    scale: Scale | None = None,
    output: str | Path | None = None,
    reading: ReadingKeys = None,
    joins: SideTables = None,
    events: object = None,
    importance: bool = False,
    device: Device | None = None,
) -> Comparison:
    """Paired differences on those of the labelled rows that neither model has learnt from.

    `against` is a bundle, or else the column of `data` that holds logged scores on the given `scale`.
    `output` is an HTML page to write. `device` is for bundles that are given as folders.
    """
    _check_types(new=new, against=against, group=group, by=by, margin=margin, output=output)
    _check_arguments(require, margin, scale)
    check_device(device)
    bundle = new if isinstance(new, Bundle) else load(new, device=device)
    other = _other_model(against, scale, device)
    if device and bundle is new and (other is against or isinstance(other, LoggedScores)):
        raise AutoCTRError(
            "device has no effect on a bundle that is already loaded. Give it to `autoctr.load` instead."
        )
    page = None if output is None else output_file(output, "comparison", ".html", ".htm")
    if page:
        logs = (data, events, *(join.path for join in newer_joins(joins)[0]))
        folders = [folder_of(one) for one in (bundle, other) if isinstance(one, Bundle)]
        check_output(page, logs=[path for log in logs for path in paths_in(log)], sources=folders)

    # The rows are read once for each model.
    fresh = FreshRows(readable_twice(data), reading or {}, joins, readable_twice(events))
    plan = encoder_of(bundle).plan
    try:
        with warning_once() as warnings:
            pair, values, evaluation = score_both(
                bundle, other, fresh, group=group, by=by, importance=importance
            )
            units = _sampling_units(pair, plan.group if group is None else group, plan)
            by_segment = [] if values is None else segments(pair, values)
    except NoFreshRowsError as error:
        if require is None:
            raise
        found = Comparison(error.unmeasured.rows, None, {}, by, [], require, [str(error)], error.unmeasured)
        _write_page(page, new, against, found, None, warnings)
        return found
    metrics = differences(pair)
    found = Comparison(
        rows=pair.count,
        group=units,
        metrics=metrics,
        by=by,
        segments=by_segment,
        require=require,
        shortfalls=shortfalls(pair, metrics, require, MARGIN if margin is None else margin)
        if require
        else [],
        evaluation=evaluation,
    )
    _write_page(page, new, against, found, pair, warnings)
    return found


def _write_page(
    page: Path | None,
    new: Bundle | str | Path,
    against: Bundle | str | Path,
    found: Comparison,
    pair: PairedLogits | None,
    warnings: list[str],
) -> None:
    if page is None:
        return
    from autoctr.report.comparison_page import write_comparison  # slow to import

    title = f"{_name(new, 'The new model')} against {_name(against, 'the other model')}"
    try:
        write_comparison(page, title, found, pair, warnings)
    except OSError as error:
        raise AutoCTRError(f"Cannot write {page}: {error.strerror}. Name another file with -o.") from None


def _check_types(**arguments: object) -> None:
    column = str | None, "the name of one column"
    expected = {
        "new": (Bundle | str | Path, "a bundle or its folder"),
        "against": (Bundle | str | Path, "a bundle, its folder or the name of a column of scores"),
        "group": column,
        "by": column,
        "margin": (Real | None, "a number"),
        "output": (str | Path | None, "the path of a page"),
    }
    for name, value in arguments.items():
        types, wording = expected[name]
        if not isinstance(value, types):
            raise AutoCTRError(f"{name} must be {wording}, got {type(value).__name__}.")


def _check_arguments(require: str | None, margin: float | None, scale: str | None) -> None:
    for name, value, known in (
        ("requirement", require, get_args(Requirement)),
        ("scale", scale, get_args(Scale)),
    ):
        if value not in (None, *known):
            raise AutoCTRError(f"The {name} '{value}' is not known. {suggest(str(value), known)}")
    if margin is not None and require is None:
        raise AutoCTRError("--margin has no effect without --require. Add that, or remove it.")
    if margin is not None and not 0 <= margin < 1:
        raise AutoCTRError(f"--margin is {margin:g}, but must be from 0 to below 1, such as {MARGIN}.")


def _other_model(
    against: Bundle | str | Path, scale: Scale | None, device: Device | None
) -> Bundle | LoggedScores:
    # An empty name, as from a shell variable that is not set, would mean the current folder.
    if isinstance(against, str) and not (against and surviving(Path(against).expanduser()).is_dir()):
        return LoggedScores(against, scale or "probability")
    if scale is not None:
        raise AutoCTRError("--scale describes a column of scores, but --against names a bundle. Remove it.")
    return against if isinstance(against, Bundle) else load(against, device=device)


def _sampling_units(pair: PairedLogits, group: str | None, plan: EncodingPlan) -> str | None:
    is_grouped, has_too_few = pair.by_rows.by_group, pair.by_rows.has_too_few_groups
    if group and has_too_few:
        warn(
            f"'{group}' has too few groups, or a few hold most rows, so the intervals treat "
            f"{'requests' if is_grouped else 'rows'} as independent. They are too narrow if a group's "
            "rows are alike."
        )
    if not is_grouped:
        return None
    warn_of_few_groups("labels", [name for name, own in pair.by_label().items() if own.lacks_groups_of(pair)])
    return plan.request if has_too_few else group or plan.user_column or plan.request


def _name(model: Bundle | str | Path, otherwise: str) -> str:
    if isinstance(model, Bundle):
        return folder.name if (folder := folder_of(model)) else otherwise
    return str(model)
