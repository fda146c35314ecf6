"""Differences and segments, against scikit-learn and a bootstrap."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from autoctr.bundle.evaluation import MOST_SEGMENTS
from autoctr.comparison.differences import RATIO, differences, segments
from autoctr.comparison.result import metrics_table, segments_summary, segments_table
from autoctr.data.parsing.cells import Cells
from autoctr.data.parsing.labels import read_groups
from autoctr.data.schema import NOT_KNOWN, LabelField
from tests.comparison.pairs import pair_of, true_logits

LOGITS, LABELS, NOISE = true_logits(3000)


def test_differences_are_new_minus_other_and_findings_favour_the_new_model():
    weights, other = np.arange(3000) % 3, LOGITS + NOISE
    found = differences(pair_of(LOGITS, other, LABELS, weights))
    references = {
        "auc": lambda logits: roc_auc_score(LABELS, logits, sample_weight=weights),
        "logloss": lambda logits: log_loss(LABELS, expit(logits), sample_weight=weights),
        RATIO: lambda logits: weights @ expit(logits) / (weights @ LABELS),
    }
    assert list(found) == list(references)
    for key, reference in references.items():
        new, old = reference(LOGITS), reference(other)
        assert found[key][:3] == pytest.approx((new, old, new - old))
        assert found[key].low < new - old < found[key].high
    assert found["auc"].finding == found["logloss"].finding == "better"


def test_the_interval_of_predicted_over_observed_matches_a_bootstrap():
    excess = expit(LOGITS) - expit(LOGITS + NOISE)
    draws = np.random.default_rng(0).integers(3000, size=(500, 3000))
    found = differences(pair_of(LOGITS, LOGITS + NOISE, LABELS))[RATIO]
    spread = np.std(excess[draws].sum(1) / LABELS[draws].sum(1))
    assert found.high - found.difference == pytest.approx(1.96 * spread, rel=0.1)


@pytest.mark.parametrize(
    ("new", "other", "finding"),
    [(0, 1, "better"), (0, -1, "better"), (1, 0, "worse"), (-1, 0, "worse"), (0.01, -0.01, "unclear")],
)
def test_predicted_over_observed_is_better_when_nearer_to_one(new, other, finding):
    assert differences(pair_of(LOGITS + new, LOGITS + other, LABELS))[RATIO].finding == finding


def test_a_line_of_counts_is_one_sampling_unit():
    clicks = np.random.default_rng(0).binomial(200, expit(LOGITS[:300]))
    new, other = (np.repeat(one[:300], 2) for one in (LOGITS, LOGITS + NOISE / 4))
    pair = pair_of(new, other, np.arange(600) % 2, np.c_[200 - clicks, clicks].ravel())
    found = differences(replace(pair, source_rows=np.arange(600) // 2))
    losses = np.logaddexp(0, np.where(np.arange(600) % 2, -1, 1) * np.array([new, other])) * pair.rows.weights
    by_line = (losses[0] - losses[1]).reshape(300, 2).sum(1) / 200
    margin = found["logloss"].high - found["logloss"].difference
    assert margin == pytest.approx(1.96 * by_line.std() / 300**0.5, rel=0.02) and "ndcg" not in found


def test_segments_come_worst_first_and_keep_every_row():
    values = np.array(["good", "bad", "same"] * 1000, object)
    values[np.flatnonzero(~LABELS)[:20]] = ""
    pair = pair_of(LOGITS + NOISE * (values == "bad"), LOGITS + NOISE * (values == "good"), LABELS)
    found = segments(pair, Cells.of(pa.array(values)))
    assert [one.value for one in found] == ["bad", "same", "good", "(empty)"]
    assert found[0].metrics == differences(pair[values == "bad"]) and found[-1][1:] == (20, {})

    many = segments(pair, Cells.of(pa.array((np.arange(3000) % 60).astype(str))))
    assert len(many) == MOST_SEGMENTS + 1 and sum(one.rows for one in many) == 3000
    assert {one.value: one.rows for one in many}["(10 more)"] == 500


def test_a_segment_of_few_groups_has_no_finding():
    groups = np.arange(3000) // 20
    values = np.where(groups < 10, "few", "many")
    pair = pair_of(LOGITS + 3 * NOISE, LOGITS, LABELS, groups=groups)
    many, few = segments(pair, Cells.of(pa.array(values)))
    by_rows = differences(pair[values == "few"])
    assert many.metrics["logloss"].finding == by_rows["logloss"].finding == "worse"
    for key in ("auc", "logloss", RATIO, "group_auc"):
        assert few.metrics[key] == (*by_rows[key][:3], -np.inf, np.inf, "unclear")


@pytest.mark.parametrize(
    ("damage", "opening"),
    [(0, "No segment is clearly worse. "), (3, "The new model is clearly worse in 'b'. ")],
)
def test_a_segment_of_two_clicks_is_listed_apart_and_a_sentence_names_the_weakest(damage, opening):
    values = np.array(["a", "b"] * 1500, object)
    values[[*np.flatnonzero(LABELS)[:2], *np.flatnonzero(~LABELS)[:30]]] = "tiny"
    new = LOGITS + NOISE * damage * (values == "b") - 5 * (values == "tiny")
    pair = pair_of(new, LOGITS + NOISE * (values == "a"), LABELS)
    by_segment = segments(pair, Cells.of(pa.array(values)))
    found = SimpleNamespace(metrics=differences(pair), segments=by_segment, by="shop", group=None)
    header, rows = segments_table(found)
    assert [row[0] for row in rows] == ["b", "a"] and "change in AUC" in header
    assert segments_summary(found).startswith(f"{opening}The weakest is 'b'")
    assert segments_summary(found).endswith("Too few clicks or non-clicks to judge: 'tiny'.")


def test_a_clear_change_of_predicted_over_observed_is_not_called_unclear():
    found = SimpleNamespace(metrics=differences(pair_of(LOGITS + 0.01, LOGITS - 0.01, LABELS)))
    assert (
        found.metrics[RATIO].low > 0 and metrics_table(found)[1][-1][-1] == "neither is clearly nearer to 1"
    )


def test_each_row_without_a_group_is_a_sampling_unit():
    def found(name_of_anonymous):
        names = [name_of_anonymous(row) if row < 600 else f"u{row // 20}" for row in range(3000)]
        groups = read_groups(Cells.of(pa.array(names)))
        return differences(pair_of(LOGITS, LOGITS + NOISE, LABELS, groups=groups))

    empty, apart, together = found(lambda row: ""), found(str), found(lambda row: "guest")
    for key in ("auc", "logloss", RATIO):
        assert empty[key][:5] == pytest.approx(apart[key][:5])
    assert empty["group_auc"][:5] == pytest.approx(together["group_auc"][:5])


def with_two_labels(first, second, groups=None):
    pair = pair_of(np.c_[LOGITS, LOGITS], np.c_[LOGITS + NOISE, LOGITS + NOISE], first, groups=groups)
    fields = tuple(LabelField(name=name, metric_weight=1) for name in ("click", "like"))
    outcomes = np.c_[first, second].astype(np.int8)
    return replace(pair, rows=replace(pair.rows, outcomes=outcomes, label_fields=fields))


def test_another_label_does_not_stand_in_for_a_first_that_lacks_a_class():
    assert differences(with_two_labels(np.zeros(3000), LABELS)) == {}


def test_a_label_that_is_known_in_few_groups_has_no_interval():
    groups = np.arange(3000) // 20
    found = differences(with_two_labels(LABELS, np.where(groups < 10, LABELS, NOT_KNOWN), groups))
    assert found["auc_click"].finding == "better" and found["auc_like"][3:] == (-np.inf, np.inf, "unclear")
