"""AutoML search for click-through-rate models. These names are the public API; modules are internal."""

from importlib import import_module
from typing import TYPE_CHECKING

from autoctr.version import __version__ as __version__

if TYPE_CHECKING:
    from autoctr.ablation.answers import Ablation
    from autoctr.api.ablate import ablate
    from autoctr.api.backtest import backtest
    from autoctr.api.classifier import CTRClassifier
    from autoctr.api.compare import compare
    from autoctr.api.load import load
    from autoctr.api.onnx import export_onnx
    from autoctr.api.report import write_report
    from autoctr.api.search import search
    from autoctr.api.torch_parts import TorchParts, torch_parts
    from autoctr.api.train import train
    from autoctr.backtesting.result import Backtest
    from autoctr.bundle.bundle import Bundle
    from autoctr.comparison.result import Comparison
    from autoctr.config.blocks.base import BlockConfig
    from autoctr.errors import AutoCTRError, AutoCTRWarning, UnsuitableModelError
    from autoctr.learners.custom import CustomLearner
    from autoctr.nn.blocks.base import Block, register_block
    from autoctr.serving.scorer import Scorer
    from autoctr.study.result import SearchResult

__all__ = [
    "Ablation",
    "AutoCTRError",
    "AutoCTRWarning",
    "Backtest",
    "Block",
    "BlockConfig",
    "Bundle",
    "CTRClassifier",
    "Comparison",
    "CustomLearner",
    "Scorer",
    "SearchResult",
    "TorchParts",
    "UnsuitableModelError",
    "ablate",
    "backtest",
    "compare",
    "export_onnx",
    "load",
    "register_block",
    "search",
    "torch_parts",
    "train",
    "write_report",
]

# Imported on first use, so that `autoctr --help` and config errors do not wait for torch.
_HOMES = {
    "Ablation": "ablation.answers",
    "AutoCTRError": "errors",
    "AutoCTRWarning": "errors",
    "Backtest": "backtesting.result",
    "Block": "nn.blocks.base",
    "BlockConfig": "config.blocks.base",
    "Bundle": "bundle.bundle",
    "CTRClassifier": "api.classifier",
    "Comparison": "comparison.result",
    "CustomLearner": "learners.custom",
    "Scorer": "serving.scorer",
    "SearchResult": "study.result",
    "TorchParts": "api.torch_parts",
    "UnsuitableModelError": "errors",
    "ablate": "api.ablate",
    "backtest": "api.backtest",
    "compare": "api.compare",
    "export_onnx": "api.onnx",
    "load": "api.load",
    "register_block": "nn.blocks.base",
    "search": "api.search",
    "torch_parts": "api.torch_parts",
    "train": "api.train",
    "write_report": "api.report",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # otherwise a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'autoctr' has no attribute '{name}'")
        return getattr(import_module(f"autoctr.{_HOMES[name]}"), name)
