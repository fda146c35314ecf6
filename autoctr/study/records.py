"""What is remembered about each trained candidate."""

from typing import Literal

from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig

Outcome = Literal["finished", "cut short", "pruned", "diverged", "ruled out"]
SETTLED = (TrialState.COMPLETE, TrialState.PRUNED)  # failed trials were interrupted, or repeats


class Entry(BaseModel):
    """One line of the leaderboard. A trial's fields are also its Optuna user attributes."""

    trial: int | None = None  # None for a baseline
    name: str
    outcome: Outcome
    valid: dict[str, float] = {}
    parameters: int | None = None
    seconds: float
    reason: str | None = None

    @property
    def has_model(self) -> bool:
        return self.outcome in ("finished", "cut short")

    @classmethod
    def of_trial(cls, trial: FrozenTrial) -> "Entry":
        return cls.model_validate(trial.user_attrs | {"trial": trial.number})


def ranked(entries: list[Entry]) -> list[Entry]:
    """Those that gave a model, best first. The earlier one wins a tie."""
    return sorted((entry for entry in entries if entry.has_model), key=lambda entry: -entry.valid["auc"])


def describe(config: Config) -> str:
    """A few words for a leaderboard, such as "cross(full, exp)×3 + mlp×2"."""
    if not isinstance(config.model, NetworkConfig):
        return config.model.kind
    towers = []
    for chain in config.model.towers.values():
        steps = []
        for block in chain:
            keys = block.model_dump()
            keys |= keys.get("explicit", {})
            details = [keys[key]["kind"] for key in ("weight", "router") if isinstance(keys.get(key), dict)]
            details += ["exp"] if keys.get("crossing") == "exponential" else []
            depth = f"×{keys['depth']}" if "depth" in keys else ""
            steps.append(f"{block.block}({', '.join(details)}){depth}" if details else block.block + depth)
        towers.append(" > ".join(steps))
    history = config.model.embedding.history.kind if config.model.embedding else "mean"
    return ("" if history == "mean" else f"{history}: ") + " + ".join(towers)
