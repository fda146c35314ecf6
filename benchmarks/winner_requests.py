"""How long the winners of the yardstick's searches take to rank 200 candidates, on one thread.

    python -m benchmarks.winner_requests --seconds 60

Each winner is exported and served by the version that found it. The candidates are test rows.
"""

import argparse
import subprocess
import sys

from benchmarks.markdown import row
from benchmarks.splits import TABLES
from benchmarks.tables import WORK
from benchmarks.yardstick import environment_of, folder_of

_TIMING = """
import csv, itertools, statistics, sys, time, warnings
import autoctr

warnings.simplefilter("ignore")
autoctr.export_onnx("study/best", "export")
scorer, rows, seconds = autoctr.Scorer("export"), csv.DictReader(open(sys.argv[1])), []
while len(candidates := list(itertools.islice(rows, 200))) == 200 and len(seconds) < 100:
    candidates = [{name: one[name] for name in scorer.fields} for one in candidates]
    started = time.perf_counter()
    scorer.rank({}, candidates)
    seconds.append(time.perf_counter() - started)
print(1000 * statistics.median(seconds))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=60)
    limit = parser.parse_args().seconds
    row("table", "autoctr, ms", "the release, ms", "ratio")
    row("---", *["---:"] * 3)
    for table in TABLES:
        folders = {name: folder_of(limit, table, 0, name) for name in ("autoctr", "release")}
        if all((folder / "run.npz").exists() for folder in folders.values()):
            command = [sys.executable, "-c", _TIMING, str(WORK / f"{table}_0_test.csv")]
            ours, theirs = (
                float(subprocess.check_output(command, cwd=folder, env=environment_of(name)))
                for name, folder in folders.items()
            )
            row(table, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
