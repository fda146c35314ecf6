"""How much of a blend's gain in test AUC over the best single model its distilled network keeps.

    python -m benchmarks.distillation SAMPLES ORIGINALS

Each table gets a short search on one thread, without finishing. The search's own distillation then runs under
a limit of one parameter fewer than the blend has. Two tables run at a time. Results are kept in
benchmarks/work/distillation/. Delete that folder to measure again.
"""

import argparse
import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

import autoctr
from autoctr.bundle.bundle import model_of
from autoctr.data.dataset import cached_dataset
from autoctr.metrics.paired import paired_interval
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.listener import Listener
from autoctr.study.runner import TrialRunner
from autoctr.study.selection.distilling import distill
from autoctr.study.selection.evaluator import Evaluator
from autoctr.study.storage.folder import StudyFolder
from benchmarks.splits import TABLES, split_table
from benchmarks.tables import WORK

FOLDER = WORK / "distillation"


def measure(table: str, section: dict[str, Any], seconds: float) -> dict[str, Any]:
    warnings.simplefilter("ignore", autoctr.AutoCTRWarning)
    study = FOLDER / f"{table}-study"
    shutil.rmtree(study, ignore_errors=True)
    search = {"baselines": [], "seeds": 1, "finish": "none"}
    space = {"extends": "auto", "data": section, "train": {"threads": 1}, "search": search}
    result = autoctr.search(space, study=study, time=seconds, workers=1)
    single, blend = (one.metrics["test"]["auc"] for one in (result.single, result.best))
    found = {"members": len(result.selection.model.members), "single": single, "blend": blend}
    if found["members"] == 1:
        return found
    folder = StudyFolder.open(study)
    dataset, budget = cached_dataset(folder.record.fingerprint), Budget(None, seconds)
    settings = SearchConfig(max_parameters=result.best.parameter_count - 1)
    runner = TrialRunner(folder, dataset, settings, Evaluator(dataset.valid, "auc"), Listener(), budget)
    if not (distilled := distill(result.winner, runner, budget)):
        return found
    student, rows = model_of(folder.bundle(distilled.student)), dataset.test
    gain = paired_interval(student.logits(rows), model_of(result.single).logits(rows), rows, "auc")
    score = student.evaluate(rows)["auc"]
    return found | {
        "student": score,
        "its gain, 95%": str(gain),
        "taken": distilled.is_taken,
        "share kept": (score - single) / (blend - single),
        "network": distilled.student.name,
    }


def remembered(table: str, samples: Path, originals: Path, seconds: float) -> dict[str, Any]:
    file = FOLDER / f"{table}-{seconds:g}s.json"
    if not file.exists():
        file.write_text(json.dumps(measure(table, split_table(table, samples, originals, 0), seconds)))
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("originals", type=Path)
    parser.add_argument(
        "--tables", nargs="+", choices=TABLES, default=["movielens", "criteo", "avazu", "bank"]
    )
    parser.add_argument("--seconds", type=float, default=50, help="for each search, and again to distil")
    given = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    jobs = (
        delayed(remembered)(table, given.samples, given.originals, given.seconds) for table in given.tables
    )
    results = pd.DataFrame(Parallel(min(2, len(given.tables)))(jobs), given.tables)
    print(f"Test AUC\n{results.round(4).to_string(na_rep='')}")
    if "student" in results:
        blended = results[results["members"] > 1]
        saved = blended["student"].where(blended["taken"].eq(True), blended["single"])
        share = (saved - blended["single"]).sum() / (blended["blend"] - blended["single"]).sum()
        print(f"\nOf the blends' summed gain, the models that a search would save keep {share:.0%}.")


if __name__ == "__main__":
    main()
