"""The six design questions of `dcn_family` on MovieLens-1M: a short search, and then `autoctr ablate`.

    python -m benchmarks.choices SAMPLES ORIGINALS [--search 3m] [--time 20m] [--workers 2]

The study is in benchmarks/work/choices/, so a stopped benchmark resumes, and running it again adds `--time`
to the answers that are still open.
"""

import argparse
import time
from pathlib import Path

import autoctr
from autoctr.study.storage.folder import StudyFolder
from benchmarks.markdown import row
from benchmarks.tables import WORK
from benchmarks.yardstick import section_of

TRIALS_ONLY = {"baselines": [], "finalists": 1, "seeds": 1, "ensemble": False, "finish": "none"}


def print_answers(found: autoctr.Ablation) -> None:
    row("choice", "compared in", "each option against the leader (seconds a run)", "seeds", "answer")
    row("---", "---", "---", "---:", "---")
    for answer in found.choices:
        scored = [one for one in answer.options if one.score is not None]
        cells = [f"{one.name} {one.difference or f'{one.score:.4f}'} ({one.seconds:.0f})" for one in scored]
        seeds = max((one.seeds for one in scored), default=0)
        row(answer.name, answer.setting, "; ".join(cells), seeds, answer.summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="as for benchmarks.yardstick")
    parser.add_argument("originals", type=Path)
    parser.add_argument("--search", default="3m", help="the time of the search")
    parser.add_argument("--time", default="20m", help="the time of the ablation")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    study, shared = WORK / "choices", {"workers": arguments.workers, "verbose": True}
    if not ((study / "study.json").exists() and StudyFolder.open(study).best_model()):
        data = section_of("movielens_1m", arguments.samples, arguments.originals, 0)
        space = {"extends": "dcn_family", "data": data, "search": TRIALS_ONLY}
        autoctr.search(space, study=study, time=arguments.search, **shared)
    started = time.monotonic()
    found = autoctr.ablate(study, time=arguments.time, **shared)
    print(f"\nStopped after {(time.monotonic() - started) / 60:.1f} minutes: {found.stopped}.\n")
    print_answers(found)


if __name__ == "__main__":
    main()
