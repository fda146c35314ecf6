"""Commands that run one model."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import autoctr
from autoctr.cli.options import Data, Json, Label, Seed, Set, Test, Valid, print_json

BundlePath = Annotated[Path, Argument(help="A folder that `train` wrote, or a study's best/.")]
Rows = Annotated[str, Argument(help="A file, glob or folder.")]
Reading = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How the file is written, such as data.encoding=latin-1."),
]


def train(
    config: Annotated[str, Argument(help="A YAML file, or the name of a preset.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the bundle.")],
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    overrides: Set = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Train one config and save it as a bundle."""
    from autoctr.report.text import say

    bundle = autoctr.train(
        config,
        data,
        label=label,
        valid=valid,
        test=test,
        output=output,
        seed=seed,
        overrides=overrides or (),
        verbose=not as_json,
    )
    if as_json:
        print_json({"bundle": str(output), "parameters": bundle.parameter_count, **bundle.metrics})
    else:
        say(f"\nNext:\n  autoctr predict {shlex.quote(str(output))} NEW_ROWS.csv -o scores.csv")


def predict(
    bundle: BundlePath,
    file: Rows,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    overrides: Reading = None,
    as_json: Json = False,
) -> None:
    """Write one click probability for each row, in order."""
    from autoctr.report.text import say, say_unseen, warn

    reading = _reading(overrides)
    scored = autoctr.load(bundle).predict_to_file(file, output, keep=keep or (), reading=reading)
    if as_json:
        print_json({"output": str(output), "rows": scored.rows, "unseen": scored.unseen})
    else:
        say(f"Wrote {scored.rows:,} probabilities to {output}.")
        say_unseen(scored.unseen)
    warn(scored.warnings)


def evaluate(bundle: BundlePath, file: Rows, overrides: Reading = None, as_json: Json = False) -> None:
    """Measure a bundle on labelled rows."""
    from autoctr.report.text import metrics_line, say, say_unseen, warn

    reading = _reading(overrides)
    scored = autoctr.load(bundle).evaluate(file, reading=reading)
    if as_json:
        print_json({"rows": scored.rows, "test": scored.metrics, "unseen": scored.unseen})
    else:
        say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
        say_unseen(scored.unseen)
    warn(scored.warnings)


def _reading(assignments: list[str] | None) -> dict[str, Any]:
    from autoctr.config.document import parse_assignment

    reading: dict[str, Any] = {}
    for layer in map(parse_assignment, assignments or ()):
        if not isinstance(layer.get("data"), dict):
            raise layer.error(
                next(iter(layer)), "", "a trained model takes only data.* keys, on how to read."
            )
        reading |= layer["data"]
    return reading


COMMANDS = (train, predict, evaluate)
