"""Real `autoctr` processes for tests of faults. They are forked from a server that has done the imports."""

import importlib
import multiprocessing
import os
import pkgutil
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from optuna.trial import TrialState

from autoctr.cli import main
from autoctr.config.document import dump_yaml
from autoctr.errors import AutoCTRError
from autoctr.study.storage.folder import StudyFolder
from tests.logs import simulated_frame

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.study.warm_up"])
_PATIENCE = 120  # seconds; reached only when a test fails
TRAIN = {"epochs": 2, "batch_size": 256, "learning_rate": {"float": [5e-3, 0.05], "log": True}}
PLAIN = {"baselines": [], "seeds": 1, "ensemble": False, "pruner": "none", "finish": "none"}
REPORT = "autoctr.api.report.report_search"


def do_nothing(*_):
    return None


def until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return answer


def _dying(function, call):
    calls = 0

    def wrapper(*arguments, **keywords):
        nonlocal calls
        calls += 1
        if calls == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **keywords)

    return wrapper


def _main(arguments, folder, environment, pipe, constants, dies_at):
    os.setsid()
    os.chdir(folder)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    importlib.import_module("tests.study.trouble")

    patch = pytest.MonkeyPatch()
    for name, value in constants.items():
        patch.setattr(name, value)
    if dies_at:
        name, call = dies_at
        patch.setattr(name, _dying(pkgutil.resolve_name(name), call))
    main(arguments)


class Command:
    """`dies_at` names a function and the call of it at which the process is killed."""

    def __init__(self, line, folder, *, environment=None, constants=None, dies_at=None, reports=False):
        reading, writing = _CONTEXT.Pipe(duplex=False)
        environment = {"AUTOCTR_CACHE": os.environ["AUTOCTR_CACHE"]} | (environment or {})
        constants = (constants or {}) | ({} if reports else {REPORT: do_nothing})
        self._process = _CONTEXT.Process(
            target=_main, args=(line.split(), folder, environment, writing, constants, dies_at)
        )
        self._process.start()
        writing.close()
        self.pid, self.output = self._process.pid, ""
        self._reader = threading.Thread(target=self._read, args=(reading,), daemon=True)
        self._reader.start()

    def _read(self, pipe):
        with pipe:
            while chunk := os.read(pipe.fileno(), 65_536):
                self.output += chunk.decode(errors="replace")

    def says(self, text):
        until(lambda: text in self.output or not self._reader.is_alive())
        assert text in self.output, self.output

    def send(self, number, *, to_group=False):
        (os.killpg if to_group else os.kill)(self.pid, number)

    def ends(self, status=0):
        """Also waits for every process that it started, since they hold the pipe."""
        self._process.join(_PATIENCE)
        self._reader.join(_PATIENCE)
        assert not self._reader.is_alive(), f"a process is left behind\n{self.output}"
        assert self._process.exitcode == status and "Traceback" not in self.output, self.output
        return self.output

    def stop(self):
        if self._reader.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._process.kill()
        self._process.join()


class Bench:
    """A folder with a simulated log, a space, the study `study`, and the commands that run there."""

    def __init__(self, folder):
        self.folder, self.study, self.gate = folder, folder / "study", folder / "gate"
        self.commands = []
        self.gate.mkdir()
        simulated_frame(1000).to_csv(folder / "log.csv", index=False)
        self.write_space(self.model("wait"))

    def model(self, does):
        block = {"block": "trouble", "does": does, "gate": str(self.gate)}
        return {"embedding": {"dim": 4}, "towers": {"implicit": block}}

    def write_space(self, model, train=TRAIN, **search):
        space = {"model": model, "train": train, "search": PLAIN | search}
        (self.folder / "space.yaml").write_text(dump_yaml(space))

    def write_grid(self, *doings):
        """One config for each, tried in this order."""
        branches = {does: self.model(does) for does in doings}
        self.write_space({"one_of": branches}, TRAIN | {"learning_rate": 0.03}, sampler="grid")

    def run(self, line, **options):
        self.commands.append(Command(line, self.folder, **options))
        return self.commands[-1]

    def search(self, flags, **options):
        flags += "" if "--workers" in flags or "--cluster" in flags else " --workers 1"
        return self.run(f"search --space space.yaml --data log.csv --study study {flags}", **options)

    def hold(self, count):
        """Close the gate, and give the ids of `count` processes once they are in the middle of a trial."""
        self.close_gate()
        until(lambda: len(self.waiting()) >= count)
        return self.waiting()

    def close_gate(self):
        if not (self.gate / "closed").exists():
            for path in self.gate.iterdir():
                path.unlink()
            (self.gate / "closed").touch()

    def waiting(self):
        return [int(path.name) for path in self.gate.glob("[0-9]*")]

    def release(self):
        (self.gate / "closed").unlink()

    def trials(self, *states):
        try:
            folder = StudyFolder.open(self.study)
        except AutoCTRError:
            assert not (self.study / "study.json").exists()
            return []
        trials = folder.study.get_trials(states=states or None)
        folder.database.close()
        return trials

    def finished(self):
        return {trial.number: trial.value for trial in self.trials(TrialState.COMPLETE)}

    def check_whole(self, count):
        """`count` trials of different configs, none left running, and nothing half written."""
        trials = self.trials()
        recorded = [trial for trial in trials if trial.state != TrialState.FAIL]
        assert all(trial.state.is_finished() for trial in trials)
        assert list(Counter(str(trial.params) for trial in recorded).values()) == [1] * count
        assert not list(self.study.rglob(".partial-*"))
        assert all(path.suffix == ".lock" for path in (self.study / "live").iterdir())
        assert (self.study / "best" / "bundle.json").is_file()
        return recorded


def mapped_files(pid):
    return {Path(mapping.path) for mapping in psutil.Process(pid).memory_maps()}
