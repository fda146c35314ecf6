"""`autoctr backtest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from autoctr.cli.options import DeviceOption, JoinOption, Json, Label, Seed, Set
from autoctr.cli.output import print_json


def backtest(
    config: Annotated[str, Argument(help="A YAML file, or the name of a preset.")],
    data: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="The click log, with a time column. Repeatable. [default: the config's]"),
    ] = None,
    every: Annotated[
        str, Option(metavar="DURATION", help="The length of a period, such as 6h or 7d.")
    ] = "1d",
    warm_up: Annotated[
        str | None,
        Option(
            metavar="DURATION", help="The start of the log that only trains. [default: a quarter of the rows]"
        ),
    ] = None,
    label: Label = None,
    joins: JoinOption = None,
    refit: Annotated[
        bool, Option(help="Whether each model learns its held-out rows too, as in `train`.")
    ] = True,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="An HTML page with the plots.")
    ] = None,
    overrides: Set = None,
    seed: Seed = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Replay a log: train or update on the past, and score each next period."""
    from autoctr.api.backtest import backtest as replay
    from autoctr.console.text import say
    from autoctr.signals import exit_status

    found = replay(
        config,
        data,
        every=every,
        warm_up=warm_up,
        label=label,
        joins=joins,
        refit=refit,
        output=output,
        seed=seed,
        device=device,
        overrides=overrides or (),
        verbose=not as_json,
    )
    if as_json:
        print_json(found.to_dict())
    else:
        say(f"\nWrote {output}." if output else "\nFor plots, add -o backtest.html.")
    if found.interruption:
        raise Exit(exit_status(found.interruption))
