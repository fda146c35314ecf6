"""The command that describes configs to editors."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.outputs import check_output


def schema(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: print it]")
    ] = None,
) -> None:
    """Write a JSON Schema of configs, for completion in editors."""
    from autoctr.config.json_schema import config_schema

    text = json.dumps(config_schema(), indent=2)
    if output is None:
        print(text)
        return
    if output.is_dir() or output.suffix.lower() != ".json":
        raise AutoCTRError(f"Cannot write the schema to {output}. Name a file that ends in .json.")
    check_output(output := output.expanduser())
    with replacing(output) as partial:
        partial.write_text(f"{text}\n", encoding="utf-8")


COMMANDS = (schema,)
