"""Commands that read a study: dashboard and export."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from autoctr.cli.options import Json
from autoctr.cli.output import print_json
from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.outputs import check_output

Study = Annotated[Path, Argument(help="The study's folder.")]


def dashboard(
    study: Study,
    host: Annotated[str, Option(help="The dashboard has no login and can delete studies.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535)] = 8080,
) -> None:
    """Open a study in Optuna's dashboard."""
    from optuna_dashboard import run_server

    from autoctr.console.text import say
    from autoctr.study.storage.folder import StudyFolder

    storage = StudyFolder.open(study.expanduser()).database.storage
    say(f"Serving {study} at http://{host}:{port}/ until Ctrl-C.")
    try:
        run_server(storage, host=host, port=port)
    except OSError as error:
        raise AutoCTRError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None


def export(
    study: Study,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: print it]")
    ] = None,
    trial: Annotated[int | None, Option(metavar="N", help="[default: the single winner]")] = None,
    as_json: Json = False,
) -> None:
    """Write a trial's config as YAML that `train` reproduces."""
    from autoctr.console.text import metrics_line, run_name, say
    from autoctr.study.storage.folder import StudyFolder

    if output and (output.is_dir() or output.suffix.lower() not in (".yaml", ".yml")):
        raise AutoCTRError(f"Cannot export to {output}. Name a file that ends in .yaml.")
    if output:
        check_output(output := output.expanduser())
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


COMMANDS = (dashboard, export)
