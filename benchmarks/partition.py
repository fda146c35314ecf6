"""Searches across network namespaces, with PostgreSQL and Dask, while one worker's network is cut off.

python -m benchmarks.partition [--cases dask-training worker-writing ...] [--cut 90]

It needs Linux, root, `ip` and PostgreSQL. Each case has three machines on a bridge, all in namespaces of its
own with no route to anywhere else: the head (PostgreSQL, Dask's scheduler and the search), a steady Dask
worker, and the victim. That is a Dask worker or an `autoctr worker`, and it is cut off while it is

  training  a trial,
  drawing   one: it holds the trial lock, and has chosen the next config but not yet stored it, or
  writing   one: it holds the trial lock and, inside a transaction, PostgreSQL's lock on the study.

Packets are dropped silently. The study's folder stays within reach. The learner only waits.
The exit status is 1 if any case goes wrong.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

import optuna
import psycopg
from sqlalchemy import Engine, event

import autoctr.cli
from autoctr.config.config import Config
from autoctr.config.document import dump_yaml
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED
from autoctr.study.storage.server import parse_storage
from benchmarks.markdown import row
from benchmarks.waiting import TRIALS_ONLY, WaitingLearner, postgres, replace_learners

CASES = ("dask-training", "worker-training", "worker-drawing", "worker-writing")
ADDRESSES = {"head": "192.0.2.1", "steady": "192.0.2.2", "victim": "192.0.2.3"}
SCHEDULER, STORAGE = f"tcp://{ADDRESSES['head']}:8786", f"postgresql://searcher@{ADDRESSES['head']}/postgres"
DASK = [sys.executable, "-m", "dask"]
AUTOCTR = [sys.executable, "-c", "from benchmarks.partition import run_autoctr; run_autoctr()"]
_TRIAL_SECONDS, _MOMENT = 4, "AUTOCTR_CUT_WHILE"
_SECONDS_TO_START, _SECONDS_TO_HANG, _SECONDS_TO_LEAVE = 300, 120, 45


def until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def dask_setup(_: object = None) -> None:
    """Run by every process of the search. The victim waits for the cut at its second such moment."""
    moment, visits = os.environ.get(_MOMENT), count(1)

    def reach(place: str) -> None:
        if place == moment and next(visits) == 2:
            Path("ready").touch()
            until(Path("cut").exists, _SECONDS_TO_START)

    def announce(kind: str, config: Config) -> None:
        with Path(kind).open("a") as file:
            file.write(f"{config.train.learning_rate}\n")
        if kind == "started":
            reach("training")

    def enqueue_trial(*arguments: Any, original: Any = optuna.Study.enqueue_trial) -> None:
        reach("drawing")
        original(*arguments)

    def after_query(_: object, __: object, statement: str, *___: object) -> None:
        if "FROM studies" in statement and "FOR UPDATE" in statement:
            reach("writing")

    replace_learners()
    WaitingLearner.seconds, WaitingLearner.announce = _TRIAL_SECONDS, staticmethod(announce)
    optuna.Study.enqueue_trial = enqueue_trial
    event.listen(Engine, "after_cursor_execute", after_query)


def run_autoctr() -> None:
    dask_setup()
    autoctr.cli.main(sys.argv[1:])


def ip(line: str) -> str:
    return subprocess.run(["ip", *line.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


class Network:
    """Nothing is added to the namespace that this runs in. `stack` removes it all."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.name = folder, f"autoctr-{uuid.uuid4().hex[:8]}"
        for machine in ("switch", *ADDRESSES):
            ip(f"netns add {self.name}-{machine}")
            stack.callback(self._remove, machine)
        switch = f"-n {self.name}-switch link"
        ip(f"{switch} add name hub up type bridge")
        for machine, address in ADDRESSES.items():
            ip(f"{switch} add name to-{machine} type veth peer name eth0 netns {self.name}-{machine}")
            ip(f"{switch} set to-{machine} master hub up")
            for line in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip(f"-n {self.name}-{machine} {line}")

    def inside(self, machine: str) -> list[str]:
        return ["ip", "netns", "exec", f"{self.name}-{machine}"]

    def start(self, machine: str, log: str, command: list[str], **variables: str) -> subprocess.Popen[bytes]:
        variables |= {
            "AUTOCTR_CACHE": str(self.folder / f"{machine}-cache"),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder / f"{machine}-dask"),
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "OMP_NUM_THREADS": "1",
        }
        with (self.folder / f"{log}.log").open("w") as output:
            options = {"cwd": self.folder, "env": os.environ | variables, "stdout": output, "stderr": output}
            return subprocess.Popen([*self.inside(machine), *command], **options)

    def start_dask_worker(self, machine: str, **variables: str) -> subprocess.Popen[bytes]:
        flags = f"--host {ADDRESSES[machine]} --nthreads 1 --no-dashboard --preload benchmarks.partition"
        return self.start(machine, machine, [*DASK, "worker", SCHEDULER, *flags.split()], **variables)

    def connect(self, machine: str, is_connected: bool) -> None:
        """The machine's own link stays up, so it is told nothing."""
        ip(f"-n {self.name}-switch link set to-{machine} {'master hub' if is_connected else 'nomaster'}")

    def processes(self, *machines: str) -> list[int]:
        return [int(pid) for one in machines for pid in ip(f"netns pids {self.name}-{one}").split()]

    def _remove(self, machine: str) -> None:
        for pid in self.processes(machine):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        ip(f"netns delete {self.name}-{machine}")


def connections(url: str) -> int:
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(client_addr) FROM pg_stat_activity").fetchone()[0]


def rates_in(file: Path) -> Counter[float]:
    return Counter(map(float, file.read_text().split()))


def run_case(case: str, cut: float, folder: Path) -> tuple[dict[str, object], dict[str, int]]:
    """What happened, and counts that must all be zero."""
    kind, moment = case.split("-")
    budget = round(cut / _TRIAL_SECONDS) + 14  # the search outlasts the cut
    space = {
        "data": {"simulated_rows": 1000},
        "model": {"preset": "dnn"},
        "train": {"learning_rate": {"choice": [n / 1000 for n in range(1, 2 * budget)]}},
        "search": TRIALS_ONLY | {"sampler": "grid"},  # two workers with the same view choose the same config
    }
    folder.mkdir(parents=True)
    (folder / "space.yaml").write_text(dump_yaml(space))
    (folder / "ended").touch()
    with ExitStack() as stack:
        network = Network(folder, stack)
        with postgres(ADDRESSES["head"], network.inside("head")) as url:
            flags = f"--host {ADDRESSES['head']} --no-dashboard --dashboard-address {ADDRESSES['head']}:0"
            services = [network.start("head", "scheduler", [*DASK, "scheduler", *flags.split()])]
            if kind == "dask":
                services.append(network.start_dask_worker("victim", **{_MOMENT: moment}))
            services.append(network.start_dask_worker("steady"))
            until(lambda: "Registered to" in (folder / "steady.log").read_text(), _SECONDS_TO_START)
            line = f"--space space.yaml --study study --trials {budget}"
            line += f" --storage {STORAGE} --cluster {SCHEDULER}"
            commands = [network.start("head", "search", [*AUTOCTR, "search", *line.split()])]
            if kind == "worker":
                command = [*AUTOCTR, "worker", "study", "--wait", "5m"]
                commands.append(network.start("victim", "victim", command, **{_MOMENT: moment}))

            until(lambda: (folder / "ready").exists() or commands[0].poll() is not None, _SECONDS_TO_START)
            assert (folder / "ready").exists(), f"{case}: the moment never came. See the logs."
            network.connect("victim", False)
            (folder / "cut").touch()
            before = rates_in(folder / "ended").total()
            time.sleep(cut)
            until(lambda: rates_in(folder / "ended").total() > before + 1, _SECONDS_TO_HANG)
            during = rates_in(folder / "ended").total() - before
            network.connect("victim", True)

            ended_so_far = -1
            while ended_so_far < (ended_so_far := rates_in(folder / "ended").total()):
                until(lambda: commands[0].poll() is not None, _SECONDS_TO_HANG)
            until(
                lambda: None not in [one.poll() for one in commands] and not connections(url),
                _SECONDS_TO_LEAVE,
            )
            faults = {"commands that failed or hung": sum(one.poll() != 0 for one in commands)}
            faults["connections left"] = connections(url)
            study = StudyFolder.open(folder / "study", parse_storage(url))
            with closing(study.database):
                trials = study.study.get_trials()
        for service in reversed(services):
            service.terminate()
            until(lambda service=service: service.poll() is not None, _SECONDS_TO_LEAVE)
        until(lambda: not network.processes(*ADDRESSES), _SECONDS_TO_LEAVE)
        faults["processes left"] = len(network.processes(*ADDRESSES))

    started, ended = rates_in(folder / "started"), rates_in(folder / "ended")
    recorded = Counter(one.params["train.learning_rate"] for one in trials if one.state in RECORDED)
    faults |= {
        "stalled by the cut": int(during <= 1),  # one trial may have been running already
        "lost": len(started.keys() - recorded.keys()),
        "run twice": sum(times > 1 for times in (ended | recorded).values()),
        "off the budget": abs(recorded.total() - budget),
    }
    facts = {"trials": recorded.total(), "ended during the cut": during}
    facts |= {"begun again": (started - ended).total(), "discarded": len(trials) - recorded.total()}
    return facts, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="they run side by side")
    parser.add_argument("--cut", type=float, default=90, help="seconds, or until the others go on")
    parser.add_argument("--logs", type=Path, help="a new folder in which to keep the logs and studies")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(CASES)) as pool:
        folder = (arguments.logs or Path(scratch)).absolute()
        results = list(pool.map(lambda case: run_case(case, arguments.cut, folder / case), arguments.cases))
    row("", *arguments.cases)
    row("---", *["---:"] * len(results))
    columns = [facts | faults for facts, faults in results]
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
    sys.exit(any(any(faults.values()) for _, faults in results))


if __name__ == "__main__":
    main()
