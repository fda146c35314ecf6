"""A study's space and data are fixed. This shows how those of a later run differ."""

import shlex
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from autoctr.data.summary import DatasetSummary
from autoctr.errors import AutoCTRError, first_few
from autoctr.space.nodes import outline
from autoctr.space.space import Space

_FREE_TO_CHANGE = ("train.threads", "train.device")
_FIXED_FOR_A_STUDY = ("metric", "max_parameters", "max_latency_ms", "trial_rows")
_MOST_DIFFERENCES_SHOWN = 10


def space_outline(space: Space) -> dict[str, str]:
    lines = {key: text for key, text in outline(space.tree).items() if not key.endswith(_FREE_TO_CHANGE)}
    fixed = [*_FIXED_FOR_A_STUDY]
    fixed += ["max_megabytes"] if space.search.max_megabytes else []
    fixed += ["max_request_ms", "request_candidates"] if space.search.max_request_ms else []
    return lines | {f"search.{key}": str(getattr(space.search, key)) for key in fixed}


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
