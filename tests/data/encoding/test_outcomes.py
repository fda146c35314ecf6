import numpy as np
import pytest

from autoctr.metrics.scores import measure_rows, score_of_logits
from tests.data.logs import load_whole, sample_columns, save


def test_an_absent_label_has_no_part_in_the_metrics_even_if_it_follows_another(tmp_path):
    columns = sample_columns()
    bought = [click * (n % 2) for n, click in enumerate(columns["click"])]
    settings = {"outcomes": {"bought": {"follows": "click"}}, "metric_weights": "equal"}
    dataset = load_whole(tmp_path, {**columns, "bought": bought}, label=["click", "bought"], **settings)
    (chunk,) = dataset.encoder.read(save(tmp_path, columns, "new.csv"), labelled=True)
    logits = np.tile([0.0, -5.0], (len(bought), 1))
    metrics = measure_rows(logits, chunk.rows)
    assert metrics["logloss"] == pytest.approx(np.log(2))
    assert "logloss_bought" not in metrics
    assert score_of_logits(logits, chunk.rows, "logloss") == pytest.approx(-np.log(2))
    assert score_of_logits(logits, chunk.rows, "auc") == 0.5
