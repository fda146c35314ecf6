"""A simulated click log with planted interactions, whose true click probabilities are known."""

from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from numpy.typing import NDArray

TRUE_PROBABILITY = "true_probability"

_SIZES = {"user": 400, "item": 200, "site": 40, "advertiser": 25, "device": 4, "slot": 6, "campaign": 300}
_PAIRS = {("user", "item"): 0.9, ("site", "advertiser"): 0.8, ("device", "slot"): 0.5}  # logit spreads
_TRIPLE = ("device", "site", "slot")
_NOISE = "campaign"  # has no effect at all
_RANK = 3
_ROWS_PER_PART = 250_000


def write_simulated_log(path: Path, rows: int, seed: int) -> None:
    """Write Parquet, a part at a time, so any size fits in memory. The seed draws effects and rows."""
    random = np.random.default_rng(seed)
    world = _World(random)
    first = world.draw(min(rows, _ROWS_PER_PART), random)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for start in range(_ROWS_PER_PART, rows, _ROWS_PER_PART):
            writer.write_table(world.draw(min(rows - start, _ROWS_PER_PART), random))


class _World:
    """logit = base + main effects + three low-rank pairs + one triple + price × device + a bend in age."""

    def __init__(self, random: np.random.Generator) -> None:
        self.main = {name: random.normal(0, 0.25, size) for name, size in _SIZES.items() if name != _NOISE}
        self.factors = {name: random.normal(size=(size, _RANK)) for name, size in _SIZES.items()}
        self.signs = {name: random.permutation(np.arange(_SIZES[name]) % 2 * 2 - 1) for name in _TRIPLE}
        self.price_slope = np.linspace(-0.6, 0.2, _SIZES["device"])

    def draw(self, rows: int, random: np.random.Generator) -> pyarrow.Table:
        ids = {name: random.choice(size, rows, p=_popularity(size)) for name, size in _SIZES.items()}
        log_price, age = (
            random.normal(size=rows),
            random.integers(18, 80, rows) + random.random(rows).round(1),
        )
        logit = -1.6 + self.price_slope[ids["device"]] * log_price + 0.4 * np.cos((age - 35) / 12)
        for name, effects in self.main.items():
            logit += effects[ids[name]]
        for (left, right), spread in _PAIRS.items():
            logit += (
                spread * (self.factors[left][ids[left]] * self.factors[right][ids[right]]).sum(1) / _RANK**0.5
            )
        logit += 0.4 * np.prod([self.signs[name][ids[name]] for name in _TRIPLE], axis=0)
        probability = 1 / (1 + np.exp(-logit))
        names = {name: pyarrow.array([f"{name}_{i}" for i in range(size)]) for name, size in _SIZES.items()}
        return pyarrow.table(
            {name: names[name].take(ids[name]) for name in _SIZES}
            | {
                "price": (20 * np.exp(log_price)).round(2),
                "age": pyarrow.array(age, mask=random.random(rows) < 0.02),
                "click": (random.random(rows) < probability).astype(np.int8),
                TRUE_PROBABILITY: probability,
            }
        )


def _popularity(size: int) -> NDArray[np.float64]:
    weights = 1 / (np.arange(size) + 5.0)
    return weights / weights.sum()
