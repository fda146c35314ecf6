"""One contender's process. It answers each case that it reads with an epoch's figures, until a blank line."""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TextIO

import torch

from benchmarks.speed.cases import Case, Trainer


def _builder(contender: str) -> Callable[[Case], Trainer]:
    if contender in ("fuxictr", "deepctr", "rechub"):
        return import_module(f"benchmarks.peers.{contender}_speed").trainer
    if contender == "release":  # only its package: the cases stay ours
        sys.path.insert(0, sys.argv[2])
        import_module("autoctr")
        sys.path.pop(0)
        return import_module("benchmarks.speed.ours").trainer
    ours = import_module("benchmarks.speed.ours")
    return ours.floor if contender == "floor" else partial(ours.trainer, precision=contender)


def _serve(build: Callable[[Case], Trainer], case: Case, answers: TextIO) -> None:
    torch.set_flush_denormal(True)
    on_gpu = case.device == "cuda"
    if on_gpu:
        torch.set_float32_matmul_precision("high")  # TF32
    trainer = build(case)
    parameters = sum(weight.numel() for weight in trainer.network.parameters() if weight.requires_grad)
    while True:
        started = time.perf_counter()
        trainer.epoch()
        if on_gpu:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        peak = torch.cuda.max_memory_reserved() if on_gpu else 1024 * resource.getrusage(0).ru_maxrss
        print(
            json.dumps({"seconds": seconds, "peak": peak, "parameters": parameters}), file=answers, flush=True
        )
        if not sys.stdin.readline().strip():
            return


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # peers print their progress
    build = _builder(sys.argv[1])
    print(file=answers, flush=True)
    while line := sys.stdin.readline():
        if os.fork() == 0:  # so that each case has its own peak memory, without importing again
            _serve(build, Case(**json.loads(line)), answers)
            os._exit(0)
        if os.wait()[1]:
            sys.exit(1)
        print(file=answers, flush=True)


if __name__ == "__main__":
    main()
