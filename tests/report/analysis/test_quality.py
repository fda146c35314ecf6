"""One model's curves and scores, against scikit-learn, SciPy and plain loops."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.schema import CategoricalField, Schema
from autoctr.report.analysis.quality import calibration, lift_curve, roc_curve, scorecard
from autoctr.report.analysis.sampling import sample
from autoctr.report.analysis.segments import unseen_scores, user_scores
from tests.metrics.rows import rows_of
from tests.nn.helpers import make_schema

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(-1, size=2000)
LABELS = RANDOM.random(2000) < expit(LOGITS + 0.3)
WEIGHTS = RANDOM.integers(0, 4, 2000).astype(np.float32)


def test_the_lift_curve_is_the_click_rate_of_the_top_rows():
    shares, lifts = lift_curve(LOGITS, rows_of(LABELS))
    tops = [LABELS[np.argsort(-LOGITS)[: round(2000 * share)]].mean() for share in shares]
    assert lifts == pytest.approx(np.array(tops) / LABELS.mean())
    assert lift_curve(0 * LOGITS, rows_of(LABELS, WEIGHTS))[1] == pytest.approx(1)


def test_the_scorecard_counts_a_weight_as_so_many_rows():
    labels, probabilities = (np.repeat(one, WEIGHTS.astype(int)) for one in (LABELS, expit(LOGITS)))
    logloss = metrics.log_loss(labels, probabilities)
    assert scorecard(LOGITS, rows_of(LABELS, WEIGHTS)) == pytest.approx(
        {
            "auc": metrics.roc_auc_score(labels, probabilities),
            "logloss": logloss,
            "normalised_entropy": logloss / metrics.log_loss(labels, np.full(len(labels), labels.mean())),
            "predicted_over_observed": probabilities.sum() / labels.sum(),
        }
    )


@pytest.mark.parametrize("digits", [0, 9])
def test_the_roc_curve_is_part_of_the_full_one_and_keeps_its_area(digits):
    scores = LOGITS.round(digits)
    false, true = roc_curve(scores, rows_of(LABELS, WEIGHTS))
    full = metrics.roc_curve(LABELS, scores, sample_weight=WEIGHTS, drop_intermediate=False)[:2]
    assert set(zip(false.round(9), true.round(9), strict=True)) <= set(zip(*np.round(full, 9), strict=True))
    assert (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1) and len(false) <= 200
    assert metrics.auc(false, true) == pytest.approx(metrics.auc(*full), abs=5e-4)


def test_calibration_bins_are_equal_runs_of_the_sorted_rows_with_wilsons_interval():
    curve = calibration(LOGITS, rows_of(LABELS))
    assert len(curve.rows) == LABELS.sum() // 50 and np.ptp(curve.rows) <= 1
    for place, rows in enumerate(np.split(np.argsort(LOGITS), curve.rows.cumsum()[:-1])):
        interval = stats.binomtest(LABELS[rows].sum(), len(rows)).proportion_ci(method="wilson")
        expected = (expit(LOGITS[rows]).mean(), LABELS[rows].mean(), *interval)
        assert [part[place] for part in curve[:4]] == pytest.approx(expected)


def test_a_constant_model_has_one_calibration_bin_with_the_weighted_rate():
    curve = calibration(np.zeros(2000), rows_of(LABELS, WEIGHTS))
    assert (*curve.predicted, *curve.observed) == pytest.approx((0.5, np.average(LABELS, weights=WEIGHTS)))


def plan_of(*ids, group=None):
    fields = Schema(categorical=[CategoricalField(name=name, vocabulary=name) for name in ids])
    return EncodingPlan.model_construct(group=group, fields=fields, inputs=dict.fromkeys(ids), hashed={})


@pytest.mark.parametrize("group", ["customer", None])
@pytest.mark.slow
def test_each_user_with_both_classes_has_an_auc(group):
    users = np.random.default_rng(1).integers(300, size=2000)
    rows = rows_of(LABELS, groups=users if group else None, ids=np.c_[users % 2, users])
    found = user_scores(LOGITS, rows, plan_of("users", "User_ID", group=group))
    own = [users == user for user in np.unique(users) if group or user]  # id 0 is all unknown users
    mixed = [rows for rows in own if 0 < LABELS[rows].mean() < 1]
    assert (found.column, found.users) == (group or "User_ID", len(own))
    assert found.aucs == pytest.approx([metrics.roc_auc_score(LABELS[rows], LOGITS[rows]) for rows in mixed])
    assert list(found.sizes) == [rows.sum() for rows in mixed]


def test_no_column_is_taken_for_users_unless_its_name_says_so():
    assert user_scores(LOGITS, rows_of(LABELS, ids=np.ones((2000, 1), int)), plan_of("site")) is None


def test_rows_with_and_without_unseen_ids_are_scored_apart():
    place = np.arange(2000)
    ids = np.c_[place >= 3, place * 0 + 1, place % 4].astype(np.int32)
    anywhere, many, few = unseen_scores(LOGITS, rows_of(LABELS, ids=ids), make_schema((2, 2, 4)))
    assert [(one.column, one.unseen_rows) for one in (anywhere, many, few)] == [
        (None, 502),
        ("c2", 500),
        ("c0", 3),
    ]
    for scores, rows in ((many.seen, place % 4 > 0), (many.unseen, place % 4 == 0)):
        assert scores["auc"] == pytest.approx(metrics.roc_auc_score(LABELS[rows], LOGITS[rows]))
    assert few.unseen is None


def test_a_sample_keeps_rare_clicks_and_whole_groups():
    assert sample(rows_of(np.arange(10_000) == 77), 100).clicks.sum() == 1
    groups = np.random.default_rng(2).integers(-(2**62), 2**62, 400).repeat(5)
    picked = sample(rows_of(LABELS, groups=groups), 500)
    assert 350 < len(picked) < 650 and set(np.unique(picked.groups, return_counts=True)[1]) == {5}
