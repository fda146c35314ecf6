"""Every preset on Frappe with its defaults, and seven with the settings behind their published scores.

    python -m benchmarks.frappe ORIGINALS [--part reference|presets] [--only NAME ...]

Results are kept in benchmarks/work/frappe.json, so a stopped run goes on. Delete that file to start again.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from autoctr.config.config import Config, build_config, load_config
from autoctr.config.data import DataConfig
from autoctr.config.document import merge
from autoctr.config.presets import preset_names
from autoctr.data.dataset import Dataset, load_dataset
from autoctr.errors import UnsuitableModelError
from autoctr.files import replacing
from autoctr.learners.fit import fit
from benchmarks.tables import WORK, frappe

RESULTS = WORK / "frappe.json"

# The BARS benchmark's protocol and test AUCs (Zhu et al. 2022).
PROTOCOL = {"learning_rate": 1e-3, "batch_size": 4096, "embedding_l2": 0.05, "unknown_rate": 0}
EMBEDDING = {"dim": 10, "init_std": 1e-4}
PUBLISHED = {
    "lr": 0.9356,
    "fm": 0.9671,
    "dnn": 0.9833,
    "deepfm": 0.9842,
    "xdeepfm": 0.9845,
    "dcn_v2": 0.9845,
    "final_mlp": 0.9861,
}


def mlp(dropout: float, width: int = 400, depth: int = 3) -> dict[str, Any]:
    return {"block": "mlp", "width": width, "depth": depth, "dropout": dropout}


def gated(column: str, width: int) -> list[dict[str, Any]]:
    return [{"block": "context_gate", "fields": [column], "width": 400}, mlp(0.4, width, depth=1)]


def l2(value: float, **others: float) -> dict[str, Any]:
    return {"train": {"embedding_l2": value, **others}}


def towers(**named: Any) -> dict[str, Any]:
    return {"model": {"towers": named}}


# Where there are several settings, validation AUC chooses.
SETTINGS: dict[str, dict[str, dict[str, Any]]] = {
    "lr": {f"learning rate 0.01, L2 {value:g}": l2(value, learning_rate=0.01) for value in (0, 1e-6, 1e-5)},
    "fm": {f"L2 {value:g}": l2(value) for value in (1e-6, 1e-5)},
    "dnn": {"dropout 0.2": towers(implicit=mlp(0.2))},
    "deepfm": {"dropout 0.2": towers(implicit=mlp(0.2))},
    "xdeepfm": {
        f"one CIN layer of 32, dropout {dropout}, L2 {value}": l2(value)
        | towers(explicit={"width": 32, "depth": 1}, implicit=mlp(dropout))
        for dropout in (0.2, 0.3)
        for value in (0.05, 0.1)
    },
    "dcn_v2": {  # its published score is also the best of five seeds
        f"4 cross layers, dropout 0.4, seed {seed}": towers(explicit={"depth": 4}, implicit=mlp(0.4))
        | {"train": {"seed": seed}}
        for seed in range(5)
    },
    "final_mlp": {
        "MLPs 400 and 100, gates on user and item, 5 chunks": merge(
            towers(explicit=gated("user", 400), implicit=gated("item", 100)),
            {"model": {"head": {"chunks": 5}}},
        )
    },
}


def reference_config(name: str, settings: dict[str, Any]) -> Config:
    model = {"preset": name} | ({} if name == "lr" else {"embedding": EMBEDDING})
    return build_config(merge({"model": model, "train": PROTOCOL}, settings))


def measure(config: Config, dataset: Dataset) -> dict[str, Any]:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    key = config.model_dump_json()
    if key not in results:
        try:
            fitted = fit(config, dataset.training)
        except UnsuitableModelError as error:
            return {"refused": str(error)}
        assert dataset.test is not None
        results[key] = {
            "valid": fitted.valid["auc"],
            "test": fitted.model.evaluate(dataset.test)["auc"],
            "parameters": fitted.model.parameter_count,
            "seconds": fitted.seconds,
        }
        with replacing(RESULTS) as partial:
            partial.write_text(json.dumps(results))
    return results[key]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def figures(result: dict[str, Any]) -> list[str]:
    if "refused" in result:
        return ["refused", "", "", ""]
    scores = [f"{result[split]:.4f}" for split in ("valid", "test")]
    return [*scores, f"{result['parameters']:,}", f"{result['seconds']:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("originals", type=Path, help="the folder that holds frappe.csv")
    parser.add_argument("--part", choices=["reference", "presets"])
    parser.add_argument("--only", nargs="+", choices=preset_names(), default=preset_names(), metavar="NAME")
    arguments = parser.parse_args()
    dataset = load_dataset(DataConfig(**frappe(arguments.originals)))
    fit(load_config("lr").with_training(epochs=1), dataset.training)  # loads kernels, outside any timing
    columns = ["validation AUC", "test AUC", "parameters", "seconds"]
    if arguments.part != "presets":
        row("model", "settings", *columns, "published", "difference")
        row("---", "---", *["---:"] * 6)
        for name in (name for name in SETTINGS if name in arguments.only):
            tried = {
                label: measure(reference_config(name, s), dataset) for label, s in SETTINGS[name].items()
            }
            label, best = max(tried.items(), key=lambda item: item[1]["valid"])
            row(f"`{name}`", label, *figures(best), PUBLISHED[name], f"{best['test'] - PUBLISHED[name]:+.4f}")
        print()
    if arguments.part != "reference":
        row("preset", *columns)
        row("---", *["---:"] * 4)
        for name in (one for one in arguments.only if not getattr(load_config(one).model, "outcomes", None)):
            row(f"`{name}`", *figures(measure(load_config(name), dataset)))


if __name__ == "__main__":
    main()
