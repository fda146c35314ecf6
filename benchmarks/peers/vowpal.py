"""One run of Vowpal Wabbit, in its own environment: vowpal.py FOLDER OPTIONS.

Trains from the cache of FOLDER/train.vw, prints the seconds, and writes valid.txt and test.txt.
"""

import os
import sys
import time
from pathlib import Path

from vowpalwabbit import Workspace


def run(options: str) -> None:
    workspace = Workspace(f"--quiet {options}")
    workspace.finish()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    train = "--data train.vw --cache_file train.cache --loss_function logistic --holdout_off -b 22"
    if not Path("train.cache").exists():
        run(train)
    started = time.perf_counter()
    run(f"{train} {sys.argv[2]} -f model --predict_only_model")
    print(time.perf_counter() - started)
    for part in ("valid", "test"):
        run(f"-t -i model --data {part}.vw -p {part}.txt")
