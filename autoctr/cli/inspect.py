"""Commands that only look: inspect, space, models and report."""

import json
from pathlib import Path
from random import Random
from typing import Annotated

from typer import Argument, Option

from autoctr.cli.options import Data, Device, Json, Label, Seed, Set, Test, Valid, device_of
from autoctr.cli.output import print_json, unwinding_on_signals
from autoctr.errors import AutoCTRError, warn


def inspect(
    files: Annotated[list[str] | None, Argument(help="The same as --data.")] = None,
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="A config or space whose `data` to use.")
    ] = None,
    overrides: Set = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show how a log is read: rows, columns, their kinds, and warnings."""
    from autoctr.console.text import say, say_data, say_table
    from autoctr.inputs import gather_inputs, require_data
    from autoctr.space.load import load_data_section

    if files and data:
        raise AutoCTRError(f"Both {files[0]} and --data {data[0]} were given. Give all parts in one way.")
    inputs = gather_inputs(files or data, label, valid, test, overrides or (), seed, ("data",))
    settings = load_data_section(config, inputs.overrides)
    require_data(settings, inputs)

    from autoctr.data.dataset import load_dataset

    summary = load_dataset(settings).summary
    if as_json:
        warn(*summary.warnings)
        print_json(summary.model_dump(mode="json"))
        return
    say_data(summary)
    say()
    rows = [(c.name, c.kind, f"{c.distinct:,}", f"{c.missing_share:.1%}", c.reason) for c in summary.columns]
    say_table(("column", "kind", "distinct", "empty", "why"), rows, numeric=("distinct", "empty"))
    warn(*summary.warnings)


def space(
    space: Annotated[str, Argument(help="A YAML file, or the name of a shipped space.")],
    samples: Annotated[int, Option(min=0, max=10_000, help="How many random configs to show.")] = 2,
    overrides: Set = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Check a search space, count it and show samples."""
    from autoctr.config.document import dump_yaml
    from autoctr.console.text import say, say_table
    from autoctr.inputs import parse_assignments
    from autoctr.space.load import load_space
    from autoctr.space.nodes import count

    loaded = load_space(space, parse_assignments(overrides or ()))
    parameters = loaded.parameters()
    continuous = sum(parameter.size == float("inf") for parameter in parameters.values())
    listed = loaded.all_candidates()
    combinations = int(count(loaded.tree, per_continuous=1)) if listed is None else len(listed)
    random = Random(seed or 0)
    drawn = [loaded.sample(random).config.to_document() for _ in range(samples)]
    if as_json:
        described = {name: str(parameter) for name, parameter in parameters.items()}
        print_json(
            {
                "parameters": described,
                "combinations": combinations,
                "continuous": continuous,
                "samples": drawn,
            }
        )
        return
    say_table(("parameter", "values"), parameters.items())
    for number, document in enumerate(drawn, 1):
        say(f"\n# sample {number}\n{dump_yaml({key: document[key] for key in ('model', 'train')}).rstrip()}")
    say(
        f"\n{loaded.name} is valid: {len(parameters)} parameters, of which {continuous} are continuous. "
        f"The others have {combinations:,} combinations."
    )


def models(
    preset: Annotated[str | None, Argument(help="Print this preset in full, as a config.")] = None,
    as_json: Json = False,
) -> None:
    """List the preset models."""
    from autoctr.config.config import load_config
    from autoctr.config.presets import describe_preset, preset_names
    from autoctr.console.text import say, say_table

    descriptions = {name: describe_preset(name) for name in preset_names()}
    if as_json and preset:
        print(json.dumps(load_config(preset).to_document()))  # with no `warnings`, so that `train` takes it
    elif as_json:
        print_json({"models": descriptions})
    elif preset:
        say(load_config(preset).to_yaml().rstrip())
    else:
        say_table(("preset", "idea"), descriptions.items())


@unwinding_on_signals()
def report(
    study: Annotated[Path, Argument(help="The study's folder.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: STUDY/report.html]")
    ] = None,
    data: Annotated[
        list[str] | None, Option(metavar="FILE", help="The search's log, if it has moved.")
    ] = None,
    valid: Annotated[list[str] | None, Option(metavar="FILE", help="Its validation file, likewise.")] = None,
    test: Annotated[list[str] | None, Option(metavar="FILE", help="Its test file, likewise.")] = None,
    time: Annotated[
        str, Option(metavar="DURATION", help="For scoring rows, which are sampled to fit.")
    ] = "1m",
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write a study's report as one HTML page that opens offline."""
    from autoctr.api.report import write_report
    from autoctr.console.text import say

    path = write_report(study, output, data=data, valid=valid, test=test, time=time, device=device_of(device))
    if as_json:
        print_json({"report": str(path)})
    else:
        say(f"Wrote {path}.")


COMMANDS = (inspect, space, models, report)
