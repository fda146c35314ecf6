"""MovieLens-1M beside the DCNv3, QNN-α and ME-DCN papers: their scores and orderings.

    python -m benchmarks.papers SAMPLES ORIGINALS [--workers N] [--device cuda]

Every model gets the same grid of settings, judged on validation rows under a seed that is not used again.
The tables are of test rows. Each run is a file in benchmarks/work/papers/, so a stopped benchmark resumes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from autoctr.ablation.compare import RunScore, paired
from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from benchmarks.large_tables import movielens_1m_as_published
from benchmarks.markdown import row
from benchmarks.runs import Runs
from benchmarks.splits import split_frame
from benchmarks.tables import WORK

# DCNv3, ECN and QNN-α have their authors' sizes. The others are smaller than published, to fit two cores.
_MLP = {"block": "mlp", "width": 256, "depth": 1}
_HALF = {"weight": {"kind": "half", "batch_norm": True}}
_GATED = [{"block": "context_gate"}, _MLP]
MODELS: dict[str, dict[str, Any]] = {
    "dnn": {"towers": {"implicit": _MLP}},
    "deepfm": {"towers": {"implicit": _MLP}},
    "final_mlp": {"towers": {"explicit": _GATED, "implicit": [_GATED[0], _MLP | {"width": 64}]}},
    "dcn_v2": {"towers": {"explicit": {"depth": 2}, "implicit": _MLP}},
    "ecn": {"towers": {"explicit": _HALF | {"depth": 2, "dropout": 0.2}}},
    "dcn_v3": {"towers": {"ecn": _HALF, "lcn": _HALF}},
    "qnn_alpha": {"towers": {"explicit": {"depth": 1, "expansion": 4, "heads": 4}}},
    "me_dcn": {"towers": {"coupled": {"depth": 2, "explicit": {"weight": {"rank": 16}}}}},
}
_NARROW_DCN = "dcn_v2 with embeddings of 10"  # as ME-DCN has
MODELS[_NARROW_DCN] = MODELS["dcn_v2"] | {"preset": "dcn_v2", "embedding": {"dim": 10}}
TRAINING = {"batch_size": 2048, "anneal_epochs": 12, "decay": 1, "patience": 12}
GRID = [
    {"learning_rate": rate, "embedding_l2": l2} for rate, l2 in ((3e-3, 0.01), (4e-3, 2e-3), (0.01, 2e-4))
]
AUTHORS_TRAINING = {"batch_size": 4096, "learning_rate": 1e-3, "embedding_l2": 0.01}  # of DCNv3 and QNN-α

PUBLISHED = {
    "dnn": 0.9030,
    "deepfm": 0.9051,
    "final_mlp": 0.9052,
    "dcn_v2": 0.9056,
    "ecn": 0.9059,
    "dcn_v3": 0.9074,
    "qnn_alpha": 0.9088,
}
_ME_DCN_PAPER = {_NARROW_DCN: 0.8964, "me_dcn": 0.8970}  # with other fields and another split
ORDERINGS = (
    *((better, "dnn", PUBLISHED) for better in ("deepfm", "final_mlp", "dcn_v2", "dcn_v3")),
    ("dcn_v2", "deepfm", PUBLISHED),
    ("ecn", "dcn_v2", PUBLISHED),
    *(("dcn_v3", worse, PUBLISHED) for worse in ("final_mlp", "dcn_v2", "ecn")),
    ("qnn_alpha", "dcn_v3", PUBLISHED),
    ("me_dcn", _NARROW_DCN, _ME_DCN_PAPER),
)
_AS_PUBLISHED = {f"`{preset}`, trained as its authors do": preset for preset in ("dcn_v3", "qnn_alpha")}


def config_of(preset: str, train: Mapping[str, Any], device: str) -> Config:
    model = {"preset": preset} | MODELS[preset]
    return build_config(
        {"model": model, "train": {"device": device, "threads": 1, "unknown_rate": 0, **train}}
    )


def tuned(runs: Runs, arguments: argparse.Namespace) -> dict[str, Config]:
    unused_seed = {"seed": arguments.seeds}
    grids = {
        preset: [config_of(preset, TRAINING | point | unused_seed, arguments.device) for point in GRID]
        for preset in MODELS
    }
    wanted = [(f"{name}, {GRID[n]}", one) for name, grid in grids.items() for n, one in enumerate(grid)]
    runs.train_missing(wanted, "valid", arguments.workers)
    return {
        preset: max(grid, key=lambda one: runs.read(one, "valid").valid["auc"]).with_training(seed=0)
        for preset, grid in grids.items()
    }


def aucs_of(runs: Runs, config: Config, seeds: int) -> list[RunScore]:
    return [runs.read(config.with_later_seed(seed), "test").scores["auc"] for seed in range(seeds)]


def print_scores(runs: Runs, configs: Mapping[str, Config], seeds: int) -> None:
    row(
        "model", "learning rate", "embedding L2", "parameters", "test AUC", "range", "published", "difference"
    )
    row("---", *["---:"] * 7)
    for name, config in configs.items():
        aucs = [score.value for score in aucs_of(runs, config, seeds)]
        published = PUBLISHED.get(_AS_PUBLISHED.get(name, name))
        row(
            name if name in _AS_PUBLISHED else f"`{name}`",
            f"{config.train.learning_rate:g}",
            f"{config.train.embedding_l2:g}",
            f"{runs.read(config, 'test').parameters:,}",
            f"{fmean(aucs):.4f}",
            f"{min(aucs):.4f} to {max(aucs):.4f}",
            *((f"{published:.4f}", f"{fmean(aucs) - published:+.4f}") if published else ("", "")),
        )


def print_orderings(runs: Runs, configs: Mapping[str, Config], seeds: int) -> None:
    print()
    row("the paper's ordering", "its lead", "the lead here", "verdict")
    row("---", "---:", "---:", "---")
    for better, worse, paper in ORDERINGS:
        lead = paired(*(aucs_of(runs, configs[name], seeds) for name in (better, worse)))
        verdict = (
            "no clear difference"
            if abs(lead.mean) <= lead.margin
            else "holds"
            if lead.mean > 0
            else "reversed"
        )
        row(f"`{better}` over `{worse}`", f"{paper[better] - paper[worse]:+.4f}", lead, verdict)


def runs_on_movielens(samples: Path, originals: Path) -> Runs:
    section = split_frame("movielens_1m_as_published", *movielens_1m_as_published(samples, originals), 0.1, 0)
    data = DataConfig(**section, min_count=1)
    return Runs(data, load_dataset(data).fingerprint, WORK / "papers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path, help="the folder with ml1m/")
    parser.add_argument("originals", type=Path, help="the folder with MovieLens-1M's files")
    parser.add_argument("--seeds", type=int, choices=range(2, 101), metavar="N", default=3)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--workers", type=int, default=1, help="runs at a time, each in its own process")
    arguments = parser.parse_args()
    runs, seeds = runs_on_movielens(arguments.samples, arguments.originals), arguments.seeds
    configs = tuned(runs, arguments) | {
        name: config_of(preset, AUTHORS_TRAINING, arguments.device) for name, preset in _AS_PUBLISHED.items()
    }
    wanted = [
        (name, config.with_later_seed(seed)) for name, config in configs.items() for seed in range(seeds)
    ]
    runs.train_missing(wanted, "test", arguments.workers)
    print_scores(runs, configs, seeds)
    print_orderings(runs, configs, seeds)


if __name__ == "__main__":
    main()
