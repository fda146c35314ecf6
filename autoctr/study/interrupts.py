"""Ctrl-C that cannot get lost. Python drops a KeyboardInterrupt that lands in a finaliser or a C callback."""

import signal
import threading
from typing import Self


class Interrupts:
    pressed = _is_installed = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._note)
            self._is_installed = True
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _note(self, *_: object) -> None:
        self.pressed = True
        raise KeyboardInterrupt

    def raise_again(self) -> None:
        if self.pressed:
            raise KeyboardInterrupt
