"""The time to train on one label, beside the first release, which knew no more than one.

    python -m benchmarks.single_label

Both train the same config on the same simulated rows. They take turns, and each one's quickest run counts.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.frappe import row
from benchmarks.peers.environments import first_release

_NETWORK = {"epochs": 2, "batch_size": 512}
CONFIGS = {
    "fm": {"model": "fm", "train": _NETWORK},
    "dcn_v2": {"model": "dcn_v2", "train": _NETWORK},
    "gbdt": {"model": {"preset": "gbdt", "rounds": 40, "patience": 40}},
}
_ROWS, _TURNS = 60_000, 2
_TIMED = """
import json, sys, time, autoctr

def seconds(config):
    started = time.perf_counter()
    autoctr.train(config)
    return time.perf_counter() - started

# The first run of each encodes the rows and loads the code, so it is never the quickest.
print(json.dumps([min(seconds(config) for _ in range(2)) for config in json.loads(sys.argv[1])]))
"""


def seconds_in(checkout: Path) -> list[float]:
    configs = [config | {"data": {"simulated_rows": _ROWS}} for config in CONFIGS.values()]
    command, environment = [sys.executable, "-c", _TIMED, json.dumps(configs)], {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, cwd=checkout, env=os.environ | environment))


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    checkouts = first_release(), Path(__file__).resolve().parents[1]
    turns = [[seconds_in(checkout) for checkout in checkouts] for _ in range(_TURNS)]
    row("model", "first release, s", "now, s", "ratio")
    row("---", *["---:"] * 3)
    for place, name in enumerate(CONFIGS):
        before, now = (min(turn[version][place] for turn in turns) for version in range(2))
        row(f"`{name}`", f"{before:.2f}", f"{now:.2f}", f"{now / before:.2f}")


if __name__ == "__main__":
    main()
