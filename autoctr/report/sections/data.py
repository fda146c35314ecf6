"""The data that the search ran on."""

from autoctr.data.summary import DatasetSummary
from autoctr.report.page.parts import Gap, Part, Section, Table, Text

_SPLITS = {"train": "training", "valid": "validation", "test": "test"}


def data(summary: DatasetSummary) -> Section:
    splits = [
        [_SPLITS[name], f"{rows:,}", f"{summary.positives[name]:,}", f"{summary.positives[name] / rows:.2%}"]
        for name, rows in summary.rows.items()
    ]
    columns = [
        [c.name, c.kind, c.reason, f"{c.distinct:,}", f"{c.missing_share:.1%}"] for c in summary.columns
    ]
    parts: list[Part] = [
        Text(" ".join([f"The label is '{summary.label}'. Split: {summary.split}.", *summary.notes])),
        *(Gap(warning, is_warning=True) for warning in summary.warnings),
        Table("Rows", "", ["split", "rows", "clicks", "click rate"], splits),
        Table("Columns", "", ["column", "kind", "why", "distinct", "empty"], columns, 3, is_folded=True),
    ]
    return Section("Data", "The data", parts)
