"""`autoctr worker`: running trials for a search that another process coordinates."""

from pathlib import Path

from autoctr.config.train import Device
from autoctr.study.budget import Budget, parse_duration


def join_search(study: Path, storage: str | None, wait: str, device: Device | None = None) -> str:
    """Returns why the worker stopped."""
    timeout = Budget(None, parse_duration(wait, "--wait"))

    from autoctr.console.search import SearchProgress
    from autoctr.study.launch import run_worker
    from autoctr.study.storage.server import parse_storage

    server = None if storage is None else parse_storage(storage)
    with SearchProgress(verbose=True) as listener:
        return run_worker(study, server, timeout, listener, device)
