"""`autoctr report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from autoctr.cli.options import DeviceOption, Json, Study
from autoctr.cli.output import print_json
from autoctr.signals import unwinding_on_signals


@unwinding_on_signals()
def report(
    study: Study,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: STUDY/report.html]")
    ] = None,
    data: Annotated[
        list[str] | None, Option(metavar="FILE", help="The search's log, if it has moved.")
    ] = None,
    valid: Annotated[list[str] | None, Option(metavar="FILE", help="Its validation file, likewise.")] = None,
    test: Annotated[list[str] | None, Option(metavar="FILE", help="Its test file, likewise.")] = None,
    joins: Annotated[
        list[str] | None, Option("--join", metavar="FILE:KEY", help="All its side tables, likewise.")
    ] = None,
    time: Annotated[
        str, Option(metavar="DURATION", help="For scoring rows, which are sampled to fit.")
    ] = "1m",
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Write a study's report as one HTML page that opens offline."""
    from autoctr.api.report import write_report
    from autoctr.console.text import say

    path = write_report(
        study, output, data=data, valid=valid, test=test, joins=joins, time=time, device=device
    )
    if as_json:
        print_json({"report": str(path)})
    else:
        say(f"Wrote {path}.")
