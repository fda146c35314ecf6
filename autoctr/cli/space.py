"""`autoctr space`."""

from random import Random
from typing import Annotated

from typer import Argument, Option

from autoctr.cli.options import Json, Seed, Set
from autoctr.cli.output import print_json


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
