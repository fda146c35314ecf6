"""Tables of the runs that `benchmarks.yardstick` has kept: each limit's scores, and the marks.

python -m benchmarks.standings [--every-run]
"""

import argparse
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.paired import Interval, paired_interval
from autoctr.metrics.scores import Metrics, measure_rows
from benchmarks.markdown import row
from benchmarks.splits import LARGE_TABLES, LONG_LOGS, SPLITS, TABLES, TITLES
from benchmarks.yardstick import CONTENDERS, LIMITS, RIVALS, Run, has_failed, limits_run, stored

_METRICS: tuple[Metric, ...] = ("auc", "logloss")
_OVERRUN = 1.25  # times the limit, from which a cell shows its seconds


def _logits(run: Run) -> np.ndarray:
    return logit(run.probabilities.astype(float).clip(1e-7, 1 - 1e-7))


def _rows(run: Run) -> Rows:
    nothing = np.empty((len(run.labels), 0), np.int32)
    return Rows(nothing, nothing.astype(float), nothing, run.labels.astype(np.uint8), groups=run.requests)


def scores(run: Run) -> Metrics:
    return measure_rows(_logits(run), _rows(run))


class Line(NamedTuple):
    """The runs on one table under one limit, on the splits that all of its contenders have."""

    table: str
    limit: int
    runs: dict[str, list[Run]]

    @classmethod
    def of(cls, table: str, limit: int) -> "Line":
        found = {
            name: {split: run for split in range(SPLITS) if (run := stored(limit, table, split, name))}
            for name in ("autoctr", *RIVALS)
        }
        common = [split for split in range(SPLITS) if all(split in own for own in found.values() if own)]
        return cls(table, limit, {name: [own[s] for s in common] for name, own in found.items() if own})

    @property
    def peers(self) -> list[str]:
        return [name for name in RIVALS if name in self.runs]

    def mean(self, name: str, metric: Metric) -> float:
        return fmean(scores(run)[metric] for run in self.runs[name])

    def best_peer(self, metric: Metric) -> str:
        return (min if metric == "logloss" else max)(self.peers, key=lambda name: self.mean(name, metric))

    def lead(self, peer: str, metric: Metric) -> Interval:
        """The mean over splits, whose test rows differ. A request is one sampling unit."""
        pairs = zip(self.runs["autoctr"], self.runs[peer], strict=True)
        gains, margins = np.transpose(
            [paired_interval(_logits(ours), _logits(theirs), _rows(ours), metric) for ours, theirs in pairs]
        )
        return Interval(float(gains.mean()), float(np.linalg.norm(margins)) / len(gains))

    def cell(self, name: str) -> str:
        if name not in self.runs:
            return "no model" * has_failed(self.limit, self.table, 0, name)
        seconds = fmean(run.seconds for run in self.runs[name])
        text = f"{self.mean(name, 'auc'):.4f}"
        text = f"**{text}**" if name == max(self.runs, key=lambda one: self.mean(one, "auc")) else text
        return text + f" ({seconds:.0f} s)" * (seconds > _OVERRUN * self.limit)


def lines_at(limit: int) -> list[Line]:
    lines = (Line.of(table, limit) for table in TABLES)
    return [line for line in lines if line.peers and "autoctr" in line.runs]


def print_scores() -> None:
    names = ("autoctr", *RIVALS)
    row("limit", "table", "splits", "autoctr", *RIVALS.values(), "lead in AUC", "lead in logloss")
    row("---", "---", *["---:"] * (len(names) + 3))
    for limit in LIMITS:
        for place, line in enumerate(lines_at(limit)):
            leads = (line.lead(line.best_peer(metric), metric) for metric in _METRICS)
            first = f"{limit} s" * (place == 0), TITLES[line.table], len(line.runs["autoctr"])
            row(*first, *map(line.cell, names), *leads)


def print_marks() -> None:
    for limit in LIMITS:
        if lines := lines_at(limit):
            mean = fmean(line.lead(line.best_peer("auc"), "auc").gain for line in lines)
            print(f"- At {limit} s the mean lead over the best peer is {mean:+.4f}, on {len(lines)} tables.")
        for line, metric in product(lines, _METRICS):
            for peer in line.peers:
                if (lead := line.lead(peer, metric)).gain < -lead.margin:
                    print(f"  - Behind {RIVALS[peer]} on {TITLES[line.table]} in {metric}: {lead}.")
    for line in (Line.of(table, LIMITS[-1]) for table in LARGE_TABLES):
        if line.peers:
            mark = line.mean(peer := line.best_peer("auc"), "auc")
            ours = filter(None, (stored(limit, line.table, 0, "autoctr") for limit in limits_run()))
            first = min((run.seconds for run in ours if scores(run)["auc"] >= mark), default=None)
            when = f"reached in {first:.0f} s" if first else "not reached"
            print(f"- On {TITLES[line.table]}, the {mark:.4f} of {RIVALS[peer]} is {when}.")


def print_every_run() -> None:
    metrics = ("auc", "logloss", "predicted_over_observed", "group_auc")
    row("table", "split", "contender", "limit", "seconds", "peak GB", "trials", *metrics)
    row("---", "---:", "---", *["---:"] * 8)
    for table, split, name, limit in product((*TABLES, *LONG_LOGS), range(SPLITS), CONTENDERS, limits_run()):
        if run := stored(limit, table, split, name):
            found, costs = scores(run), (f"{run.seconds:.0f}", f"{run.peak_gb:.1f}", run.trials or "")
            row(
                table, split, name, limit, *costs, *(f"{found[m]:.4f}" if m in found else "" for m in metrics)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--every-run", action="store_true", help="with memory, trials and more metrics")
    if parser.parse_args().every_run:
        print_every_run()
    else:
        print_scores()
        print()
        print_marks()


if __name__ == "__main__":
    main()
