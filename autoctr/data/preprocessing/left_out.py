"""Leaving out the columns that serving would not have: a request's id, and those that give a label away."""

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.config.plan import ColumnPlan, DataPlan
from autoctr.data.parsing.cells import Mask
from autoctr.data.preprocessing.leaks import Leak, find_leaks
from autoctr.data.preprocessing.log import Log, Messages
from autoctr.data.preprocessing.roles import history_targets, open_columns
from autoctr.data.preprocessing.ties import Ties
from autoctr.data.readers import names


def judged_leaks(log: Log, ties: Ties, trains: Mask, columns: list[str]) -> dict[str, Leak]:
    """Copies of rows are no further evidence, and would let any rare value look like a leak."""
    rows = np.arange(len(trains))
    units = log.staged.lines_of(rows) if log.config.impressions else ties.units
    trains = trains if log.config.impressions else trains & ~ties.are_copies(len(rows))
    return find_leaks(log, columns, trains, units)


def doubt(name: str, leak: Leak) -> str:
    return (
        f"'{name}' may give the label '{leak.label}' away: {leak.sign}. "
        "If it is known only after the outcome, add it to data.ignore."
    )


def leaving_out(log: Log, ties: Ties, trains: Mask, say: Messages) -> tuple[DataConfig, tuple[str, ...]]:
    """Return the config with a plan that leaves them out, and the columns that give a label away."""
    config = log.config
    crossed = {name: _columns_of(parts, log.staged.columns) for name, parts in config.crosses.items()}
    unused = {*config.ignore, ties.request}.difference(config.columns, *crossed.values())
    features = [*open_columns(config, log.staged.columns), *history_targets(config)]
    found = judged_leaks(log, ties, trains, [name for name in features if name not in unused])
    declared = {*config.columns, *history_targets(config)}
    leaks = tuple(name for name in found if name not in declared)
    if config.planned_rows:
        leaks = config.planned_rows.leaks
    reasons = dict.fromkeys(leaks, "it gives the label away; to keep it, declare it in data.columns")
    if ties.request and ties.request not in declared:
        reasons[ties.request] = "it names the request"
    for name, leak in found.items():
        if name not in leaks:
            say.leaks.append(doubt(name, leak))
            continue
        crosses = "".join(f", as is the cross '{cross}'" for cross, parts in crossed.items() if name in parts)
        say.warnings.append(
            f"'{name}' gives the label '{leak.label}' away: {leak.sign}. It is left out{crosses}. If it is "
            f"known before the outcome, keep it with data.columns.{name}={leak.kind}."
        )
    plan = config.plan or DataPlan()
    columns = plan.columns | {name: ColumnPlan(kind="ignored", reason=why) for name, why in reasons.items()}
    kept = {name: parts for name, parts in config.crosses.items() if crossed[name].isdisjoint(leaks)}
    changes = {"plan": plan.model_copy(update={"columns": columns}), "crosses": kept}
    return config.model_copy(update=changes), leaks


def _columns_of(parts: tuple[str, ...], columns: list[str]) -> set[str | None]:
    """A cross may name a part of a time, such as `ts.hour`."""
    return {names.find(part, columns) or names.find(part.rpartition(".")[0], columns) for part in parts}
