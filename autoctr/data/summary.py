"""The summary of a dataset that `inspect` and the report show."""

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
