"""The `autoctr` command. Each command imports what it needs when it runs, which keeps `--help` quick."""

import sys

import typer

from autoctr.cli import looking, running, schema, searching, serving, studies
from autoctr.cli.output import showing_warnings
from autoctr.errors import AutoCTRError, plain

app = typer.Typer(
    help="AutoML search for click-through-rate models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (looking, searching, studies, running, serving, schema):
    for command in module.COMMANDS:
        app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    try:
        with showing_warnings():
            app(arguments, prog_name="autoctr")
    except (AutoCTRError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"Error: {plain(message)}", file=sys.stderr)
        sys.exit(1)
