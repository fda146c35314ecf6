"""A running average of a network's weights (Polyak averaging).

Under a high learning rate the live weights jitter around a better point. Their average shows early what the
run will reach once the rate has decayed, and is usually the better model too.
"""

import copy
import math
from collections import deque

import torch
from torch import nn

from autoctr.learners.neural.batches import TrainingBatch
from autoctr.nn.layers import Dropout
from autoctr.nn.network import Network

_UPDATES_PER_SPAN = 12  # a pass over every table costs too much for each step, and adds nothing
_CALIBRATION_ROWS = 4096


class RunningAverage:
    """Forgets with a time constant of `span` steps."""

    def __init__(self, live: Network, span: float, batch_size: int) -> None:
        self.network = copy.deepcopy(live)
        self.pairs = [[weight.data for weight in one.parameters()] for one in (self.network, live)]
        self.recent: deque[TrainingBatch] = deque(maxlen=math.ceil(_CALIBRATION_ROWS / batch_size))
        self.every = max(1, int(span / _UPDATES_PER_SPAN))
        self.span, self.steps, self.updated_at = span, 0, 0

    def note_step(self, batch: TrainingBatch) -> None:
        self.steps += 1
        self.recent.append(batch)
        if self.steps - self.updated_at >= self.every:
            self._catch_up()

    def restart(self) -> None:
        """For when the rate decays: weights under L2 then shrink, and mix badly with the earlier ones."""
        self.steps = self.updated_at = 0

    def settle(self) -> None:
        """Make `network` ready to score rows."""
        self._catch_up()
        # The average's activations are not the average of the live ones, so batch norms measure them anew.
        norms = [module for module in self.network.train().modules() if isinstance(module, nn.BatchNorm1d)]
        for module in self.network.modules():
            if isinstance(module, Dropout):
                module.eval()
        with torch.no_grad():
            for number, batch in enumerate(self.recent if norms else (), 1):
                for norm in norms:
                    norm.momentum = 1 / number
                self.network(batch.ids, batch.scales)
        self.network.eval()

    def _catch_up(self) -> None:
        if self.steps > self.updated_at:
            # Dividing by the weight of all steps so far keeps the untrained start out of the average.
            share = math.expm1((self.updated_at - self.steps) / self.span) / math.expm1(
                -self.steps / self.span
            )
            torch._foreach_lerp_(self.pairs[0], self.pairs[1], share)
            self.updated_at = self.steps
