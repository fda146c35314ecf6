"""`autoctr schema`."""

import json

from autoctr.cli.options import OptionalFile
from autoctr.files import replacing
from autoctr.outputs import check_output, output_file


def schema(output: OptionalFile = None) -> None:
    """Write a JSON Schema of configs, for completion in editors."""
    from autoctr.config.json_schema import config_schema

    text = json.dumps(config_schema(), indent=2)
    if output is None:
        print(text)
        return
    check_output(output := output_file(output, "schema", ".json"))
    with replacing(output) as partial:
        partial.write_text(f"{text}\n", encoding="utf-8")
