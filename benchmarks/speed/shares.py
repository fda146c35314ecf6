"""Where a float32 training step spends its time, on one thread and simulated rows.

python -m benchmarks.speed.shares [--calls] [SHAPE:MODEL ...]

Each call counts with its least processor time over several steps. Overhead is what the calls leave of a step.
"""

import argparse
import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import thread_time
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from autoctr.kernels.compiling import Kernel
from autoctr.learners.hardware import seeded_threads
from benchmarks.markdown import row
from benchmarks.speed.cases import Case
from benchmarks.speed.ours import PRODUCTS, training

CASES = (
    "movielens:dcn_v3",
    "movielens:me_dcn",
    "criteo:dcn_v2",
    "criteo:deepfm",
    "frappe:dcn_v2",
    "frappe:deepfm",
)
SHARES = ("products", "elementwise", "tables", "optimiser")
_BY_MODULE = {"table": "tables", "table_adam": "tables", "optimiser": "optimiser"}
_STEPS = 5


class Calls(TorchDispatchMode):
    """The seconds of torch's operations and our kernels, by share and name."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[str, str], float] = defaultdict(float)

    def timed(self, name: str, arguments: Any, call: Callable[[], Any]) -> Any:
        started, result = thread_time(), call()
        seconds, frame, share = thread_time() - started, inspect.currentframe(), None
        while frame and not (share := _BY_MODULE.get(frame.f_globals["__name__"].rpartition(".")[2])):
            frame = frame.f_back
        shapes = (
            []
            if share == "tables"
            else [tuple(one.shape) for one in arguments if getattr(one, "ndim", 0) > 1][
                : 1 + (name in PRODUCTS)
            ]
        )
        self.found[share or SHARES[name not in PRODUCTS], f"{name} {shapes}"] += seconds
        return result

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        call = partial(function, *arguments, **keywords or {})
        return call() if function.is_view else self.timed(function.overloadpacket.__name__, arguments, call)


def profile(case: Case) -> tuple[float, dict[tuple[str, str], float]]:
    """The seconds of a step, and of its calls by share and name."""
    run, run_kernel = training(case), Kernel.__call__
    run.network.train()

    def timed_kernel(kernel: Kernel, *arguments: Any) -> Any:
        return calls.timed(kernel.name, arguments, partial(run_kernel, kernel, *arguments))

    wholes, steps = [], []
    for batch in next(run.batches.intervals()):
        started = thread_time()
        run.engine.step(batch)
        wholes.append(thread_time() - started)
        with Calls() as calls, patch.object(Kernel, "__call__", timed_kernel):
            run.engine.step(batch)
        steps.append(calls.found)
    return min(wholes), {call: min(step[call] for step in steps) for call in steps[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="SHAPE:MODEL")
    parser.add_argument("--calls", action="store_true", help="also list the slowest calls")
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    row("model", "shape", "ms a step", *SHARES, "overhead")
    row("---", "---", *["---:"] * 6)
    for shape, model in (name.split(":") for name in arguments.cases):
        with seeded_threads(0, 1, torch.device("cpu")):
            whole, calls = profile(Case(shape, model, _STEPS))
        shares = [sum(one for (share, _), one in calls.items() if share == name) / whole for name in SHARES]
        row(f"`{model}`", shape, f"{whole * 1000:.1f}", *(f"{one:.0%}" for one in (*shares, 1 - sum(shares))))
        for (share, name), seconds in sorted(calls.items(), key=lambda one: -one[1])[: 32 * arguments.calls]:
            print(f"{seconds * 1000:8.2f} {share}: {name}")


if __name__ == "__main__":
    main()
