"""The numeric encodings. Each maps a number to ids and scales, with id 0 for a missing value."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import UNKNOWN

Numbers = NDArray[np.float64]
_LARGEST = 1e150  # differences between numbers of this size still fit a float


class NumericEncoding(ABC):
    slots = 1
    is_scaled = False
    size: int

    def __init__(self, quantiles: Sequence[float], bins: int) -> None:
        self.quantiles = np.clip(np.array(quantiles or [0.0], np.float64), -_LARGEST, _LARGEST)
        self.fit(bins)

    def at(self, shares: Any) -> Numbers:
        return self.quantiles[np.rint(np.asarray(shares) * (len(self.quantiles) - 1)).astype(int)]

    @abstractmethod
    def fit(self, bins: int) -> None: ...

    @abstractmethod
    def place(self, values: Numbers) -> tuple[NDArray[Any], Numbers | float]:
        """Zero-based positions and their scales, [N, slots], for values inside the training range."""

    def encode(self, values: Numbers) -> tuple[NDArray[Any], NDArray[Any]]:
        missing = np.isnan(values)[:, None]
        inside = np.fmin(np.fmax(values, self.quantiles[0]), self.quantiles[-1])
        positions, scales = self.place(inside)
        return np.where(missing, UNKNOWN, positions + 1), np.where(missing, 1 / self.slots, scales)


class QuantileBuckets(NumericEncoding):
    def fit(self, bins: int) -> None:
        # The minimum has its own bucket, since a count of zero usually behaves differently.
        self.edges = np.unique(self.at(np.arange(bins) / bins))
        self.size = len(self.edges) + 2

    def place(self, values: Numbers) -> tuple[NDArray[Any], float]:
        return np.searchsorted(self.edges, values)[:, None], 1.0


class LogBuckets(NumericEncoding):
    """Criteo's customary tokens: floor(ln(x)²) above 2, else x as an integer; mirrored below -3."""

    @staticmethod
    def token(values: Numbers) -> NDArray[np.int64]:
        squared_log = np.floor(np.log(np.maximum(np.abs(values), 1)) ** 2)
        small = np.where(values < -3, -3 - squared_log, np.trunc(values))
        return np.where(values > 2, squared_log, small).astype(np.int64)

    def fit(self, bins: int) -> None:
        first, last = self.token(self.quantiles[[0, -1]])
        self.lowest = min(int(first), 0)  # tokens dip to 0 just above 2
        self.size = max(int(last), 2) - self.lowest + 2

    def place(self, values: Numbers) -> tuple[NDArray[Any], float]:
        return (self.token(values) - self.lowest)[:, None], 1.0


class Scaled(NumericEncoding):
    """One vector times asinh((x - median) / spread): about linear in the bulk, logarithmic in the tails."""

    is_scaled = True

    def fit(self, bins: int) -> None:
        lowest, low, self.median, high, highest = self.at([0, 0.16, 0.5, 0.84, 1])
        self.spread = max((high - low) / 2 or highest - lowest or 1.0, 1 / _LARGEST)
        self.size = 2

    def place(self, values: Numbers) -> tuple[NDArray[Any], Numbers]:
        return np.zeros((len(values), 1), int), np.arcsinh((values - self.median) / self.spread)[:, None]


class PiecewiseLinear(NumericEncoding):
    """A vector at each quantile knot; a value between two knots mixes theirs in proportion."""

    slots = 2
    is_scaled = True

    def fit(self, bins: int) -> None:
        self.knots = np.unique(self.at(np.arange(bins + 1) / bins))
        self.size = len(self.knots) + 1

    def place(self, values: Numbers) -> tuple[NDArray[Any], Numbers]:
        lower = np.searchsorted(self.knots, values, "right") - 1
        share = (values - self.knots[lower]) / np.diff(self.knots, append=np.inf)[lower]
        upper = np.minimum(lower + 1, len(self.knots) - 1)
        return np.stack([lower, upper], 1), np.stack([1 - share, share], 1)


NUMERIC_ENCODINGS: dict[str, type[NumericEncoding]] = {
    "piecewise_linear": PiecewiseLinear,
    "quantile_buckets": QuantileBuckets,
    "log_buckets": LogBuckets,
    "scaled": Scaled,
}
