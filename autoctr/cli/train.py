"""Commands that run one model."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import autoctr
from autoctr.cli.options import Data, Device, Json, Label, Seed, Set, Test, Valid, device_of
from autoctr.cli.output import print_json, unwinding_on_signals

_INTERRUPTED_STATUS = 130

BundlePath = Annotated[Path, Argument(help="A folder that `train` wrote, or a study's best/.")]
Rows = Annotated[str, Argument(help="A file, glob or folder.")]
Reading = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How the file is written, such as data.encoding=latin-1."),
]


def train(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the bundle.")],
    config: Annotated[
        str | None, Argument(help="A YAML file, or the name of a preset. Not needed with --from.")
    ] = None,
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    refit: Annotated[
        bool, Option("--refit", help="Then train on all rows, for as long as validation found best.")
    ] = False,
    start_from: Annotated[
        Path | None, Option("--from", metavar="BUNDLE", help="Continue this model on the rows of --data.")
    ] = None,
    overrides: Set = None,
    seed: Seed = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Train one config and save it as a bundle. A stopped run goes on when repeated."""
    from autoctr.console.text import say

    bundle = autoctr.train(
        config,
        data,
        label=label,
        valid=valid,
        test=test,
        output=output,
        refit=refit,
        start_from=start_from,
        seed=seed,
        device=device_of(device),
        overrides=overrides or (),
        verbose=not as_json,
    )
    if as_json:
        print_json({"bundle": str(output), "parameters": bundle.parameter_count, **bundle.metrics})
    else:
        say(f"\nNext:\n  autoctr predict {shlex.quote(str(output))} NEW_ROWS.csv -o scores.csv")


class Part(StrEnum):
    valid = "valid"
    test = "test"


def ablate(
    config: Annotated[str, Argument(help="A YAML file, or the name of a preset.")],
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    switch: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A name from --list, KEY=VALUE, or 'NAME={KEY: VALUE, ...}'. Repeatable. "
            "[default: all of --list]",
        ),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=2, max=1000, help="Runs of each config.")] = 5,
    on: Annotated[Part, Option(help="The rows to compare on.")] = Part.valid,
    only_list: Annotated[bool, Option("--list", help="Show the switches, and train nothing.")] = False,
    overrides: Set = None,
    seed: Seed = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Retrain a config with one switch changed at a time."""
    from autoctr.api import ablate as ablating
    from autoctr.config.config import changes_from
    from autoctr.console.text import say_table
    from autoctr.inputs import gather_inputs

    inputs = gather_inputs(
        data, label, valid, test, overrides or (), seed, ("data", "train"), device_of(device)
    )
    reference, switches = ablating.plan_ablation(config, inputs, switch or ())
    if only_list:
        changes = {name: changes_from(reference, one) for name, one in switches.items()}
        if as_json:
            print_json({"switches": [{"name": name, "changes": own} for name, own in changes.items()]})
        else:
            say_table(("switch", "changes"), [(name, _assignments(own)) for name, own in changes.items()])
        return
    rows: Literal["valid", "test"] = "test" if on is Part.test else "valid"
    ablation = ablating.ablate(reference, switches, seeds, rows, verbose=not as_json)
    if as_json:
        first, *others = (line.model_dump() for line in ablation.lines())
        found = {"on": rows, "seeds": len(ablation.rounds), "metric": ablation.metric}
        print_json(found | {"reference": first, "switches": others})
    if len(ablation.rounds) < seeds:
        raise Exit(_INTERRUPTED_STATUS)


def _assignments(changes: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in changes.items()) or "none"


@unwinding_on_signals()
def predict(
    bundle: BundlePath,
    file: Rows,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    overrides: Reading = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write one click probability for each row, in order."""
    from autoctr.console.text import say, say_unseen

    reading = _reading(overrides)
    scored = autoctr.load(bundle, device=device_of(device)).predict_to_file(
        file, output, keep=keep or (), reading=reading
    )
    if as_json:
        print_json({"output": str(output), "rows": scored.rows, "unseen": scored.unseen})
    else:
        say(f"Wrote {scored.rows:,} probabilities to {output}.")
        say_unseen(scored.unseen)


@unwinding_on_signals()
def evaluate(
    bundle: BundlePath, file: Rows, overrides: Reading = None, device: Device = None, as_json: Json = False
) -> None:
    """Measure a bundle on labelled rows."""
    from autoctr.console.text import metrics_line, say, say_unseen

    reading = _reading(overrides)
    scored = autoctr.load(bundle, device=device_of(device)).evaluate(file, reading=reading)
    if as_json:
        print_json({"rows": scored.rows, "test": scored.metrics, "unseen": scored.unseen})
    else:
        say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
        say_unseen(scored.unseen)


def _reading(assignments: list[str] | None) -> dict[str, Any]:
    from autoctr.inputs import parse_assignments

    reading: dict[str, Any] = {}
    for layer in parse_assignments(assignments or ()):
        if not isinstance(layer.get("data"), dict):
            raise layer.error(
                next(iter(layer)), "", "a trained model takes only data.* keys, on how to read."
            )
        reading |= layer["data"]
    return reading


COMMANDS = (train, ablate, predict, evaluate)
