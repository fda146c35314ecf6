"""`autoctr export`."""

import shlex
from typing import Annotated

from typer import Option

from autoctr.cli.options import Json, OptionalFile, Study
from autoctr.cli.output import print_json
from autoctr.files import replacing
from autoctr.outputs import check_output, output_file


def export(
    study: Study,
    output: OptionalFile = None,
    trial: Annotated[int | None, Option(metavar="N", help="[default: the single winner]")] = None,
    as_json: Json = False,
) -> None:
    """Write a trial's config as YAML that `train` reproduces."""
    from autoctr.console.text import metrics_line, say
    from autoctr.study.storage.folder import StudyFolder
    from autoctr.study.storage.records import run_name

    if output:
        check_output(output := output_file(output, "config", ".yaml", ".yml"))
    entry, config = StudyFolder.open(study.expanduser()).config_of(trial)
    headline = f"{run_name(entry).capitalize()}, {entry.name}: validation {metrics_line(entry.valid)}"
    text = f"# {' '.join(headline.split())}\n{config.to_yaml()}"
    if output:
        with replacing(output) as partial:
            partial.write_text(text, encoding="utf-8")
    if as_json:
        print_json({"trial": entry.trial, "valid": entry.valid, "config": config.to_document()})
    elif output:
        say(f"{headline}\n\nNext:\n  autoctr train {shlex.quote(str(output))} -o model")
    else:
        say(text.rstrip())
