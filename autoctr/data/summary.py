"""The summary of a dataset that `inspect` and the report show."""

from math import floor, log10

from pydantic import BaseModel


class ColumnSummary(BaseModel):
    name: str
    kind: str  # a column kind, or cross, label, weight or ignored
    reason: str
    distinct: int  # among the training rows
    missing_share: float


class DatasetSummary(BaseModel):
    source: str
    label: str
    split: str
    rows: dict[str, int]
    positives: dict[str, int]
    columns: list[ColumnSummary]
    notes: list[str]
    warnings: list[str]
    unmatched: dict[str, float] = {}  # per side table, the share of the log's rows that have no match
    leaks: list[str] = []  # those of the warnings that cast doubt on every score
    class_weights: tuple[float, float] = (
        1,
        1,
    )  # how many impressions a non-click's and a click's row stand for

    def click_rate(self, part: str) -> float:
        clicks = self.positives[part] * self.class_weights[1]
        return clicks / (clicks + (self.rows[part] - self.positives[part]) * self.class_weights[0])

    def shown_click_rate(self, part: str, decimals: int = 1) -> str:
        """A rate below 1% keeps two digits."""
        rate = self.click_rate(part)
        return f"{rate:.{max(decimals, -1 - floor(log10(rate or 1)))}%}"
