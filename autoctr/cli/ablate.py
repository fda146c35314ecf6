"""`autoctr ablate`."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import autoctr
from autoctr.cli.options import Data, DeviceOption, JoinOption, Json, Label, Seed, Set, Test, Valid
from autoctr.cli.output import print_json

if TYPE_CHECKING:
    from autoctr.api.ablation_plan import AblationPlan


def ablate(
    source: Annotated[
        str, Argument(metavar="STUDY|CONFIG", help="A study's folder, a YAML file, or the name of a preset.")
    ],
    choice: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A choice of the study's space. Repeatable. [default: the first six of --list]",
        ),
    ] = None,
    switch: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A change to the config: a name from --list, KEY=VALUE, or 'NAME={KEY: VALUE, ...}'. "
            "Repeatable. [default: all of --list]",
        ),
    ] = None,
    time: Annotated[
        str | None, Option(help="Stop after this long, such as 90s or 2h. [default: 10m for a study]")
    ] = None,
    seeds: Annotated[
        int | None,
        Option(
            metavar="N",
            min=2,
            max=1000,
            help="Give every option so many. [default: as needed; 5 for a config without --time]",
        ),
    ] = None,
    margin: Annotated[float, Option(help="The precision wanted, and the least lead that counts.")] = 0.001,
    workers: Annotated[
        int | None, Option(metavar="N", help="Runs at a time. [default: one per core or GPU; 1 if short]")
    ] = None,
    on: Annotated[
        Literal["train", "valid", "test"] | None,
        Option(help="The rows to compare on. [default: held-out training rows]"),
    ] = None,
    only_list: Annotated[
        bool, Option("--list", help="Show the choices or switches, and train nothing.")
    ] = False,
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    joins: JoinOption = None,
    overrides: Set = None,
    seed: Seed = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Compare a study's design choices, or a config's parts, with equal tuning. A study resumes."""
    from autoctr.signals import exit_status

    asked: dict[str, Any] = {"choices": choice or (), "switches": switch or (), "overrides": overrides or ()}
    asked |= {"label": label, "valid": valid, "test": test, "joins": joins, "seed": seed, "device": device}
    if only_list:
        from autoctr.api.ablation_plan import plan_ablation

        _list(plan_ablation(source, data, **asked), as_json=as_json)
        return
    found = autoctr.ablate(
        source,
        data,
        time=time,
        seeds=seeds,
        margin=margin,
        workers=workers,
        on=on,
        verbose=not as_json,
        **asked,
    )
    if as_json:
        print_json(found.to_dict())
    if status := exit_status(found.stopped):
        raise Exit(status)


def _list(plan: "AblationPlan", *, as_json: bool) -> None:
    from autoctr.config.config import changes_from
    from autoctr.console.text import say_table
    from autoctr.space.choices import option_text

    if plan.choices:
        options = {one.name: list(map(option_text, one.options)) for one in (*plan.choices, *plan.further)}
        listed: dict[str, Any] = {
            "choices": [{"name": name, "options": own} for name, own in options.items()]
        }
        header, rows = ("choice", "options"), [(name, ", ".join(own)) for name, own in options.items()]
    else:
        changes = {name: changes_from(plan.reference, one) for name, one in plan.switches.items()}
        listed = {"switches": [{"name": name, "changes": own} for name, own in changes.items()]}
        header, rows = ("switch", "changes"), [(name, _assignments(own)) for name, own in changes.items()]
    if as_json:
        print_json(listed)
    else:
        say_table(header, rows)


def _assignments(changes: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in changes.items()) or "none"
