"""What a new worker does first. This module imports nothing slow, so that it happens at once."""

import os
import pickle
import threading
import time

from autoctr.signals import ignore_ctrl_c


def exit_with_parent(parent: int) -> None:
    """Leave Ctrl-C to the coordinator, and exit when it does, even if it is killed."""
    ignore_ctrl_c()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class PickledTask:
    """A call that is unpacked only in the thread that makes it.

    Otherwise Dask's scheduler would import torch, and its logs could show the call's arguments.
    """

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    def __call__(self) -> bool:
        return pickle.loads(self._packed)()
