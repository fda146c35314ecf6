"""An ablation's answers in the terminal."""

from collections.abc import Sequence

from autoctr.ablation.answers import HEADER, Ablation, Line
from autoctr.ablation.tuning import rate_and_l2
from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.console.text import say, say_fact, say_table


def say_ablation(found: Ablation) -> None:
    if found.reference:
        _say_switches([found.reference, *found.switches], found.metric)
    else:
        for answer in found.choices:
            say(f"\n{answer.name}, in {answer.setting}", "bold")
            say_table(HEADER, [one.cells() for one in answer.options], numeric=HEADER[1:])
            for note in answer.notes:
                say(note)
    say()
    for answer in found.choices:
        say(f"{answer.name}: {answer.summary}")
    say(f"\n{found.method}")
    if found.report:
        say_fact("Report", found.report)


def _say_switches(lines: Sequence[Line], metric: Metric) -> None:
    second: Metric = "auc" if metric == "logloss" else "logloss"
    numeric = [METRIC_NAMES[metric], "difference", "seeds alone", METRIC_NAMES[second], "difference"]
    numeric += ["rate", "L2", "parameters"]
    rows = []
    for line in lines:
        leading, other = (_cells(line, one) for one in (metric, second))
        size = "" if line.parameters is None else f"{line.parameters:,}"
        rows.append([line.name, *leading, *other[:2], *rate_and_l2(line.tuned), size, line.verdict])
    say()
    say_table(["switch", *numeric, "verdict"], rows, numeric)
    say("A difference is the switch's minus the reference's.")


def _cells(line: Line, metric: Metric) -> list[str]:
    mean = f"{line.metrics[metric]:.4f}" if metric in line.metrics else ""
    if (difference := line.differences.get(metric)) is None:
        return [mean, "", ""]
    return [mean, str(difference), f"± {difference.seed_margin:.4f}"]
