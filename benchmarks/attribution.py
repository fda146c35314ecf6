"""Where a search's test AUC comes from, by adding one part after another to untuned trees.

    python -m benchmarks.attribution SAMPLES ORIGINALS [--seconds 60]

It uses the yardstick's searches of the first split, with and without derived inputs, and runs those that
are missing. Parts overlap, so another order would give other shares.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

import autoctr
from autoctr.study.storage.folder import StudyFolder
from benchmarks.markdown import row
from benchmarks.splits import TABLES, TITLES
from benchmarks.yardstick import folder_of, run, section_of, stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="as for benchmarks.yardstick")
    parser.add_argument("originals", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    row("table", "untuned `gbdt`", "search over models", "inputs", "blend and refit", "winner")
    row("---", *["---:"] * 5)
    gains = []
    for table in arguments.tables:
        section = section_of(table, arguments.samples, arguments.originals, 0)
        aucs = [autoctr.train({"model": "gbdt", "data": section}).metrics["test"]["auc"]]
        for name in ("autoctr_plain", "autoctr"):
            folder = folder_of(arguments.seconds, table, 0, name)
            if not stored(arguments.seconds, table, 0, name):
                run(name, section, arguments.seconds, folder)
            chosen = StudyFolder.open(folder / "study").record.summary
            aucs.append(chosen.single["test"]["auc"])
        aucs.append(chosen.best["test"]["auc"])
        gains.append([later - earlier for earlier, later in pairwise(aucs)])
        row(TITLES[table], f"{aucs[0]:.4f}", *(f"{gain:+.4f}" for gain in gains[-1]), f"{aucs[-1]:.4f}")
    row("median", "", *(f"{gain:+.4f}" for gain in np.median(gains, axis=0)), "")


if __name__ == "__main__":
    main()
