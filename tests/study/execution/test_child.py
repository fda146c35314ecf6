import subprocess
import sys

import pytest

# The child holds the pipe until it exits. If it outlives its parent, it says so.
FAMILY = """
import os, signal, time
from autoctr.study.execution.child import exit_with_parent

parent = os.getpid()
if os.fork():
    os.kill(parent, signal.SIGKILL)
print("started", flush=True)
exit_with_parent(parent)
time.sleep(30)
print("outlived")
"""


@pytest.mark.slow
def test_a_worker_exits_when_its_coordinator_is_killed():
    assert (
        subprocess.run([sys.executable, "-c", FAMILY], capture_output=True, text=True).stdout == "started\n"
    )
