"""A search of many small trials that is killed again and again, with the dashboard open.

python -m benchmarks.soak [--trials 500] [--workers 4] [--kills 30] [--search-kills 3]
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import mean, median
from urllib.request import ProxyHandler, build_opener

import psutil
from optuna.trial import FrozenTrial, TrialState

import autoctr
from autoctr.config.document import dump_yaml
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED
from benchmarks.markdown import row

AUTOCTR = [sys.executable, "-m", "autoctr"]
SPACE = {
    "data": {"simulated_rows": 3000},
    "model": {
        "embedding": {"dim": {"choice": [4, 8]}},
        "towers": {"implicit": {"block": "mlp", "width": {"int": [8, 64]}, "depth": {"int": [1, 2]}}},
    },
    "train": {
        "epochs": 3,
        "batch_size": 256,
        "learning_rate": {"float": [1e-3, 0.05], "log": True},
        "embedding_l2": {"float": [1e-6, 0.1], "log": True},
    },
    "search": {"baselines": [], "seeds": 1},
}


class Soak:
    """Knows of progress only what the search prints and the dashboard serves."""

    def __init__(self, folder: Path, trials: int, workers: int) -> None:
        self.study, self.log = folder / "study", folder / "log.txt"
        (folder / "space.yaml").write_text(dump_yaml(SPACE))
        flags = ["--space", folder / "space.yaml", "--study", self.study, "--trials", trials]
        self.command = [*AUTOCTR, "search", *map(str, flags), "--workers", str(workers)]
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.dashboard: subprocess.Popen[bytes] | None = None
        self.served: dict[int, float] = {}
        self.refreshes, self.refreshed = 0, 0.0
        self.processes: set[psutil.Process] = set()
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.search = psutil.Popen(self.command, stdout=log, stderr=log)

    def told(self) -> set[int]:
        return set(
            map(int, re.findall(r"(?m)^trial (\d+) +(?:finished|pruned|failed)", self.log.read_text()))
        )

    def workers(self) -> list[psutil.Process]:
        found = []
        for child in self.search.children():
            self.processes.add(child)
            with suppress(psutil.Error):
                found += [child] if "--process-name" in child.cmdline() else []
        return sorted(found, key=psutil.Process.create_time)

    def run_until(self, trials: float) -> None:
        while len(self.told()) < trials and self.search.poll() is None:
            time.sleep(0.1)
            if not self.dashboard and (self.study / "study.json").exists():
                command = [*AUTOCTR, "dashboard", str(self.study), "--port", str(self.port)]
                self.dashboard = subprocess.Popen(
                    command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
            if time.monotonic() - self.refreshed > 10:  # as an open page does
                self.refresh()

    def refresh(self) -> None:
        address = f"http://127.0.0.1:{self.port}/api/studies/1"
        with suppress(OSError), build_opener(ProxyHandler({})).open(address) as answer:
            trials = json.load(answer)["trials"]
            self.served |= {one["number"]: one["values"][0] for one in trials if one["state"] == "Complete"}
            self.refreshes += 1
        self.refreshed = time.monotonic()

    def kill_search(self) -> None:
        self.workers()
        self.search.kill()
        self.search.wait()
        self.start()

    def memory(self) -> list[float]:
        """Resident megabytes of the search and of its oldest worker, which is never killed."""
        return [process.memory_info().rss / 1e6 for process in (self.search, self.workers()[0])]

    def close(self) -> None:
        if self.search.poll() is None:
            self.search.kill()
        if self.dashboard:
            self.dashboard.terminate()
            self.dashboard.wait()


def overheads(trials: list[FrozenTrial]) -> list[float]:
    """For each trial, the time since its worker's last one ended that did not go to training. In order."""
    by_worker = defaultdict(list)
    for trial in trials:
        by_worker[trial.user_attrs["worker"]].append(trial)
    spent = {
        trial.number: (trial.datetime_complete - before.datetime_complete).total_seconds()
        - trial.user_attrs["seconds"]
        for own in by_worker.values()
        for before, trial in pairwise(own)
    }
    return [spent[number] for number in sorted(spent)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--workers", type=int, default=4, help="at least 2")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--search-kills", type=int, default=3, help="how many of them hit the whole search")
    arguments = parser.parse_args()
    random, count, started = Random(0), arguments.trials, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), count, arguments.workers)
        try:
            # Kills of the search come first, so that memory is followed in one process afterwards.
            for moment in sorted(random.uniform(1, 0.1 * count) for _ in range(arguments.search_kills)):
                soak.run_until(max(moment, len(soak.told()) + 1))
                time.sleep(random.random() / 2)
                soak.kill_search()
            soak.run_until(max(0.15 * count, len(soak.told()) + 2 * arguments.workers))
            first, memory_before = len(soak.told()), soak.memory()
            kills = arguments.search_kills
            for moment in sorted(random.uniform(first, 0.9 * count) for _ in range(arguments.kills - kills)):
                soak.run_until(moment)
                while not (victims := soak.workers()[1:]):
                    time.sleep(0.05)
                random.choice(victims).kill()
                kills += 1
                time.sleep(0.1)
            soak.run_until(0.97 * count)
            last, memory_after = len(soak.told()), soak.memory()
            soak.run_until(float("inf"))
        finally:
            soak.close()
        assert soak.search.returncode == 0, soak.log.read_text()[-2000:]
        seconds = time.monotonic() - started
        autoctr.load(soak.study / "best")
        trials, told = StudyFolder.open(soak.study).study.get_trials(), soak.told()

    settled = [trial for trial in trials if trial.state in RECORDED]
    values, configs = {one.number: one.value for one in settled}, Counter(str(one.params) for one in settled)
    hit = [one for one in trials if one.state == TrialState.FAIL and "config" in one.user_attrs]
    lost = (told - values.keys()) | {
        number for number, value in soak.served.items() if values.get(number) != value
    }
    spent = overheads([one for one in settled if one.user_attrs["outcome"] != "failed"])
    tenth = max(len(spent) // 10, 1)
    time.sleep(2)
    left = [one for one in soak.processes if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
    row("measure", "result")
    row("---", "---:")
    row("trials, workers, kills", f"{len(settled)}, {arguments.workers}, {kills}")
    row("wall time, dashboard refreshes", f"{seconds:.0f} s, {soak.refreshes}")
    row("finished trials lost", len(lost))
    row("trials run twice", sum(runs > 1 for runs in configs.values()))
    row("trials hit by a kill, and retried", f"{len(hit)}, {sum(str(one.params) in configs for one in hit)}")
    row("retries that were killed too", sum(one.user_attrs["outcome"] == "failed" for one in settled))
    row("processes left behind", len(left))
    for name, before, after in zip(("the search", "a worker"), memory_before, memory_after, strict=True):
        row(f"memory of {name} at trials {first} and {last}", f"{before:.0f} MB, {after:.0f} MB")
    row("training, median a trial", f"{1000 * median(one.user_attrs['seconds'] for one in settled):.0f} ms")
    row("overhead a trial: median, mean", f"{1000 * median(spent):.0f} ms, {1000 * mean(spent):.0f} ms")
    ends = (f"{1000 * median(part):.0f} ms" for part in (spent[:tenth], spent[-tenth:]))
    row("median overhead in the first and last tenth", ", ".join(ends))


if __name__ == "__main__":
    main()
