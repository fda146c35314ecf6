import signal
import threading

import numba
import pytest
from numba.extending import overload

from autoctr.signals import (
    Interrupts,
    deferring_interrupts,
    handling,
    raising_when_overdue,
    repeating,
    unwinding_on_signals,
)


def test_a_ctrl_c_waits_for_a_deferring_block_and_can_be_raised_again():
    steps = []
    with Interrupts() as interrupts:
        interrupts.raise_again()
        with pytest.raises(KeyboardInterrupt), deferring_interrupts():
            signal.raise_signal(signal.SIGINT)
            steps.append("after the signal")
        with pytest.raises(KeyboardInterrupt):
            interrupts.raise_again()
    assert steps and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_sigterm_outside_a_search_waits_for_a_deferring_block():
    steps = []
    with pytest.raises(SystemExit, match="143"), unwinding_on_signals(), deferring_interrupts():
        signal.raise_signal(signal.SIGTERM)
        steps.append("after the signal")
    assert steps


def test_the_callers_own_handler_is_left_alone():
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append("theirs"))
    with handling(lambda _: heard.append("ours")):
        signal.raise_signal(signal.SIGINT)
    assert heard == ["theirs"]


def test_a_repeated_step_outlasts_a_disk_error_and_its_thread_ends_with_the_block():
    threads, came_again = [], threading.Event()

    def step():
        threads.append(threading.current_thread())
        if len(threads) == 1:
            raise OSError
        came_again.set()

    with repeating(step, 0.001):
        assert came_again.wait(60)
    assert not threads[0].is_alive()


def test_a_deadline_waits_until_numba_has_compiled():
    def one():
        pass

    @overload(one)
    def while_compiling():
        signal.raise_signal(signal.SIGVTALRM)
        return lambda: 1

    with raising_when_overdue(TimeoutError, lambda: False, 0):
        assert numba.njit(lambda: one())() == 1
        with pytest.raises(TimeoutError):
            signal.raise_signal(signal.SIGVTALRM)
