"""Making a Bundle of a chosen model, scoring it on the test rows and checking its quality."""

import math
from collections.abc import Mapping
from typing import Any

from autoctr.bundle.bundle import Bundle, model_of
from autoctr.bundle.offset import offset_metrics
from autoctr.data.dataset import Dataset
from autoctr.learners.base import Fit
from autoctr.metrics.scores import Floats, measure_rows, metrics_by_label


def make_bundle(fit: Fit, dataset: Dataset) -> Bundle:
    data = dataset.pinned(fit.config.data)
    metrics = {"valid": fit.valid} | offset_metrics("valid", fit.logits, dataset.valid, dataset.schema)
    return Bundle(fit.config.model_copy(update={"data": data}), dataset.encoder, fit.model, metrics)


def add_test_metrics(bundle: Bundle, dataset: Dataset) -> Floats | None:
    """The only use of test rows: scoring a model that has already been chosen. Returns its logits."""
    if dataset.test is None:
        return None
    logits = model_of(bundle).logits(dataset.test)
    bundle.metrics["test"] = measure_rows(logits, dataset.test)
    bundle.metrics |= offset_metrics("test", logits, dataset.test, dataset.schema)
    return logits


def quality_warnings(bundle: Bundle, dataset: Dataset) -> list[str]:
    """Flags a model that is no better than predicting the click rate for every row."""
    split = "test" if "test" in bundle.metrics else "valid"
    metrics: Mapping[str, Any]
    metrics, rows, clicks = (
        bundle.metrics[split],
        dataset.summary.rows[split],
        dataset.summary.positives[split],
    )
    metrics = metrics_by_label(metrics).get(dataset.summary.label, metrics)
    chance_spread = math.sqrt((rows + 1) / (12 * clicks * (rows - clicks)))  # of the AUC of random scores
    if metrics["auc"] < 0.5 + 2 * chance_spread:
        return [
            f"This model is no better than the click rate: its {split} AUC, {metrics['auc']:.4f}, is not "
            f"clearly above chance (0.5 ± {2 * chance_spread:.4f}). Check the label and the columns with "
            "`autoctr inspect`."
        ]
    rate = clicks / rows
    constant_logloss = -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)
    if metrics["logloss"] >= constant_logloss and dataset.valid.weights is None:
        remedy = (
            "Check whether the click rate drifts, or hold out more rows to calibrate on."
            if bundle.config.is_calibrated
            else "Calibrate them with train.calibrate before using them as rates."
        )
        return [
            f"This model ranks rows, but its probabilities are no better than the click rate: {split} "
            f"logloss {metrics['logloss']:.4f} against {constant_logloss:.4f}. {remedy}"
        ]
    return []
