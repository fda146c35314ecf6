"""`autoctr evaluate`."""

from typing import Annotated

from typer import Option

import autoctr
from autoctr.cli.options import (
    BundlePath,
    DeviceOption,
    Events,
    Json,
    NewerTables,
    ReadingOverrides,
    RowsPath,
    scoring_arguments,
)
from autoctr.cli.output import print_json
from autoctr.signals import unwinding_on_signals


@unwinding_on_signals()
def evaluate(
    bundle: BundlePath,
    file: RowsPath,
    joins: NewerTables = None,
    overrides: ReadingOverrides = None,
    importance: Annotated[
        bool, Option("--importance", help="Also measure what shuffling each column costs.")
    ] = False,
    device: DeviceOption = None,
    as_json: Json = False,
    events: Events = None,
) -> None:
    """Measure a bundle on labelled rows."""
    from autoctr.console.importance import importance_json, say_importance
    from autoctr.console.text import metrics_line, say, say_labels, say_unseen

    arguments = scoring_arguments(overrides, joins)
    scored = autoctr.load(bundle, device=device).evaluate(
        file, events=events, importance=importance, **arguments
    )
    if as_json:
        print_json(
            {
                "rows": scored.rows,
                "test": scored.metrics,
                "unseen": scored.unseen,
                "unmatched": scored.unmatched,
            }
            | ({"importance": importance_json(scored.importance)} if scored.importance else {})
        )
    else:
        say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
        say_labels(scored.metrics or {})
        say_unseen(scored.unseen)
        if scored.importance:
            say_importance(scored.importance)
