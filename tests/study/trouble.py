"""A block that misbehaves on request. Only the processes that tests start import this."""

import os
import signal
import time
from math import prod
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from autoctr import Block, BlockConfig, register_block


class TroubleConfig(BlockConfig):
    block: Literal["trouble"] = "trouble"
    does: Literal["nothing", "wait", "raise", "die", "hang", "diverge", "hoard"] = "nothing"
    gate: str = ""  # a folder; while it holds `closed`, a waiting block stays in its step


@register_block(TroubleConfig)
class Trouble(Block):
    def __init__(self, config, shape, context):
        super().__init__()
        self.config, self.project, self.output_shape = config, nn.Linear(prod(shape), 4), (4,)

    def forward(self, x, batch):
        does, gate = self.config.does if self.training else "nothing", Path(self.config.gate)
        if does == "wait" and (gate / "closed").exists():
            (gate / str(os.getpid())).touch()
            while (gate / "closed").exists():
                time.sleep(0.02)
        elif does == "raise":
            raise IndexError("a slip in the block")
        elif does == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif does == "hang":
            time.sleep(3600)
        elif does == "hoard":
            self.hoard = [
                torch.ones(100_000_000),
                torch.empty(2**46),
            ]  # 400 MB, then more than any machine has
        return self.project(x.flatten(1)) * (torch.nan if does == "diverge" else 1)
