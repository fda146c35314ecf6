import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import autoctr
from autoctr.config.config import build_config, load_config
from autoctr.config.data import DataConfig
from autoctr.config.document import parse_assignment
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Monitor
from autoctr.learners.distillation import labelled_by, synthetic_rows
from tests.logs import TINY_CONFIG, TINY_MODEL


def ratings():
    """A town belongs to a user, and a price to an item. User n has seen only items of its own parity."""
    random = np.random.default_rng(0)
    user = random.integers(40, size=1500)
    item = 2 * random.integers(10, size=1500) + user % 2
    ids = {"user": user, "item": item, "town": user // 8}
    frame = pd.DataFrame({name: [f"{name}{n}" for n in own] for name, own in ids.items()})
    return frame.assign(price=item / 7, click=random.random(1500) < 0.4)


def student(**sections):
    teacher = {"members": [TINY_CONFIG], "rows": 500}
    return TINY_CONFIG | {"model": TINY_MODEL | {"teacher": teacher}} | sections


def test_synthetic_rows_pair_users_and_items_anew_and_keep_what_belongs_to_each():
    data = load_dataset(DataConfig(label="click"), table=ratings()).training

    def pairs(rows, first, second):
        columns = dict(zip(("user", "item", "town", "price"), (*rows.ids.T, *rows.values.T), strict=True))
        return set(zip(columns[first], columns[second], strict=True))

    rows = synthetic_rows(data.train, data.schema, 3000, 0)
    assert pairs(rows, "user", "town") == pairs(data.train, "user", "town")
    assert pairs(rows, "item", "price") == pairs(data.train, "item", "price")
    assert len(pairs(rows, "user", "item")) > 1.4 * len(pairs(data.train, "user", "item"))


def test_the_labels_are_the_blends_probabilities_among_downsampled_rows():
    class ByPrice:
        def __init__(self, factor):
            self.logits = lambda rows: factor * rows.values[:, 0]

    data = load_dataset(DataConfig(label="click", negative_rate=0.5), table=ratings()).training
    rows = labelled_by([ByPrice(1), ByPrice(-3)], [3, 2], build_config(student()), data, Monitor())
    true = expit(-0.6 * rows.values[:, 0])
    np.testing.assert_allclose(rows.labels, true / (true + 0.5 * (1 - true)), rtol=1e-6)


def test_a_teacher_needs_one_label():
    frame = ratings().assign(buy=lambda frame: frame.index % 3 == 0)
    with pytest.raises(AutoCTRError, match="one label only"):
        autoctr.train(student(), frame, label=["click", "buy"])


def test_a_teachers_members_may_be_presets_and_are_written_out():
    teacher = {"members": [{"model": "dcn_v2", "weight": 2}, {"model": "gbdt_statistics"}]}
    config = build_config({"model": {"preset": "fm", "teacher": teacher}})
    assert config.teachers() == [(load_config("dcn_v2"), 2), (load_config("gbdt_statistics"), 1)]
    assert build_config(config.to_document()) == config
    assignment = "model.teacher={members: [{model: dcn_v2, weight: 2}, {model: gbdt_statistics}]}"
    assert load_config("fm", [parse_assignment(assignment)]) == config
