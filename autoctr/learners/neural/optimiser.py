"""Adam over a whole network, with one gradient norm for its dense weights and its tables."""

import math
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from autoctr.config.train import TrainConfig
from autoctr.errors import DivergedError
from autoctr.learners.neural.device_adam import AdamState, DeviceTableUpdate, fused_adam
from autoctr.learners.neural.table_adam import TableAdam, TableUpdate
from autoctr.nn.table import Table

Update = TypeVar("Update", bound=TableUpdate)


class Optimiser(ABC, Generic[Update]):
    """A step is `advance`, which runs on the host, and after backward `apply`."""

    update_type: type[Update]

    def __init__(self, network: nn.Module, config: TrainConfig, steps_per_epoch: int) -> None:
        self.config, self.learning_rate, self.steps = config, config.learning_rate, 0
        self.annealing = 1.0  # the factor on the learning rate
        self.warm_up_steps = steps_per_epoch if config.cowclip else 1
        self.tables = [module for module in network.modules() if isinstance(module, Table)]
        l2, lazy = config.embedding_l2 * config.batch_growth, config.embedding_update == "lazy"
        self.updates = [self.update_type(one, l2, lazy=lazy, cowclip=config.cowclip) for one in self.tables]
        table_weights = {table.weight for table in self.tables}
        self.moments = {
            parameter: (torch.zeros_like(parameter), torch.zeros_like(parameter))
            for parameter in network.parameters()
            if parameter not in table_weights
        }
        self.applied, self.dense_rate, self.table_rate, self.first_bad_step = (
            torch.zeros((), dtype=torch.float32, device=self.tables[0].weight.device) for _ in range(4)
        )
        self._rates = 0.0, 0.0

    def advance(self) -> None:
        self.steps += 1
        warm_up = min(1.0, self.steps / self.warm_up_steps)
        rate = self.learning_rate * self.annealing
        rates = rate * self.config.batch_growth**0.5 * warm_up, rate
        if rates != self._rates:
            self._rates = rates
            self.dense_rate.fill_(rates[0])
            self.table_rate.fill_(rates[1])

    @abstractmethod
    def apply(self) -> None:
        """Clip and apply the gradients that backward left, then clear them."""

    def check(self) -> None:
        """Raises if a gradient was not finite; no weight has moved since. On a GPU this waits."""
        if step := int(self.first_bad_step):
            raise DivergedError(f"training diverged at step {step}. Lower train.learning_rate or the depth.")

    def tensors(self) -> dict[str, Tensor]:
        """The state itself, not a copy. With `facts` it is all that a later process needs to resume."""
        pairs = [*self.moments.values(), *((update.mean, update.square) for update in self.updates)]
        moments = {
            f"{number}.{order}": one for number, pair in enumerate(pairs) for order, one in enumerate(pair)
        }
        return moments | {"applied": self.applied}

    def facts(self) -> dict[str, Any]:
        return {"steps": self.steps, "learning_rate": self.learning_rate}

    def restore(self, facts: dict[str, Any]) -> None:
        self.steps, self.learning_rate = facts["steps"], facts["learning_rate"]

    def release(self) -> None:
        """Turn the tables back into plain embeddings."""
        for table in self.tables:
            table.lookups = None

    def _take_dense(self) -> list[AdamState]:
        states = []
        for parameter, moments in self.moments.items():
            if parameter.grad is not None:
                states.append(AdamState(parameter.detach(), parameter.grad, *moments))
                parameter.grad = None
        return states


class HostOptimiser(Optimiser[TableAdam]):
    """For float32 on the CPU."""

    update_type = TableAdam

    def apply(self) -> None:
        dense = self._take_dense()
        norm = math.sqrt(float(_norm(dense)) ** 2 + sum(update.collect() for update in self.updates))
        if not math.isfinite(norm):
            self.first_bad_step.fill_(self.steps)
            self.check()
        clip = min(1.0, self.config.clip_norm / (norm + 1e-6))
        divisor = torch.tensor(1 / clip, dtype=torch.float32) if clip < 1 else None
        fused_adam(dense, self.applied.add_(1), self.dense_rate, divisor)
        for update in self.updates:
            update.step(self._rates[1], clip)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"squared_norms": [float(update.squared_norm) for update in self.updates]}

    def restore(self, facts: dict[str, Any]) -> None:
        super().restore(facts)
        for update, squared_norm in zip(self.updates, facts["squared_norms"], strict=True):
            update.steps, update.squared_norm = self.steps, squared_norm


class DeviceOptimiser(Optimiser[DeviceTableUpdate]):
    """Runs on any device. Every number stays a tensor there."""

    update_type = DeviceTableUpdate

    def apply(self) -> None:
        dense, tables = self._take_dense(), [update.collect() for update in self.updates]
        norm = _norm(dense + tables).float()
        self.applied.add_(1)
        is_first_bad = ~norm.isfinite() & (self.first_bad_step == 0)
        skip = self.first_bad_step.addcmul_(is_first_bad, self.applied).sign()
        divisor = ((norm + 1e-6) / self.config.clip_norm).clamp_(min=1)
        fused_adam(dense, self.applied, self.dense_rate, divisor, skip)
        fused_adam(tables, self.applied, self.table_rate, divisor, skip)
        for update, state in zip(self.updates, tables, strict=True):
            update.store(state)


def _norm(states: list[AdamState]) -> Tensor:
    return torch.stack(torch._foreach_norm([state.gradient for state in states])).norm()
