"""The base of every block's config, and the chain of blocks that makes a tower."""

from inspect import get_annotations
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, SerializeAsAny, WrapSerializer

from autoctr.config.base import Settings, pick_variant

BLOCK_CONFIGS: dict[str, type["BlockConfig"]] = {}


class BlockConfig(Settings):
    """A subclass that gives `block` a default can be named in any config or space."""

    block: str
    reads_input: ClassVar[bool] = True  # False when the block looks only at its own tables

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "block" in get_annotations(cls):
            BLOCK_CONFIGS[cls.model_fields["block"].default] = cls


def _as_list(value: Any) -> Any:
    # A null step is left out, so that a space can make one block of a chain optional.
    return [step for step in value if step is not None] if isinstance(value, list | tuple) else [value]


def _unwrap_single(chain: Any, dump: Any) -> Any:
    steps = dump(chain)
    return steps[0] if len(steps) == 1 else steps


AnyBlock = Annotated[
    SerializeAsAny[BlockConfig],
    BeforeValidator(lambda value: pick_variant(value, "block", BLOCK_CONFIGS, is_open=True)),
]
Chain = Annotated[
    tuple[AnyBlock, ...], Field(min_length=1), BeforeValidator(_as_list), WrapSerializer(_unwrap_single)
]
