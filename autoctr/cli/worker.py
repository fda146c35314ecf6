"""`autoctr worker`."""

from typing import Annotated

from typer import Option

from autoctr.cli.options import DeviceOption, Storage, Study


def worker(
    study: Study,
    storage: Storage = None,
    wait: Annotated[str, Option(metavar="TIME", help="How long to wait for the search to begin.")] = "30s",
    device: DeviceOption = None,
) -> None:
    """Run trials for a search that is running, until it ends."""
    from autoctr.api.worker import join_search
    from autoctr.console.text import say

    stopped = join_search(study, storage, wait, device)
    say(f"Stopped: {stopped}.")
