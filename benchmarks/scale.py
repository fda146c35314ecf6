"""Time and memory of encoding, training and predicting on simulated Criteo-shaped logs, beside FuxiCTR.

    python -m benchmarks.scale 1000000 10000000

Each stage is a process of its own, timed from start to exit. Memory is the peak, over the stage and its
children, of the summed RssAnon: what is resident and not a mapped file. Linux only.
"""

import argparse
import json
import os
import shutil
import sys
import sysconfig
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from benchmarks.criteo_shaped import write_log
from benchmarks.peers.environments import peer_python

HERE = Path(__file__).resolve().parent
WORK = HERE / "work" / "scale"
STAGES = ("encode", "train", "train-lazy", "predict", "fuxictr")

_SAMPLE_SECONDS = 0.05
_ENCODE = (
    "import sys; from autoctr.config.data import DataConfig; from autoctr.data.dataset import load_dataset; "
    "load_dataset(DataConfig(path=sys.argv[1], label='label'))"
)


@dataclass(frozen=True)
class Measurement:
    stage: str
    rows: int
    seconds: float
    cpu_seconds: float
    peak_gb: float
    failure: str | None


def _anonymous_bytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].partition("kB")[0] or 0)


def measure(stage: str, rows: int, command: list[object], environment: dict[str, str]) -> Measurement:
    """A stage that would leave the machine under 1 GB of memory is stopped and counts as failed."""
    output = WORK / f"{stage.replace(' ', '-')}-{rows}.log"
    peak, cpu, failure = 0, {}, None
    with output.open("w") as file:
        start = time.perf_counter()
        root = psutil.Popen(list(map(str, command)), stdout=file, stderr=file, env=environment, cwd=WORK)
        while root.poll() is None:
            resident = 0
            with suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                starved = psutil.virtual_memory().available < 1e9
                for process in family:
                    with suppress(psutil.NoSuchProcess, OSError):
                        resident += _anonymous_bytes(process)
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        if starved:
                            failure = "out of memory"
                            process.kill()
            peak = max(peak, resident)
            time.sleep(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
    if root.returncode and not failure:
        failure = f"failed, see {output.name}"
    result = Measurement(stage, rows, seconds, sum(cpu.values()), peak / 1e9, failure)
    print(_table_row(result), flush=True)
    return result


def _table_row(one: Measurement) -> str:
    outcome = f" ({one.failure})" if one.failure else ""
    figures = f"{one.seconds:.1f} | {one.cpu_seconds:.1f} | {one.peak_gb:.2f}"
    return f"| {one.stage}{outcome} | {one.rows:,} | {figures} |"


def run_size(rows: int, stages: list[str], smaller: list[Measurement]) -> list[Measurement]:
    log, scratch = WORK / f"simulated-{rows}.csv", WORK / "scratch"
    if not log.exists():
        write_log(log, rows)
    shutil.rmtree(scratch, ignore_errors=True)
    environment = {**os.environ, "AUTOCTR_CACHE": str(scratch / "cache")}
    autoctr, bundle = Path(sysconfig.get_path("scripts")) / "autoctr", scratch / "bundle"
    train = [autoctr, "train", "fm", "--data", log, "--label", "label", "--set", "train.epochs=1"]
    commands: dict[str, list[object]] = {
        "encode": [sys.executable, "-c", _ENCODE, log],
        "train": [*train, "-o", bundle],
        "train-lazy": [*train, "--set", "train.embedding_update=lazy", "-o", scratch / "lazy"],
        "predict": [autoctr, "predict", bundle, log, "-o", scratch / "scores.csv"],
    }
    with log.open("rb") as file:  # every stage finds the file in the page cache
        while file.read(1 << 24):
            pass
    results = [measure(stage, rows, commands[stage], environment) for stage in commands if stage in stages]
    if "fuxictr" in stages:
        results += run_peer(log, rows, scratch, smaller)
    shutil.rmtree(scratch, ignore_errors=True)
    return results


def run_peer(log: Path, rows: int, scratch: Path, smaller: list[Measurement]) -> list[Measurement]:
    """Each output layout on the smallest log; on larger ones, the fastest of them that finishes."""
    block_rows = {
        "fuxictr one file": 0,
        "fuxictr a part per core": rows // len(os.sched_getaffinity(0)),
        "fuxictr ten parts": rows // 10,
    }
    seconds = {one.stage: one.seconds for one in reversed(smaller)}
    script, results = HERE / "peers" / "fuxictr_preprocess.py", []
    for stage in sorted(block_rows, key=lambda stage: seconds.get(stage, 0)):
        command = [peer_python("fuxictr"), script, log, scratch / stage.replace(" ", "-"), block_rows[stage]]
        results.append(measure(stage, rows, command, dict(os.environ)))
        if smaller and not results[-1].failure:
            break
    return results


def print_ratios(results: list[Measurement]) -> None:
    done = [one for one in results if not one.failure]
    for stage in STAGES[:-1]:
        if len(own := [one for one in done if one.stage == stage]) > 1:
            rows, seconds = own[-1].rows / own[0].rows, own[-1].seconds / own[0].seconds
            print(f"{stage}: {rows:g} times the rows take {seconds:.1f} times as long")
    for ours in (one for one in done if one.stage == "encode"):
        if peers := [
            one.seconds for one in done if one.stage.startswith("fuxictr") and one.rows == ours.rows
        ]:
            ratio = min(peers) / ours.seconds
            print(f"{ours.rows:,} rows: FuxiCTR at its fastest takes {ratio:.1f} times as long to encode")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    arguments = parser.parse_args()
    if "predict" in arguments.stages and "train" not in arguments.stages:
        parser.error("the predict stage needs the train stage")
    WORK.mkdir(parents=True, exist_ok=True)
    if "fuxictr" in arguments.stages:
        peer_python("fuxictr")
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 1e9
    print(f"Simulated logs; {cores} cores, {memory:.0f} GB\n")
    print("| stage | rows | seconds | CPU seconds | peak GB |\n|---|---|---|---|---|")
    results: list[Measurement] = []
    for rows in sorted(arguments.rows):
        results += run_size(rows, arguments.stages, results)
    print()
    print_ratios(results)
    (WORK / "results.json").write_text(json.dumps([asdict(one) for one in results], indent=1))
    if any(one.failure and not one.stage.startswith("fuxictr") for one in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
