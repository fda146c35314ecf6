"""An ablation as a table."""

from collections.abc import Sequence

from autoctr.ablation.run import Ablation, Line, Part
from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.console.text import say, say_table


def say_ablation(ablation: Ablation, on: Part) -> None:
    header, rows = ablation_table(ablation.lines(), ablation.metric)
    say()
    say_table(header, rows, numeric=header[1:-1])
    part = "validation" if on == "valid" else "test"
    say(f"\nMeans over {len(ablation.rounds)} seeds, on the {part} rows.")
    say("A difference is the switch's minus the reference's. Its 95% interval covers other seeds and rows.")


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
