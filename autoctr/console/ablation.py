"""An ablation as a table."""

from collections.abc import Sequence

from autoctr.ablation.run import Line
from autoctr.config.train import Metric
from autoctr.console.text import METRIC_NAMES


def ablation_table(lines: Sequence[Line], metric: Metric) -> tuple[list[str], list[list[str]]]:
    """The header and the cells. `metric` comes first, and all but the outer columns hold numbers."""
    second: Metric = "auc" if metric == "logloss" else "logloss"
    header = [METRIC_NAMES[metric], "difference", "seeds alone", METRIC_NAMES[second], "difference"]
    rows = []
    for line in lines:
        leading, other = (_cells(line, one) for one in (metric, second))
        size = "" if line.parameters is None else f"{line.parameters:,}"
        rows.append([line.name, *leading, *other[:2], size, line.verdict])
    return ["switch", *header, "parameters", "verdict"], rows


def _cells(line: Line, metric: Metric) -> list[str]:
    mean = f"{line.metrics[metric]:.4f}" if line.metrics else ""
    if (difference := line.differences.get(metric)) is None:
        return [mean, "", ""]
    return [mean, f"{difference.mean:+.4f} ± {difference.margin:.4f}", f"± {difference.seed_margin:.4f}"]
