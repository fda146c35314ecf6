"""A study's space and data are fixed. This shows how a rerun's differ, and carries the best trials over."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.config.config import build_config
from autoctr.data.summary import DatasetSummary
from autoctr.errors import AutoCTRError, first_few
from autoctr.space.locate import locate
from autoctr.space.nodes import outline
from autoctr.space.space import Params, Space
from autoctr.study.sampling.sampler import params_of
from autoctr.study.storage.records import ranked

if TYPE_CHECKING:
    from autoctr.study.storage.folder import StudyFolder

_FREE_TO_CHANGE = ("train.threads", "train.device", "version")
_FIXED_FOR_A_STUDY = ("metric", "max_parameters", "max_latency_ms", "trial_rows")
_MOST_DIFFERENCES_SHOWN = 10
_TRIALS_CARRIED_OVER = 3


def space_outline(space: Space) -> dict[str, str]:
    lines = {key: text for key, text in outline(space.tree).items() if not key.endswith(_FREE_TO_CHANGE)}
    return lines | {f"search.{key}": str(getattr(space.search, key)) for key in _FIXED_FOR_A_STUDY}


def contents_outline(summary: DatasetSummary) -> dict[str, str]:
    sizes = {
        f"{split} rows": f"{rows:,} with {summary.positives[split]:,} clicks"
        for split, rows in summary.rows.items()
    }
    return {f"column {column.name}": column.kind for column in summary.columns} | sizes


def refuse_changes(study: Path, before: Mapping[str, str], after: Mapping[str, str]) -> None:
    changes = [
        f"{key}: was {before.get(key, 'not set')}; now {after.get(key, 'not set')}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
    if not changes:
        return
    named = study if study.name not in ("", "..") else study.resolve()
    new = next(path for n in count(2) if not (path := named.with_name(f"{named.name}-{n}")).exists())
    raise AutoCTRError(
        f"{study} was searched with another space or other data:\n  "
        + first_few(changes, _MOST_DIFFERENCES_SHOWN, "\n  ")
        + "\nUndo the change, or begin a new study with this one's best trials:"
        + f"\n  --study {shlex.quote(str(new))} --start-from {shlex.quote(str(study))}"
    )


def best_as_starts(old: "StudyFolder", space: Space) -> list[tuple[str, Params]]:
    """The old winner and runners-up, at the nearest points of the new space."""
    best = ranked(old.trials(), old.record.metric)
    if not best:
        raise AutoCTRError(f"--start-from: {old.path} has no finished trial. Leave the option out.")
    winner = old.record.winner and old.record.winner.trial
    best.sort(key=lambda entry: entry.trial != winner)
    trials, starts = {one.number: one for one in old.study.get_trials(deepcopy=False)}, []
    for entry in best[:_TRIALS_CARRIED_OVER]:
        assert entry.trial is not None and entry.config is not None
        with suppress(AutoCTRError):
            found = locate(space, build_config(entry.config)) or space.at(
                params_of(trials[entry.trial], space)
            )
            starts.append((f"trial {entry.trial} of {old.path.resolve().name}", found.params))
    return starts
