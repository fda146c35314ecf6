from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from autoctr.learners.ensemble import EnsembleModel
from autoctr.report.analysis.inputs import measure_inputs
from autoctr.report.sections.inputs import input_parts
from tests.learners.simulated import additive, simulated, train

TREES = {"kind": "gbdt", "rounds": 5, "max_depth": 2, "column_share": 1}


@pytest.fixture(scope="module")
def data():
    return simulated(additive)


def test_the_input_that_a_model_relies_on_earns_its_place(data):
    keys = {"statistics": {}, "raw_ids": False, "cooccurrence": {}, "columns": {"names": ["c0", "c1"]}}
    model = train(TREES | keys | {"max_depth": 1, "rounds": 1}, data).model
    inner, rows = model.inner, model.transforms.added_to(data.valid)
    before = model.logits(data.valid)

    found = measure_inputs(model, data.schema, data.valid, "auc")
    used, idle = found.transforms
    assert (used.name, used.loss.finding, idle.name, idle.loss.gain) == (
        "statistics",
        "better",
        "cooccurrence",
        0,
    )
    shuffled = replace(rows, derived=np.random.default_rng(5).permutation(rows.derived))
    intact, broken = (roc_auc_score(rows.clicks, inner.logits(one)) for one in (rows, shuffled))
    assert used.loss.gain == pytest.approx(intact - broken, abs=0.06)
    np.testing.assert_array_equal(model.logits(data.valid), before)

    table, sentence = input_parts(found)
    assert [row[:3] for row in table.rows] == [
        ("model.statistics", "yes", "1 of 1"),
        ("model.cooccurrence", "not shown", "1 of 1"),
    ]
    assert sentence.text == "The model does without c2."


def test_a_blend_drops_only_what_all_its_members_do(data):
    plain, narrow = (
        train(TREES | keys, data).model for keys in ({}, {"statistics": {}, "columns": {"share": 0.5}})
    )
    found = measure_inputs(EnsembleModel([plain, narrow], [1, 1]), data.schema, data.valid, "auc")
    assert (found.models, found.transforms[0].models, found.dropped) == (2, 1, [])
    assert measure_inputs(plain, data.schema, data.valid, "auc") is None
