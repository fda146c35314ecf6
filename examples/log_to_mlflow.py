"""Log a search and a training run on simulated rows to MLflow. It needs `pip install mlflow-skinny`.

The runs go to mlflow.db in this folder, or to the tracking URI that is given as an argument.
"""

import os
import sys
from tempfile import TemporaryDirectory

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads this when it is imported

import mlflow

import autoctr


def log_trial(study, trial):
    with mlflow.start_run(run_name=f"trial {trial.number}", nested=True):
        mlflow.log_params(trial.params)
        mlflow.log_metrics(trial.user_attrs.get("valid", {}))
        mlflow.set_tag("outcome", trial.user_attrs["outcome"])


def log_validation(event):
    prefix = "final_" if event.is_final else ""
    mlflow.log_metrics({prefix + name: value for name, value in event.metrics.items()}, step=event.step)


mlflow.set_tracking_uri(sys.argv[1] if sys.argv[1:] else "sqlite:///mlflow.db")
mlflow.set_experiment("autoctr")

space = {
    "data": {"simulated_rows": 3000},
    "model": {"preset": "fm", "embedding": {"dim": 4}},
    "train": {"epochs": 2, "learning_rate": {"float": [3e-3, 3e-2], "log": True}},
    "search": {"baselines": [], "seeds": 1, "ensemble": False, "finish": "none"},
}
with mlflow.start_run(run_name="search"), TemporaryDirectory() as folder:
    result = autoctr.search(space, study=folder, trials=2, callbacks=[log_trial])
    mlflow.log_metric("test_auc", result.best.metrics["test"]["auc"])

with mlflow.start_run(run_name="train") as run:
    bundle = autoctr.train(result.winner.config, callbacks=[log_validation])
    mlflow.set_tag("data_fingerprint", bundle.provenance.fingerprint)

print(f"Logged {len(result.trials)} trials and the training run {run.info.run_id}.")
