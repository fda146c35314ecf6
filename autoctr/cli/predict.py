"""`autoctr predict`."""

from pathlib import Path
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
def predict(
    bundle: BundlePath,
    file: RowsPath,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    joins: NewerTables = None,
    overrides: ReadingOverrides = None,
    device: DeviceOption = None,
    as_json: Json = False,
    events: Events = None,
) -> None:
    """Write one click probability for each row, in order."""
    from autoctr.console.text import say, say_unseen

    arguments = scoring_arguments(overrides, joins)
    scored = autoctr.load(bundle, device=device).predict_to_file(
        file, output, keep=keep or (), events=events, **arguments
    )
    if as_json:
        print_json(
            {
                "output": str(output),
                "rows": scored.rows,
                "unseen": scored.unseen,
                "unmatched": scored.unmatched,
            }
        )
    else:
        say(f"Wrote {scored.rows:,} probabilities to {output}.")
        say_unseen(scored.unseen)
