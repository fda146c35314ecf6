"""The block contract."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import Tensor, nn

from autoctr.config.blocks.base import BlockConfig
from autoctr.errors import AutoCTRError, UnsuitableModelError
from autoctr.features.layout import Layout
from autoctr.nn.batch import Batch

Shape = tuple[int, ...]  # without B: fields (F, d), a flat vector (D,), or a logit ()


class Context:
    """What a block may know when it is built, besides its own input's shape."""

    def __init__(self, layout: Layout, embedding_shape: Shape) -> None:
        self.layout = layout
        self.embedding_shape = embedding_shape  # of `batch.embeddings`


class Block(nn.Module):
    """One interaction operator, built as `Block(config, input_shape, context)`.

    It sets `output_shape`, and raises UnsuitableModelError if it cannot work on that input.
    """

    output_shape: Shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


BlockType = TypeVar("BlockType", bound=type[Block])
BLOCKS: dict[type[BlockConfig], Callable[..., Block]] = {}


def register_block(config_type: type[BlockConfig]) -> Callable[[BlockType], BlockType]:
    """Class decorator: build this block wherever a config of `config_type` appears."""

    def register(block_type: BlockType) -> BlockType:
        BLOCKS[config_type] = block_type
        return block_type

    return register


def build_block(config: BlockConfig, shape: Shape, context: Context) -> Block:
    if type(config) not in BLOCKS:
        raise AutoCTRError(f"block '{config.block}' has a config but no module. Add @register_block to one.")
    try:
        require(shape != () or not config.reads_input, "cannot follow a block that gives a logit")
        return BLOCKS[type(config)](config, shape, context)
    except UnsuitableModelError as error:
        raise UnsuitableModelError(f"block '{config.block}': {error}") from None


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise UnsuitableModelError(otherwise)


def fields_of(shape: Shape, at_least: int = 1) -> tuple[int, int]:
    """(F, d), for a block that needs its input as fields."""
    require(len(shape) == 2, "needs one vector per field, but the block before it gives a flat vector")
    require(shape[0] >= at_least, f"needs at least {at_least} fields, and has {shape[0]}")
    return shape[0], shape[1]


def require_normalisable(units: int, what: str) -> None:
    require(units > 1, f"needs {what} of at least 2: layer normalisation makes one number a constant")


class BlockChain(Block):
    """Blocks one after another."""

    def __init__(self, configs: Sequence[BlockConfig], shape: Shape, context: Context) -> None:
        super().__init__()
        self.steps = nn.ModuleList()
        for config in configs:
            block = build_block(config, shape, context)
            self.steps.append(block)
            shape = block.output_shape
        self.output_shape = shape

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        for step in self.steps:
            x = step(x, batch)
        return x
