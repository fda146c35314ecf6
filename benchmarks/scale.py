"""Time and memory of every command on simulated Criteo-shaped logs, beside the last release and FuxiCTR.

    python -m benchmarks.scale 1000000 10000000

`encode` begins with an empty cache, and later stages find the log there. `from` and `evaluate` take a later
log of the same size. Each release's `predict` scores at most a million rows with the winner of its own
`search`. A stopped run resumes; delete benchmarks/work/scale to begin anew.

Each stage is a process of its own, timed from start to exit. Memory leaves out mapped files. Linux only.
"""

import argparse
import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from autoctr.data.parsing import compiled
from autoctr.files import replacing
from benchmarks.criteo_shaped import write_log
from benchmarks.peers.environments import compile_kernels, last_release, peer_python
from benchmarks.processes import measured, megabytes

HERE = Path(__file__).resolve().parent
WORK = HERE / "work" / "scale"
RESULTS = WORK / "results.json"
# Each stage, with the one whose output it needs.
STAGES = {
    "encode": None,
    "inspect": "encode",
    "train": "encode",
    "from": "train",
    "evaluate": "train",
    "search": "encode",
    "report": "search",
    "predict": "search",
    "onnx": "search",
    "scorer": "onnx",
    "release-encode": None,
    "release-search": "release-encode",
    "release-predict": "release-search",
    "fuxictr": None,
}

_PREDICTED_ROWS = 1_000_000
_ENCODE = (
    "import sys; from autoctr.config.data import DataConfig; from autoctr.data.dataset import load_dataset; "
    "load_dataset(DataConfig(path=sys.argv[1], label='label'))"
)
_OPEN_SCORER = "import sys, autoctr; autoctr.Scorer(sys.argv[1])"


@dataclass(frozen=True)
class Measurement:
    stage: str
    rows: int
    seconds: float
    peak_gb: float
    failure: str | None
    written_mb: float = 0  # the size of its cache or model


def measure(
    stage: str, rows: int, command: list[object], environment: dict[str, str], written: Path | None = None
) -> Measurement:
    output = WORK / f"{stage.replace(' ', '-')}-{rows}.log"
    with output.open("w") as file:
        used = measured(command, stdout=file, stderr=file, env=environment, cwd=WORK)
    failure = f"failed, see {output.name}" if used.status else None
    result = Measurement(
        stage, rows, used.seconds, used.peak_gb, failure, megabytes(written) if written else 0
    )
    print(_table_row(result), flush=True)
    return result


def _table_row(one: Measurement) -> str:
    outcome = f" ({one.failure})" if one.failure else ""
    figures = f"{one.seconds:.1f} | {one.peak_gb:.2f} | {one.written_mb:,.0f}"
    return f"| {one.stage}{outcome} | {one.rows:,} | {figures} |"


def _log(name: str, rows: int, seed: int, span: tuple[float, float]) -> Path:
    if not (path := WORK / f"{name}-{rows}.csv").exists():
        write_log(path, rows, seed, span)
    with path.open("rb") as file:  # every stage finds the file in the page cache
        while file.read(1 << 24):
            pass
    return path


def run_stage(stage: str, rows: int, scratch: Path, search_time: str) -> Measurement:
    name, is_release = stage.removeprefix("release-"), stage.startswith("release-")
    own, log = scratch / ("release" if is_release else "ours"), _log("simulated", rows, 0, (0, 1))
    cache, bundle, study, export = (own / one for one in ("cache", "bundle", "study", "export"))
    later_rows = {"from": rows, "evaluate": rows, "predict": min(rows, _PREDICTED_ROWS)}.get(name)
    later = later_rows and _log("later", later_rows, 1, (1, 1.1))
    autoctr, data = [sys.executable, "-m", "autoctr"], ["--data", log, "--label", "label"]
    train = [*autoctr, "train", "fm", *data, "--set", "train.epochs=1", "--set", "train.optimizer=adagrad"]
    command, written = {
        "encode": ([sys.executable, "-c", _ENCODE, log], cache),
        "inspect": ([*autoctr, "inspect", *data], None),
        "train": ([*train, "-o", bundle], bundle),
        "from": ([*autoctr, "train", "--from", bundle, "--data", later, "-o", own / "next"], own / "next"),
        "evaluate": ([*autoctr, "evaluate", bundle, later], None),
        "search": ([*autoctr, "search", *data, "--time", search_time, "--study", study], study / "best"),
        "report": ([*autoctr, "report", study], None),
        "predict": ([*autoctr, "predict", study / "best", later, "-o", own / "scores.csv"], None),
        "onnx": ([*autoctr, "onnx", study / "best", "-o", export], export),
        "scorer": ([sys.executable, "-c", _OPEN_SCORER, export], None),
    }[name]
    if written:  # a stopped run may have left it
        shutil.rmtree(study if name == "search" else written, ignore_errors=True)
    source = last_release() if is_release else HERE.parent
    environment = {**os.environ, "AUTOCTR_CACHE": str(cache), "PYTHONPATH": str(source)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    return measure(stage, rows, command, environment, written)


def run_size(rows: int, stages: list[str], search_time: str, results: list[Measurement]) -> None:
    """Adds to `results`. What the stages wrote is removed once all of them have succeeded."""
    scratch = WORK / f"scratch-{rows}"

    def is_done(stage: str) -> bool:
        return any(one.rows == rows and one.stage.split()[0] == stage and not one.failure for one in results)

    def run(stage: str) -> None:
        if (needed := STAGES[stage]) and not (scratch / f"{needed}.done").exists():
            run(needed)
        if stage == "fuxictr":
            smaller = [one for one in results if one.rows < rows and one.stage.startswith(stage)]
            new = run_peer(_log("simulated", rows, 0, (0, 1)), rows, scratch, smaller)
        else:
            new = [run_stage(stage, rows, scratch, search_time)]
        results[:] = [one for one in results if (one.rows, one.stage.split()[0]) != (rows, stage)] + new
        with replacing(RESULTS) as partial:
            partial.write_text(json.dumps([asdict(one) for one in results], indent=1))
        if is_done(stage):
            (scratch / f"{stage}.done").touch()

    scratch.mkdir(exist_ok=True)
    for stage in STAGES:
        if stage in stages and not is_done(stage):
            run(stage)
    if all(map(is_done, stages)):
        shutil.rmtree(scratch)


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
    done = sorted((one for one in results if not one.failure), key=lambda one: one.rows)
    for stage in STAGES:
        if len(own := [one for one in done if one.stage == stage]) > 1 and not stage.endswith("search"):
            rows, seconds = own[-1].rows / own[0].rows, own[-1].seconds / own[0].seconds
            print(f"{stage}: {rows:g} times the rows take {seconds:.1f} times as long")
    taken = {(one.stage, one.rows): one.seconds for one in done}
    for (stage, rows), seconds in taken.items():
        if stage != "search" and (earlier := taken.get((f"release-{stage}", rows))):
            print(f"{rows:,} rows: {stage} is {earlier / seconds:.1f} times as fast as the release's")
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
    parser.add_argument("--stages", nargs="+", choices=list(STAGES), default=list(STAGES))
    parser.add_argument("--search-time", default="5m")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if "fuxictr" in arguments.stages:
        peer_python("fuxictr")
    compile_kernels(HERE.parent)  # as after the first use of an install
    compiled.load()
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 1e9
    print(f"Simulated logs; {cores} cores, {memory:.0f} GB\n")
    print("| stage | rows | seconds | peak GB | written MB |\n|---|---|---|---|---|")
    results = [Measurement(**one) for one in json.loads(RESULTS.read_bytes())] if RESULTS.exists() else []
    for one in results:
        print(_table_row(one))
    for rows in sorted(arguments.rows):
        run_size(rows, arguments.stages, arguments.search_time, results)
    print()
    print_ratios(results)
    if any(one.failure and not one.stage.startswith("fuxictr") for one in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
