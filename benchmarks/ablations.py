"""The ablations of DCNv3 and ME-DCN, on Frappe and the Criteo sample, as Markdown.

    python -m benchmarks.ablations SAMPLES ORIGINALS [--device cuda] [--workers N] [--tables ...]

Each preset first gets the embedding L2 with the best validation AUC, under a seed that the ablation does not
use. The tables are of test rows. Each run is a file in --results, so a stopped benchmark resumes.
"""

import argparse
import hashlib
import json
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from autoctr.ablation.run import Ablation, Part, Run, train_and_score
from autoctr.ablation.switches import suggested_switches
from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.config.document import parse_assignment
from autoctr.console.ablation import ablation_table
from autoctr.data.dataset import load_dataset
from autoctr.errors import DivergedError
from autoctr.files import replacing
from benchmarks.frappe import row
from benchmarks.splits import split_table
from benchmarks.tables import WORK

# Small and short, so that both tables take half an hour on two cores.
DIMS = {"frappe": 10, "criteo": 4}
TRAINING = {
    "frappe": {"learning_rate": 6e-3, "batch_size": 2048, "epochs": 10, "average": 0.5},
    "criteo": {"epochs": 10, "average": 0.5},
}
TITLES = {"frappe": "Frappe", "criteo": "the Criteo sample"}
PRESETS = {"dcn_v3": {}, "me_dcn": {"towers": {"coupled": {"depth": 2}}}}
L2_VALUES = (1e-4, 1e-3, 0.01)


@dataclass(frozen=True)
class Runs:
    """The runs on one table, each trained once."""

    table: str
    data: DataConfig
    fingerprint: str
    folder: Path

    def path(self, config: Config, on: Part) -> Path:
        key = f"{self.fingerprint} {on} {config.model_dump_json()} {Run.model_json_schema()}"
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"

    def train(self, name: str, config: Config, on: Part) -> None:
        try:
            run = train_and_score(config, load_dataset(self.data), on)
            kept, outcome = run.model_dump(), f"{on} {run.scores['auc'].value:.4f}, {run.seconds:.0f} s"
        except DivergedError as error:
            kept, outcome = {"diverged": str(error)}, str(error)
        with replacing(self.path(config, on)) as partial:
            partial.write_text(json.dumps(kept))
        print(f"{self.table}, {name}, seed {config.train.seed}: {outcome}", file=sys.stderr)

    def read(self, config: Config, on: Part) -> Run:
        kept = json.loads(self.path(config, on).read_text())
        if "diverged" in kept:
            raise DivergedError(kept["diverged"])
        return Run.model_validate(kept)


def train_missing(wanted: list[tuple[Runs, str, Config]], on: Part, workers: int) -> None:
    by_path = {runs.path(config, on): (runs, name, config) for runs, name, config in wanted}
    missing = [job for path, job in by_path.items() if not path.exists()]
    print(f"{len(missing)} of {len(by_path)} runs on {on} rows are left", file=sys.stderr)
    Parallel(workers, batch_size=1)(delayed(runs.train)(name, config, on) for runs, name, config in missing)


def tuned_references(tables: list[Runs], arguments: argparse.Namespace) -> list[tuple[Runs, str, Config]]:
    overrides = [parse_assignment(one) for one in arguments.set]
    choices = []
    for preset, runs in product(arguments.presets, tables):
        train = TRAINING[runs.table] | {"device": arguments.device, "threads": 1, "seed": arguments.seeds}
        model = {"preset": preset, "embedding": {"dim": DIMS[runs.table]}} | PRESETS[preset]
        untuned = build_config({"model": model, "train": train}, overrides)
        choices.append((runs, preset, [untuned.with_training(embedding_l2=l2) for l2 in L2_VALUES]))
    wanted = [
        (runs, f"{name}, L2 {one.train.embedding_l2:g}", one) for runs, name, own in choices for one in own
    ]
    train_missing(wanted, "valid", arguments.workers)
    references = []
    for runs, preset, configs in choices:
        aucs = [runs.read(config, "valid").scores["auc"].value for config in configs]
        references.append((runs, preset, configs[aucs.index(max(aucs))].with_training(seed=0)))
    return references


def print_table(runs: Runs, preset: str, reference: Config, seeds: int) -> None:
    ablation = Ablation(reference, suggested_switches(reference), lambda _, config: runs.read(config, "test"))
    for _ in range(seeds):
        ablation.add_seed()
    header, rows = ablation_table(ablation.lines(), "auc")
    l2 = reference.train.embedding_l2
    print(f"`{preset}` on {TITLES[runs.table]}, with embedding L2 {l2:g}; test rows, {seeds} seeds:\n")
    for cells in (header, ["---", *["---:"] * (len(header) - 2), "---"], *rows):
        row(*cells)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder that holds criteo/criteo_pooled.csv.gz")
    parser.add_argument("originals", type=Path, help="the folder that holds frappe.csv")
    parser.add_argument("--tables", nargs="+", choices=list(TRAINING), default=list(TRAINING))
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--seeds", type=int, choices=range(2, 101), metavar="N", default=3)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--workers", type=int, default=1, help="runs at a time, each in its own process")
    parser.add_argument("--results", type=Path, default=WORK / "ablations")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every config")
    arguments = parser.parse_args()
    tables = []
    for table in arguments.tables:
        data = DataConfig(**split_table(table, arguments.samples, arguments.originals, 0))
        tables.append(Runs(table, data, load_dataset(data).fingerprint, arguments.results))
    references = tuned_references(tables, arguments)
    wanted = [
        (runs, f"{preset}, {name}", config.with_later_seed(seed))
        for runs, preset, reference in references
        for name, config in ({"reference": reference} | suggested_switches(reference)).items()
        for seed in range(arguments.seeds)
    ]
    train_missing(wanted, "test", arguments.workers)
    for runs, preset, reference in references:
        print_table(runs, preset, reference, arguments.seeds)


if __name__ == "__main__":
    main()
