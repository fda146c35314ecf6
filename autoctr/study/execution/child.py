"""What a new worker does first. This module imports nothing slow, so that it happens at once."""

import os
import pickle
import signal
import threading
import time


def follow(parent: int) -> None:
    """Leave Ctrl-C to the search, and do not outlive it, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Errand:
    """A call that is unpacked only in the thread that makes it.

    Otherwise Dask's scheduler would import torch, and its logs could show the call's arguments.
    """

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def __call__(self) -> str:
        return pickle.loads(self._packed)()
