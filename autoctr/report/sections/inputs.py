"""Which inputs earned their place."""

from autoctr.config.train import METRIC_NAMES
from autoctr.errors import first_few
from autoctr.report.analysis.inputs import MeasuredInputs
from autoctr.report.page import charts
from autoctr.report.page.parts import PagePart, PageTable, Paragraph

_VERDICTS = {"better": "yes", "unclear": "not shown", "worse": "no"}
_MOST_NAMES = 40


def input_parts(inputs: MeasuredInputs) -> list[PagePart]:
    parts: list[PagePart] = []
    if inputs.transforms:
        change = "rise in logloss" if inputs.metric == "logloss" else f"{METRIC_NAMES[inputs.metric]} lost"
        rows = [
            (
                f"model.{name}",
                _VERDICTS[loss.finding],
                f"{models} of {inputs.models}",
                f"{loss.gain:+.4f}",
                charts.range_text(loss),
            )
            for name, models, loss in inputs.transforms
        ]
        caption = (
            f"Each input's values are shuffled in turn among {inputs.rows:,} validation rows. Its columns "
            "stay. This shows what the model relies on. One that is trained without the input makes up for "
            "some of the loss, and 'autoctr ablate' measures that."
        )
        header = ("input", "earned its place", "models", change, "95% interval")
        parts.append(PageTable("Derived inputs", caption, header, rows, numbers_from=2))
    if inputs.dropped:
        parts.append(Paragraph(f"The model does without {first_few(inputs.dropped, _MOST_NAMES)}."))
    return parts
