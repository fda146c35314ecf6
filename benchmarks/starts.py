"""Chooses the starts of the space `auto` from a pool, by validation AUC on all comparison tables.

    python -m benchmarks.starts SAMPLES ORIGINALS

Each start is the one that most lowers the mean regret for its seconds. A table's regret is the pool's best
AUC less that of the best start so far. Choosing again without each table shows how well it carries over.
"""

import numpy as np

from autoctr.config.document import dump_yaml
from benchmarks.candidates import POOL, Scores

_STARTS = 7


def choose(aucs: np.ndarray, seconds: np.ndarray) -> list[int]:
    """Both are [candidates, tables]. Seconds count by their root, or only the very cheapest would win."""
    costs = np.sqrt((seconds / np.median(seconds, axis=0)).mean(1))
    chosen, reached = [], np.median(aucs, axis=0)
    while len(chosen) < _STARTS:
        gains = np.maximum(aucs - reached, 0).mean(1) / costs
        if not gains.any():
            break
        chosen.append(int(gains.argmax()))
        reached = np.maximum(reached, aucs[chosen[-1]])
    return chosen


def main() -> None:
    scores, names = Scores(__doc__), list(POOL)
    measured = [[scores.of(scores.config(name, table), table) for name in names] for table in scores.tables]
    aucs, seconds = np.array(measured).T
    print("| candidate |", " | ".join(scores.tables), "|\n|---|" + "---:|" * len(scores.tables))
    for name, row in zip(names, zip(*measured, strict=True), strict=True):
        print(f"| {name} |", " | ".join(f"{one.auc:.4f}, {one.seconds:.1f} s" for one in row), "|")
    regrets = []
    for table in range(len(scores.tables)):
        without = choose(np.delete(aucs, table, 1), np.delete(seconds, table, 1))
        regrets.append(aucs[:, table].max() - aucs[without, table].max())
    print(
        "| regret of the starts chosen without this table |", " | ".join(f"{r:.4f}" for r in regrets), "|\n"
    )
    print(dump_yaml({"start_from": [{names[one]: POOL[names[one]]} for one in choose(aucs, seconds)]}))


if __name__ == "__main__":
    main()
