"""`autoctr ablate`."""

import json
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from autoctr.cli.options import Data, DeviceOption, JoinOption, Json, Label, Seed, Set, Test, Valid
from autoctr.cli.output import print_json


def ablate(
    config: Annotated[str, Argument(help="A YAML file, or the name of a preset.")],
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    joins: JoinOption = None,
    switch: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A name from --list, KEY=VALUE, or 'NAME={KEY: VALUE, ...}'. Repeatable. "
            "[default: all of --list]",
        ),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=2, max=1000, help="Runs of each config.")] = 5,
    on: Annotated[Literal["valid", "test"], Option(help="The rows to compare on.")] = "valid",
    only_list: Annotated[bool, Option("--list", help="Show the switches, and train nothing.")] = False,
    overrides: Set = None,
    seed: Seed = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Retrain a config with one switch changed at a time."""
    from autoctr.api.ablate import plan_ablation, run_ablation
    from autoctr.config.config import changes_from
    from autoctr.console.text import say_table
    from autoctr.inputs import gather_inputs
    from autoctr.signals import Interruption, exit_status

    inputs = gather_inputs(data, label, valid, test, overrides or (), seed, ("data", "train"), device, joins)
    reference, switches = plan_ablation(config, inputs, switch or ())
    if only_list:
        changes = {name: changes_from(reference, one) for name, one in switches.items()}
        if as_json:
            print_json({"switches": [{"name": name, "changes": own} for name, own in changes.items()]})
        else:
            say_table(("switch", "changes"), [(name, _assignments(own)) for name, own in changes.items()])
        return
    ablation = run_ablation(reference, switches, seeds, on, verbose=not as_json)
    if as_json:
        first, *others = (line.model_dump() for line in ablation.lines())
        found = {"on": on, "seeds": len(ablation.rounds), "metric": ablation.metric}
        print_json(found | {"reference": first, "switches": others})
    if len(ablation.rounds) < seeds:
        raise Exit(exit_status(Interruption.INTERRUPTED))


def _assignments(changes: dict[str, Any]) -> str:
    return " ".join(f"{key}={json.dumps(value)}" for key, value in changes.items()) or "none"
