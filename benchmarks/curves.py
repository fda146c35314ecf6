"""Test AUC against time on each table's first split, from the runs that `benchmarks.yardstick` has kept.

python -m benchmarks.curves docs/curves.svg
"""

import argparse
import json
import subprocess
from pathlib import Path

from benchmarks.peers.environments import peer_python
from benchmarks.splits import TABLES, TITLES
from benchmarks.standings import scores
from benchmarks.yardstick import RIVALS, limits_run, stored


def curve(table: str, contender: str) -> list[tuple[float, float]]:
    """Seconds from start to exit, and the test AUC."""
    runs = (stored(limit, table, 0, contender) for limit in limits_run())
    return sorted({(float(run.seconds), scores(run)["auc"]) for run in runs if run})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path, help="an image file")
    output, titles = parser.parse_args().output, {"autoctr": "autoctr"} | RIVALS
    panels = {TITLES[table]: {titles[name]: curve(table, name) for name in titles} for table in TABLES}
    script = Path(__file__).with_name("curves_plot.py")
    command = [peer_python("matplotlib"), script, output]
    subprocess.run(command, input=json.dumps(panels), text=True, check=True)


if __name__ == "__main__":
    main()
