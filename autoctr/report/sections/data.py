"""The Data section: the split, the columns and the warnings."""

from autoctr.data.summary import DatasetSummary
from autoctr.report.page.parts import Notice, PagePart, PageSection, PageTable, Paragraph

_SPLITS = {"train": "training", "valid": "validation", "test": "test"}


def data(summary: DatasetSummary) -> PageSection:
    splits = [
        [_SPLITS[name], f"{rows:,}", f"{summary.positives[name]:,}", summary.shown_click_rate(name, 2)]
        for name, rows in summary.rows.items()
    ]
    columns = [
        [c.name, c.kind, c.reason, f"{c.distinct:,}", f"{c.missing_share:.1%}"] for c in summary.columns
    ]
    parts: list[PagePart] = [
        Paragraph(" ".join([f"The label is '{summary.label}'. Split: {summary.split}.", *summary.notes])),
        *(Notice(warning, is_warning=True) for warning in summary.warnings),
        PageTable("Rows", "", ["split", "rows", "clicks", "click rate"], splits),
        PageTable("Columns", "", ["column", "kind", "why", "distinct", "empty"], columns, 3, is_folded=True),
    ]
    return PageSection("Data", "The data", parts)
