"""`autoctr dashboard`."""

from typing import Annotated

from typer import Option

from autoctr.cli.options import Study
from autoctr.errors import AutoCTRError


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
