"""Adam over a whole network: fused for dense weights, one pass for tables, one gradient norm for both."""

import math

import torch
from torch import nn

from autoctr.config.train import TrainConfig
from autoctr.errors import DivergedError
from autoctr.learners.table_adam import CompiledTableAdam, TableAdam
from autoctr.nn.table import Table


class Optimiser:
    def __init__(
        self,
        network: nn.Module,
        config: TrainConfig,
        steps_per_epoch: int,
        update: type[TableAdam] | None = None,
    ) -> None:
        self.config, self.learning_rate, self.steps = config, config.learning_rate, 0
        self.warm_up_steps = steps_per_epoch if config.cowclip else 1
        self.tables = [module for module in network.modules() if isinstance(module, Table)]
        update = update or (CompiledTableAdam if self.tables[0].weight.is_cpu else TableAdam)
        l2, lazy = config.embedding_l2 * config.batch_growth, config.embedding_update == "lazy"
        self.updates = [update(table, l2, lazy=lazy, cowclip=config.cowclip) for table in self.tables]
        table_weights = {table.weight for table in self.tables}
        self.dense = [parameter for parameter in network.parameters() if parameter not in table_weights]
        self.adam = torch.optim.Adam(self.dense, fused=True)

    def step(self) -> None:
        """Clip and apply the gradients that backward left, then clear them."""
        gradients = [parameter.grad for parameter in self.dense if parameter.grad is not None]
        dense_norm = float(nn.utils.get_total_norm(gradients, foreach=True))
        norm = math.sqrt(dense_norm**2 + sum(update.collect() for update in self.updates))
        if not math.isfinite(norm):
            raise DivergedError(
                f"training diverged at step {self.steps + 1}. Lower train.learning_rate or the depth."
            )
        clip = min(1.0, self.config.clip_norm / (norm + 1e-6))
        if clip < 1:
            torch._foreach_mul_(gradients, clip)
        self.steps += 1
        warm_up = min(1.0, self.steps / self.warm_up_steps)
        self.adam.param_groups[0]["lr"] = self.learning_rate * self.config.batch_growth**0.5 * warm_up
        self.adam.step()
        self.adam.zero_grad()
        for update in self.updates:
            update.step(self.learning_rate, clip)

    def release(self) -> None:
        """Turn the tables back into plain embeddings."""
        for table in self.tables:
            table.lookups = None
