"""`autoctr train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import autoctr
from autoctr.cli.options import Data, DeviceOption, JoinOption, Json, Label, Seed, Set, Test, Valid
from autoctr.cli.output import print_json


def train(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write the bundle.")],
    config: Annotated[
        str | None, Argument(help="A YAML file, or the name of a preset. Not needed with --from.")
    ] = None,
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    joins: JoinOption = None,
    refit: Annotated[
        bool, Option("--refit", help="Then train on all rows, for as long as validation found best.")
    ] = False,
    start_from: Annotated[
        Path | None,
        Option("--from", metavar="BUNDLE", help="Warm-start from this model, on the rows of --data."),
    ] = None,
    accept_drift: Annotated[
        bool, Option("--accept-drift", help="Go on even if the log has shifted or the update is worse.")
    ] = False,
    overrides: Set = None,
    seed: Seed = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Train one config and save it as a bundle. Running it again resumes a stopped run."""
    from autoctr.console.text import predict_command, say

    bundle = autoctr.train(
        config,
        data,
        label=label,
        valid=valid,
        test=test,
        joins=joins,
        output=output,
        refit=refit,
        start_from=start_from,
        accept_drift=accept_drift,
        seed=seed,
        device=device,
        overrides=overrides or (),
        verbose=not as_json,
    )
    if as_json:
        finish = {} if (kind := bundle.config.finish.kind) == "none" else {"finish": kind}
        print_json({"bundle": str(output), "parameters": bundle.parameter_count, **finish, **bundle.metrics})
    else:
        say(f"\nNext:\n  {predict_command(output, bundle.config)}")
