"""Add CatBoost as a kind of model. Run this file to search it beside a linear model on a simulated log.

It needs `pip install catboost`. From the command line, name this file with --import.
"""

from tempfile import TemporaryDirectory
from typing import Literal

import catboost
import numpy as np
import pandas as pd
from pydantic import Field

import autoctr


class CatBoost(autoctr.CustomLearner):
    learns_offset = True  # it trains from rows.offsets, so it can follow data.offset and data.monotone

    kind: Literal["catboost"] = "catboost"  # its name in configs and spaces
    rounds: int = Field(500, ge=1)
    depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.1, gt=0, le=1)

    def fit(self, train, valid, run):
        model = catboost.CatBoostClassifier(
            iterations=self.rounds,
            depth=self.depth,
            learning_rate=self.learning_rate,
            eval_metric="Logloss" if run.metric == "logloss" else "AUC",
            random_seed=run.seed,
            thread_count=run.threads,
            allow_writing_files=False,
            silent=True,
        )
        stopping = {"eval_set": pool(valid), "early_stopping_rounds": 30} if valid else {}
        return model.fit(pool(train), callbacks=[UntilTimeIsUp(run)], **stopping)

    def logits(self, model, rows, threads):
        return model.predict(pool(rows), prediction_type="RawFormulaVal", thread_count=threads)

    def save(self, model, folder):
        model.save_model(str(folder / "model.cbm"))

    def load(self, folder):
        return catboost.CatBoostClassifier().load_model(str(folder / "model.cbm"))

    def parameter_count(self, model):
        return np.sum(model.get_tree_leaf_counts())

    def kept_rounds(self, model):
        return model.tree_count_


def pool(rows):
    table = pd.concat([pd.DataFrame(rows.numbers), pd.DataFrame(rows.categories)], axis=1, ignore_index=True)
    categories = list(table.columns[rows.numbers.shape[1] :])
    return catboost.Pool(
        table, rows.labels, categories, weight=rows.weights, baseline=rows.offsets, thread_count=1
    )


class UntilTimeIsUp:
    def __init__(self, run):
        self.run = run

    def after_iteration(self, info):
        return not self.run.out_of_time()


if __name__ == "__main__":
    own = {"kind": "catboost", "rounds": 40, "learning_rate": 0.2, "depth": {"int": [2, 4]}}
    space = {
        "model": {"one_of": {"catboost": own, "linear": {"preset": "lr"}}},
        "search": {"start_from": ["lr"], "baselines": [], "seeds": 1, "finish": "refit"},
    }
    with TemporaryDirectory() as study:
        result = autoctr.search(space, study=study, trials=3, overrides={"data.simulated_rows": 10_000})
        for trial in result.trials:
            print(f"{trial.name}: validation AUC {trial.valid['auc']:.4f}")
        winner = autoctr.load(result.folder / "best")
        print(f"{result.selection.model.description}: test AUC {winner.metrics['test']['auc']:.4f}")
