"""What a network needs in memory, found before its weights or its batches are allocated."""

from itertools import zip_longest

import torch
from torch import Tensor

from autoctr.config.model import NetworkConfig
from autoctr.data.schema import Schema
from autoctr.errors import UnsuitableModelError
from autoctr.nn.network import Network
from autoctr.resources import available_memory

_BYTES_PER_PARAMETER = 4 * 6  # the weight, its gradient, two Adam moments, its average and the best copy
_USABLE_SHARE = 0.8
_MOST_BYTES_OF_A_TENSOR = 2**24  # far larger ones miss the cache, and get fresh pages for each batch


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return available_memory()


def count_parameters(config: NetworkConfig, schema: Schema) -> int:
    with torch.device("meta"):  # shapes without storage
        return sum(parameter.numel() for parameter in Network(config, schema).parameters())


def build_if_it_fits(config: NetworkConfig, schema: Schema, batch_size: int, device: torch.device) -> Network:
    budget = _USABLE_SHARE * free_memory(device)
    parameters = count_parameters(config, schema)
    needed = parameters * _BYTES_PER_PARAMETER
    remedy = "Use a smaller embedding or fewer columns, or raise model.features.min_count."
    refuse_over(needed, budget, f"{parameters:,} parameters", remedy)
    network = Network(config, schema)
    # Backward needs about as much again as forward keeps for it.
    needed += 2 * batch_size * sum(_bytes_per_row(network))
    refuse_over(needed, budget, f"batches of {batch_size:,} rows", "Lower train.batch_size.")
    return network.to(device)


def most_rows_to_score(network: Network) -> int:
    """At a time on a CPU. Blocks with a vector for each pair of fields are many times as quick on few."""
    widest_row = max([1, *_bytes_per_row(network)])
    return max(1, _MOST_BYTES_OF_A_TENSOR // widest_row)


def refuse_over(needed: float, budget: float, what: str, remedy: str) -> None:
    if needed > budget:
        raise UnsuitableModelError(
            f"{what} need about {needed / 1e9:,.1f} GB, and {budget / 1e9:,.1f} GB are free. {remedy}"
        )


def _bytes_per_row(network: Network) -> list[int]:
    """What one more row adds to each tensor that forward keeps. It adds nothing to the weights."""
    sizes = zip_longest(_kept_for_backward(network, 3), _kept_for_backward(network, 2), fillvalue=0)
    return [more - fewer for more, fewer in sizes]


def _kept_for_backward(network: Network, rows: int) -> list[int]:
    """The bytes of each tensor, in the order of their first use."""
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    shape, was_training = (rows, network.layout.slot_count), network.training
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        network.eval()(torch.zeros(shape, dtype=torch.int32), torch.ones(shape))
    network.train(was_training)
    return list(sizes.values())
