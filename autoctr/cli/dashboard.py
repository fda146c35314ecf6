"""`autoctr dashboard`."""

import warnings
from typing import Annotated, Any

from typer import Option

from autoctr.cli.options import Study
from autoctr.errors import AutoCTRError


def dashboard(
    study: Study,
    host: Annotated[str, Option(help="The dashboard has no login and can delete studies.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65_535)] = 8080,
) -> None:
    """Open a study in Optuna's dashboard."""
    from optuna_dashboard import wsgi

    from autoctr.console.text import say
    from autoctr.study.dashboard import described_storage, with_wrapped_text
    from autoctr.study.storage.folder import StudyFolder

    server: Any = wsgi(described_storage(StudyFolder.open(study.expanduser())))  # a Bottle
    server.install(with_wrapped_text)
    say(f"Serving {study} at http://{host}:{port}/ until Ctrl-C.")
    try:
        # Optuna warns of rare parameters whenever a page asks for importances.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            server.run(host=host, port=port, quiet=True)
    except OSError as error:
        raise AutoCTRError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
