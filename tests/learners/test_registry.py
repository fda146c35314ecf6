"""A whole new kind of learner, in this one file."""

from typing import Literal

import numpy as np
import pytest

import autoctr
from autoctr.config.model import MODEL_CONFIGS, SingleModelSettings
from autoctr.learners.base import Fit, Model
from autoctr.learners.learner import Learner
from autoctr.learners.registry import LEARNERS, register_learner
from autoctr.metrics.scores import measure_rows


@pytest.fixture(autouse=True)
def click_rate_learner():
    class ClickRateConfig(SingleModelSettings):
        kind: Literal["click_rate"] = "click_rate"
        column: int = 0
        smoothing: float = 1.0

    class ClickRateModel(Model):
        def __init__(self, column, table, negative_rate):
            super().__init__(negative_rate)
            self.column, self.table = column, table

        @property
        def parameter_count(self):
            return len(self.table)

        def raw_logits(self, rows):
            return self.table[rows.ids[:, self.column]]

        def save(self, folder):
            np.save(folder / "table.npy", self.table)

    @register_learner("click_rate")
    class ClickRateLearner(Learner):
        def fit(self, data, monitor, options):
            column, smoothing = self.config.model.column, self.config.model.smoothing
            size = data.schema.vocabularies[data.schema.categorical[column].vocabulary].size
            ids, clicks = data.train.ids[:, column], data.train.clicks
            clicked, ignored = (np.bincount(ids[clicks == label], minlength=size) for label in (1, 0))
            table = np.log((clicked + smoothing) / (ignored + smoothing))
            model = ClickRateModel(column, table, data.negative_rate)
            logits = model.logits(data.valid)
            return Fit(model, self.config, measure_rows(logits, data.valid), logits)

        def load(self, folder, schema, negative_rate, device):
            return ClickRateModel(self.config.model.column, np.load(folder / "table.npy"), negative_rate)

    yield
    del MODEL_CONFIGS["click_rate"], LEARNERS["click_rate"]


def log(rows=3000):
    random = np.random.default_rng(0)
    site, ad = random.integers(6, size=(2, rows))
    clicks = random.random(rows) < 1 / (1 + np.exp(2.5 - (site + ad) / 2))
    return [
        {"site": f"s{one}", "ad": f"a{other}", "click": int(click)}
        for one, other, click in zip(site, ad, clicks, strict=True)
    ]


@pytest.mark.slow
def test_a_new_learner_is_searched_blended_saved_and_loaded(tmp_path):
    model = {"kind": "click_rate", "column": {"choice": [0, 1]}, "smoothing": {"choice": [1, 5]}}
    space = {"model": model, "search": {"baselines": [], "keep": 4}}
    result = autoctr.search(space, log(), label="click", study=tmp_path, trials=4)

    assert [trial.name for trial in result.trials] == ["click_rate"] * 4
    assert {member.model.column for member in result.best.config.model.members} == {0, 1}
    assert result.best.metrics["test"]["auc"] > result.single.metrics["test"]["auc"] + 0.02
    assert "click_rate" in result.report.read_text()
    np.testing.assert_array_equal(
        autoctr.load(tmp_path / "best").predict(log(50)), result.best.predict(log(50))
    )


@pytest.mark.slow
def test_what_a_learner_does_not_implement_is_refused_by_name(tmp_path):
    bundle = autoctr.train({"model": {"kind": "click_rate"}}, log(), label="click")
    with pytest.raises(autoctr.AutoCTRError, match="kind click_rate cannot be exported"):
        autoctr.export_onnx(bundle, tmp_path / "serving")
