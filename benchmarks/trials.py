"""What the yardstick's searches did: their trials, and whether the sampler beat the starts.

    python -m benchmarks.trials --seconds 240

The best start and the best trial are chosen on validation rows, then trained again to be scored on test rows.
"""

import argparse
from itertools import product

import autoctr
from autoctr.space.load import load_space
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry, ranked
from benchmarks.markdown import row
from benchmarks.splits import SPLITS, TABLES
from benchmarks.yardstick import folder_of


def scores(trial: Entry) -> str:
    test = autoctr.train(trial.config).metrics["test"]
    return f"{trial.valid['auc']:.4f}; {test['auc']:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=240)
    seconds = parser.parse_args().seconds
    starts = {one.name for one in load_space("auto").search.start_from}
    row("table", "the release's trials", "trials", "best trial", "its AUC, valid; test", "the best start's")
    row("---", "---:", "---:", "---", "---:", "---:")
    for table, split in product(TABLES, range(SPLITS)):
        earlier, ours = (folder_of(seconds, table, split, name) for name in ("release", "autoctr"))
        if not (ours / "run.npz").exists():
            continue
        before = len(StudyFolder.open(earlier / "study").trials()) if (earlier / "run.npz").exists() else ""
        trials = StudyFolder.open(ours / "study").trials()
        best, *_ = leaders = ranked(trials, "auc")
        start = next(one for one in leaders if one.name in starts and (one.trial or 0) < len(starts))
        row(table, str(before), str(len(trials)), f"{best.trial}: {best.name}", scores(best), scores(start))


if __name__ == "__main__":
    main()
