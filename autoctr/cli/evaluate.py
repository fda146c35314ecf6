"""`autoctr evaluate`."""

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
    device: DeviceOption = None,
    as_json: Json = False,
    events: Events = None,
) -> None:
    """Measure a bundle on labelled rows."""
    from autoctr.console.text import metrics_line, say, say_unseen

    arguments = scoring_arguments(overrides, joins)
    scored = autoctr.load(bundle, device=device).evaluate(file, events=events, **arguments)
    if as_json:
        print_json(
            {
                "rows": scored.rows,
                "test": scored.metrics,
                "unseen": scored.unseen,
                "unmatched": scored.unmatched,
            }
        )
    else:
        say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
        say_unseen(scored.unseen)
