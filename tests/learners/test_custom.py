"""A learner of the user's own. tests/docs/test_examples.py searches, blends and refits one."""

from types import SimpleNamespace
from typing import Literal
from unittest.mock import patch

import cloudpickle
import numpy as np
import pytest
import torch

import autoctr
from autoctr.config.config import build_config
from autoctr.config.model import MODEL_CONFIGS
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.fit import fit
from autoctr.learners.options import FitOptions
from autoctr.study.execution.joining import run_task, worker_spec_for
from tests.learners.simulated import additive, simulated
from tests.logs import simulated_frame
from tests.nn.helpers import make_schema, sigmoid

DATA = simulated(additive, make_schema((6, 8), numeric=1, multi=2), 1500)
CONFIG = {"model": {"kind": "steps"}, "train": {"calibrate": False}}


@pytest.fixture(autouse=True)
def steps():
    with patch.dict(MODEL_CONFIGS):

        class Steps(autoctr.CustomLearner):
            """A weight for each value of the first column, by gradient steps. Validation keeps half."""

            kind: Literal["steps"] = "steps"
            rounds: int = 20

            def fit(self, train, valid, run):
                ids, tables = train.categories[:, 0], [np.zeros(run.category_counts[0])]
                while len(tables) <= self.rounds and not (len(tables) > 2 and run.out_of_time()):
                    errors = train.weights * (train.labels - sigmoid(tables[-1][ids]))
                    tables.append(tables[-1] + 5 * np.bincount(ids, errors, len(tables[0])) / len(ids))
                return np.array(tables[: 11 if valid else None])

            def logits(self, model, rows, threads):
                return model[-1, rows.categories[:, 0]]

            def save(self, model, folder):
                np.save(folder / "tables.npy", model)

            def load(self, folder):
                return np.load(folder / "tables.npy")

            def parameter_count(self, model):
                return model.shape[1]

            def kept_rounds(self, model):
                return len(model) - 1

        yield Steps


def test_a_refit_repeats_the_kept_rounds_without_validation_rows():
    first = fit(build_config(CONFIG), DATA)
    again = fit(first.config, DATA, options=FitOptions(schedule=first.schedule))
    assert first.valid["auc"] > 0.55 and first.schedule.length == 10
    np.testing.assert_array_equal(again.logits, first.logits)


def test_a_run_that_is_cut_short_has_a_config_that_repeats_it_and_such_a_refit_is_abandoned():
    late = Monitor(out_of_time=lambda: True)
    short = fit(build_config(CONFIG), DATA, late)
    assert short.is_cut_short and short.config.model.rounds == 2
    np.testing.assert_array_equal(fit(short.config, DATA).logits, short.logits)
    with pytest.raises(OutOfTimeError):
        fit(build_config(CONFIG), DATA, late, FitOptions(schedule=fit(build_config(CONFIG), DATA).schedule))


def test_it_gets_lists_and_transforms_as_numbers_and_no_labels_to_score(steps):
    with patch.object(steps, "logits", autospec=True, side_effect=steps.logits) as logits:
        for statistics in (None, {"pairs": 1}):
            fit(build_config({"model": {"kind": "steps", "statistics": statistics}}), DATA)
    plain, transformed = (call.args[2] for call in logits.call_args_list)
    np.testing.assert_array_equal(plain.numbers[:, 0], DATA.valid.values[:, 0])
    np.testing.assert_array_equal(plain.numbers[:, 1], (DATA.valid.sequences >= 0).sum(1))
    assert transformed.numbers.shape[1] > plain.numbers.shape[1] and plain.labels is None


def test_a_bundle_says_what_it_needs_and_what_it_cannot_do(tmp_path):
    frame = simulated_frame(600)
    bundle = autoctr.train(CONFIG, frame, output=tmp_path / "m")
    np.testing.assert_array_equal(autoctr.load(tmp_path / "m").predict(frame), bundle.predict(frame))
    with pytest.raises(autoctr.AutoCTRError, match="kind steps cannot be exported, since it needs your own"):
        autoctr.export_onnx(bundle, tmp_path / "serving")
    with pytest.raises(autoctr.AutoCTRError, match="kind steps cannot be continued"):
        autoctr.train(None, simulated_frame(600, 1), start_from=tmp_path / "m")
    del MODEL_CONFIGS["steps"]
    with pytest.raises(autoctr.AutoCTRError, match=r"needs the class Steps from test_custom\.py.*--import"):
        autoctr.load(tmp_path / "m")
    with pytest.raises(autoctr.AutoCTRError, match=r"unknown kind 'steps'.*--import"):
        build_config(CONFIG)


@pytest.mark.parametrize("rule", [{"offset": "base"}, {"monotone": {"base": "decreasing"}}])
def test_it_is_refused_under_a_rule_unless_it_learns_offsets(rule, steps):
    frame = simulated_frame(600).assign(base=lambda frame: sigmoid(-frame.price))
    with pytest.raises(autoctr.UnsuitableModelError, match=f"data.{min(rule)}"):
        autoctr.train(CONFIG | {"data": rule}, frame)
    steps.learns_offset = True
    with patch.object(steps, "fit", autospec=True, side_effect=steps.fit) as own_fit:
        autoctr.train(CONFIG | {"data": rule}, frame)
    for rows in own_fit.call_args.args[1:3]:
        assert rows.numbers.shape[1] == 1 and rows.offsets.shape == rows.labels.shape


def test_it_travels_to_a_worker_that_cannot_import_it(tmp_path):
    sent = cloudpickle.dumps(worker_spec_for(tmp_path, None, SimpleNamespace(documents=[CONFIG])))
    del MODEL_CONFIGS["steps"]
    run_task(cloudpickle.loads(sent), torch.get_num_threads(), recall=tmp_path)
    assert build_config(CONFIG).model.rounds == 20


def test_mistakes_in_a_learner_are_named(steps):
    with pytest.raises(autoctr.AutoCTRError, match="lacks these methods: fit, load, logits"):

        class Empty(autoctr.CustomLearner):
            kind: Literal["empty"] = "empty"

    with pytest.raises(autoctr.AutoCTRError, match="no built-in kind has"):

        class Taken(steps):
            kind: Literal["gbdt"] = "gbdt"

    with (
        patch.object(steps, "logits", lambda self, model, rows, threads: np.zeros((len(rows.numbers), 2))),
        pytest.raises(autoctr.AutoCTRError, match="one number for each row"),
    ):
        fit(build_config(CONFIG), DATA)
