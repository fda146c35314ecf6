"""AutoML search for click-through-rate models. These names are the public API; modules are internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autoctr.api.searching import search
    from autoctr.api.training import load, train
    from autoctr.bundle.bundle import Bundle
    from autoctr.config.blocks.base import BlockConfig
    from autoctr.errors import AutoCTRError, UnsuitableModelError
    from autoctr.nn.blocks.base import Block, register_block

__all__ = [
    "AutoCTRError",
    "Block",
    "BlockConfig",
    "Bundle",
    "UnsuitableModelError",
    "load",
    "register_block",
    "search",
    "train",
]

# Imported on first use, so that `autoctr --help` and config errors do not wait for torch.
_MODULES = (
    "errors",
    "config.blocks.base",
    "api.searching",
    "api.training",
    "nn.blocks.base",
    "bundle.bundle",
)


def __getattr__(name: str) -> Any:
    for path in _MODULES if name in __all__ else ():
        if hasattr(module := import_module(f"autoctr.{path}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'autoctr' has no attribute '{name}'")
