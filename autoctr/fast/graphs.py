"""CUDA graphs. A step is hundreds of short kernels, and launching them takes longer than running them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

Inputs = tuple[Tensor | None, ...]


def can_record(network: nn.Module) -> bool:
    """A user's block may branch on its data or keep state in Python, which a recording would freeze."""
    return next(network.parameters()).is_cuda and all(
        type(module).__module__.startswith(("autoctr.", "torch.")) for module in network.modules()
    )


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # one for all trials, since freed memory is reused only within a stream


@contextmanager
def recordable_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be recorded."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(_stream()):
            yield
    finally:
        torch.cuda.synchronize()


class Recordings:
    """Records a step once for each batch size, and from then on replays it on copies of the inputs."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Inputs]] = {}

    def run(self, step: Callable[..., None], rows: int, inputs: Inputs) -> None:
        if rows not in self.graphs:
            if not self.graphs:
                torch.cuda.empty_cache()  # a recording cannot use what the earlier steps have freed
            graph, fixed = (
                torch.cuda.CUDAGraph(),
                tuple(one if one is None else one.clone() for one in inputs),
            )
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                step(*fixed)
            finally:
                graph.capture_end()
            self.graphs[rows] = graph, fixed
        graph, fixed = self.graphs[rows]
        for target, source in zip(fixed, inputs, strict=True):
            if target is not None and source is not None:
                target.copy_(source)
        graph.replay()
