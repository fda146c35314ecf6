"""`autoctr models`."""

import json
from typing import Annotated

from typer import Argument

from autoctr.cli.options import Json
from autoctr.cli.output import print_json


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
