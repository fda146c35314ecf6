import numpy as np
import pytest

from autoctr.data.schema import NOT_KNOWN
from autoctr.metrics.scores import measure_rows, score_of_logits
from tests.data.logs import load_whole, sample_columns, save, with_label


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


@pytest.mark.parametrize("outcomes", [{}, {"bought": {"positive": 1}}])
def test_zero_is_a_non_event_however_common_minus_one_is(tmp_path, outcomes):
    columns = with_label(site=list("ab") * 20, bought=[-1, -1, 0, 1, -1] * 8)
    dataset = load_whole(tmp_path, columns, label=["click", "bought"], outcomes=outcomes, skip_bad_rows=True)
    assert dataset.train.outcomes[:, 1].tolist() == [NOT_KNOWN, NOT_KNOWN, 0, 1, NOT_KNOWN] * 8
    no_zeros = [{"site": "a", "click": 1, "bought": -1}]
    (chunk,) = dataset.encoder.read(no_zeros, labelled=True, overrides={"skip_bad_rows": True})
    assert chunk.rows.outcomes.tolist() == [[1, NOT_KNOWN]]
