"""A weighted mean of several models' logits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.learners.base import Model


def member_folder(folder: Path, number: int) -> Path:
    return folder / f"member-{number}"


class EnsembleModel(Model):
    def __init__(self, members: Sequence[Model], weights: Sequence[float]) -> None:
        super().__init__(negative_rate=1)  # each member corrects for downsampling itself
        self.members, self.weights = members, weights

    @property
    def parameter_count(self) -> int:
        return sum(member.parameter_count for member in self.members)

    def raw_logits(self, rows: Rows) -> NDArray[np.float64]:
        return np.average([member.logits(rows) for member in self.members], axis=0, weights=self.weights)

    def save(self, folder: Path) -> None:
        for number, member in enumerate(self.members):
            member_folder(folder, number).mkdir()
            member.save(member_folder(folder, number))
