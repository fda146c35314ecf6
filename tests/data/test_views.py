import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from autoctr.data.views import PickedRows
from tests.learners.simulated import additive, simulated, train
from tests.nn.helpers import make_schema

ARRAY, PLACES = np.arange(60).reshape(15, 4), np.array([1, 2, 5, 8, 9, 14])
USES = {
    "row": lambda a: a[2],
    "rows": lambda a: a[np.array([4, 0, 4])],
    "mask": lambda a: a[np.arange(6) % 2 == 0],
    "column": lambda a: a[:, 1],
    "span": lambda a: a[1:4, 2:],
    "columns": lambda a: a[1:3, [3, 0]],
    "cells": lambda a: a[[0, 5], [1, 2]],
    "rows of a span": lambda a: a[np.array([3, 1]), 1:3],
    "arithmetic": lambda a: np.ones(4) - a * (a != 5),
    "joined": lambda a: np.concatenate([a, a.T.T]),
    "sizes": lambda a: (*a.shape, len(a), a.nbytes),
}


@pytest.mark.parametrize("use", USES)
def test_picked_rows_act_as_their_copy(use):
    twice = PickedRows(PickedRows(ARRAY, np.arange(1, 15)), PLACES - 1)
    for picked in (PickedRows(ARRAY, PLACES), twice):
        np.testing.assert_array_equal(USES[use](picked), USES[use](ARRAY[PLACES]), strict=True)


def test_a_large_sample_takes_little_memory():
    data = simulated(additive, make_schema((6, 8), numeric=100), 9000)
    tracemalloc.start()
    sample = data.sampled(5000)
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert used < sample.train.values.nbytes / 4


@pytest.mark.parametrize("preset", ["lr", "gbdt"])
def test_a_view_trains_the_same_model_as_a_copy(preset):
    view = simulated(additive, make_schema((6, 8), numeric=1, multi=2), 900).sampled(400)
    model, settings = {"preset": preset, "statistics": {"pairs": 1}}, {"epochs": 1} if preset == "lr" else {}
    logits = [train(model, data, **settings).logits for data in (view, replace(view, train=view.train[:]))]
    np.testing.assert_array_equal(*logits)
