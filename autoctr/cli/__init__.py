"""The `autoctr` command. A command imports what it needs when it runs, which keeps `--help` quick."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

import autoctr
from autoctr.cli.options import Command
from autoctr.cli.output import showing_errors, showing_warnings
from autoctr.cli.own_code import with_import_option
from autoctr.config.locations import refuse_credentials
from autoctr.console.passes import showing_passes

_COMMANDS = (  # in the order of --help
    *("inspect", "space", "models", "report", "search", "worker", "dashboard", "export"),
    *("train", "ablate", "backtest", "predict", "evaluate", "onnx", "schema"),
)

app = typer.Typer(
    help="AutoML search for click-through-rate models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in _COMMANDS:  # each is the function of that name in the module of that name
    app.command(cls=Command)(with_import_option(getattr(import_module(f"autoctr.cli.{name}"), name)))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"autoctr {autoctr.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        # The collector's passes over what torch imports would add a second to each command.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    with showing_errors(as_json="--json" in arguments), showing_warnings(), showing_passes():
        refuse_credentials(" ".join(arguments))
        app(arguments, prog_name="autoctr")
