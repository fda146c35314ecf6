"""Training speed and memory on simulated rows, against FuxiCTR, DeepCTR-Torch, torch-rechub and our release.

python -m benchmarks.speed [--device cuda] [--shapes criteo frappe] [--models NAME ...]
python -m benchmarks.speed --shapes movielens --models dcn_v3 me_dcn --peers release
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import torch

from autoctr.learners.hardware import has_native_bf16
from benchmarks.markdown import row
from benchmarks.peers.environments import last_release, peer_python
from benchmarks.speed.cases import MODELS, SHAPES, Case
from benchmarks.tables import WORK

PEERS = {"fuxictr": "FuxiCTR", "deepctr": "DeepCTR", "rechub": "rechub"}
_LACKING = {"dcn_v3": set(PEERS), "me_dcn": set(PEERS), "ffm": {"deepctr"}}
_WITHOUT_FLOOR = ("fm", "ffm", "autoint")  # their work is not in matrix products
_STEPS = {"criteo": 5, "frappe": 15, "movielens": 289}  # in an epoch
_FEWER_STEPS = {"fibinet": 5, "ffm": 5, "xdeepfm": 2}  # divisors, for the slow models
_GPU_STEPS = 60
_ROUNDS, _SLOW_SECONDS = 3, 15  # a contender whose epoch takes longer than that gets no second one
_PARAMETER_TOLERANCE = 0.03  # some peers add a small matrix or a norm
Figures = dict[str, float]


class Worker:
    def __init__(self, contender: str, python: Path | str) -> None:
        self.log = WORK / f"speed-{contender}.log"
        with self.log.open("w") as log:
            command = [python, "-m", "benchmarks.speed.worker", contender]
            command += [last_release()] if contender == "release" else []
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )

    def answer(self) -> bytes:
        assert self.process.stdout
        return self.process.stdout.readline() or sys.exit(
            f"A contender failed:\n{self.log.read_text()[-2000:]}"
        )

    def ask(self, line: str) -> bytes:
        assert self.process.stdin
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        return self.answer()


def race(case: Case, workers: dict[str, Worker]) -> dict[str, Figures]:
    """The contenders take turns at an epoch, and each one's quickest counts."""
    best: dict[str, Figures] = {}
    for _ in range(_ROUNDS):
        for name, worker in workers.items():
            earlier = best.get(name)
            if earlier is None or earlier["seconds"] < _SLOW_SECONDS:
                best[name] = latest = json.loads(worker.ask(json.dumps(asdict(case))))
                latest["seconds"] = min(latest["seconds"], (earlier or latest)["seconds"])
    for name, worker in workers.items():
        worker.ask("")
        theirs, ours = best[name]["parameters"], best["float32"]["parameters"]
        if (name, case.model) == ("rechub", "ffm"):  # it also keeps an unused vector for a field and itself
            theirs *= 1 - 1 / len(case.sizes)
        if abs(theirs / ours - 1) > _PARAMETER_TOLERANCE:
            sys.exit(f"{name}'s {case.model} has {theirs:,} parameters, and ours {ours:,}.")
    return best


def show(case: Case, figures: dict[str, Figures], contenders: list[str]) -> None:
    speed = {name: case.steps * case.batch / one["seconds"] for name, one in figures.items()}
    ours = [name for name in contenders if name in ("float32", "bf16")]
    peers = [speed[name] for name in PEERS if name in speed]

    def lead(over: float | None) -> str:
        return ", ".join(f"{speed[name] / over:.1f}×" for name in ours) if over else ""

    cells = [
        f"{speed[name] / 1000:,.{2 if speed[name] < 1000 else 1 if speed[name] < 1e5 else 0}f} "
        f"({figures[name]['peak'] / 1e9:.1f})"
        if name in speed
        else ""
        for name in contenders
    ]
    floor = f"{speed['float32'] / speed['floor']:.0%}" if "floor" in speed else ""
    leads = map(lead, (speed.get("fuxictr"), max(peers, default=None), speed.get("release")))
    row(f"`{case.model}`", *cells, *leads, floor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["criteo", "frappe"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--peers", nargs="*", choices=[*PEERS, "release"], default=list(PEERS))
    parser.add_argument("--steps", type=int, help="in an epoch, for a quick trial")
    parser.add_argument("--installed", action="store_true", help="the peers are in this environment already")
    arguments = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    ours = ["float32", "bf16"] if has_native_bf16(torch.device(arguments.device)) else ["float32"]
    pythons = dict.fromkeys([*ours, "floor"], sys.executable)
    pythons |= {
        name: sys.executable if arguments.installed or name not in PEERS else peer_python(name)
        for name in arguments.peers
    }
    workers = {name: Worker(name, python) for name, python in pythons.items()}
    for worker in workers.values():
        worker.answer()  # its imports are done
    contenders = [*ours, *arguments.peers]
    for shape in arguments.shapes:
        print(f"\nThe {shape} shape: thousands of rows a second (peak GB).\n")
        names = [PEERS.get(name, f"autoctr, {name}") for name in contenders]
        row(
            "model",
            *names,
            "over FuxiCTR",
            "over the fastest peer",
            "over the release",
            "of the floor's speed",
        )
        row("---", *["---:"] * (len(names) + 4))
        for model in arguments.models:
            steps = _GPU_STEPS if arguments.device == "cuda" else _STEPS[shape] // _FEWER_STEPS.get(model, 1)
            absent = _LACKING.get(model, set()) | ({"floor"} if model in _WITHOUT_FLOOR else set())
            absent |= set(PEERS) if shape == "movielens" else set()  # their models here take no list
            case = Case(shape, model, arguments.steps or steps, arguments.device)
            show(
                case,
                race(case, {name: one for name, one in workers.items() if name not in absent}),
                contenders,
            )


if __name__ == "__main__":
    main()
