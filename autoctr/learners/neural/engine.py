"""All that the next training step depends on, apart from the batches."""

from typing import Any

import torch
from torch import Tensor

from autoctr.learners.checkpoints import Checkpoint, prefixed, under
from autoctr.learners.neural.adagrad import AdaGrad
from autoctr.learners.neural.averaging import RunningAverage
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.learners.neural.optimiser import Optimiser
from autoctr.nn.network import Network

AnyOptimiser = Optimiser[Any] | AdaGrad


def _live_tensors(
    network: Network, optimiser: AnyOptimiser, average: RunningAverage | None
) -> dict[str, Tensor]:
    tensors = prefixed("network", network.state_dict()) | prefixed("optimiser", optimiser.tensors())
    return tensors | (prefixed("average", average.network.state_dict()) if average else {})


def take_state(network: Network, optimiser: AnyOptimiser, average: RunningAverage | None) -> Checkpoint:
    """Nothing large is copied, so it must be saved before the next step."""
    device = network.head.bias.device
    facts = {"optimiser": optimiser.facts()}
    tensors = _live_tensors(network, optimiser, average) | {"random.cpu": torch.get_rng_state()}
    if device.type == "cuda":
        tensors["random.cuda"] = torch.cuda.get_rng_state(device)
    if average:
        facts["average"] = {
            "steps": average.steps,
            "updated_at": average.updated_at,
            "recent": len(average.recent),
        }
        for number, batch in enumerate(average.recent):
            parts = {name: one.clone() for name, one in batch._asdict().items() if one is not None}
            tensors |= prefixed(f"recent.{number}", parts)
    return Checkpoint(facts, tensors)


def restore_state(
    saved: Checkpoint, network: Network, optimiser: AnyOptimiser, average: RunningAverage | None
) -> None:
    device = network.head.bias.device
    for name, tensor in _live_tensors(network, optimiser, average).items():
        tensor.copy_(saved.tensors[name])
    optimiser.restore(saved.facts["optimiser"])
    torch.set_rng_state(saved.tensors["random.cpu"].clone())
    if device.type == "cuda":
        torch.cuda.set_rng_state(saved.tensors["random.cuda"].clone(), device)
    if average:
        facts = saved.facts["average"]
        average.steps, average.updated_at = facts["steps"], facts["updated_at"]
        for number in range(facts["recent"]):
            parts = {
                name: one.to(device, copy=True)
                for name, one in under(f"recent.{number}", saved.tensors).items()
            }
            average.recent.append(
                TrainingBatch(parts["ids"], parts["scales"], parts["labels"], parts.get("weights"))
            )
