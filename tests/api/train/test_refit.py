from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.learners.fit import fit
from autoctr.learners.neural.step import Stepper
from autoctr.learners.options import FitOptions
from autoctr.learners.refit import refit_model
from tests.api.train.days import DATA, QUICK, RECIPES, config, day
from tests.learners.simulated import additive, simulated
from tests.logs import TINY_MODEL

UNSTABLE = QUICK | {"learning_rate": 0.3, "epochs": 8, "validate_every": 700, "grace_steps": 0, "decay": 0.5}
CONFIGS = RECIPES | {
    "network": {"model": TINY_MODEL, "train": UNSTABLE | {"patience": 4}},
    "averaged": {"model": TINY_MODEL, "train": UNSTABLE | {"patience": 4, "average": 0.5}},
    "pretrained": {"model": TINY_MODEL | {"pretrain": "fm"}, "train": UNSTABLE},
}
ROWS = simulated(additive)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONFIGS)
def test_a_schedule_repeats_its_run_without_the_validation_rows(kind):
    settings = build_config(CONFIGS[kind])
    first = fit(settings, ROWS)
    again = refit_model(settings, replace(ROWS, valid=ROWS.valid[:0]), FitOptions(schedule=first.schedule))
    np.testing.assert_array_equal(again.logits(ROWS.valid), first.model.logits(ROWS.valid))


@pytest.mark.slow
def test_on_more_rows_the_rate_decays_and_training_ends_at_the_same_epochs(monkeypatch):
    rows_by_rate, step = {}, Stepper.__call__

    def counted(self, batch):
        rate = self.optimiser.learning_rate
        rows_by_rate[rate] = rows_by_rate.get(rate, 0) + len(batch.ids)
        step(self, batch)

    settings, few = build_config(CONFIGS["network"]), replace(ROWS, train=ROWS.train[:1000])
    schedule = replace(fit(settings, few).schedule, length=5, decays=(2, 3, 7))
    assert schedule.per_epoch == 2
    monkeypatch.setattr(Stepper, "__call__", counted)
    refit_model(settings, ROWS, FitOptions(schedule=schedule))
    assert rows_by_rate == {0.3: 2000, 0.15: 1000, 0.075: 2000}


@pytest.mark.parametrize("given", [False, True], ids=["split off", "in their own files"])
def test_all_rows_are_encoded_as_if_they_had_been_the_training_file(given):
    log, settings = day(0), DataConfig(**DATA, model_age=0)
    tables = {"table": log[:900], "valid": log[900:1200], "test": log[1200:]} if given else {"table": log}
    base_encoder = BaseEncoder(load_dataset(settings, **tables).encoder, trains_all_rows=True)
    whole, plain = (
        load_dataset(settings, base_encoder, **tables),
        load_dataset(DataConfig(**DATA, find_copies=False), table=log, valid=log),
    )
    assert whole.schema.model_copy(update={"model_age": None}) == plain.schema
    assert len(whole.valid) == 0 and whole.test is None
    assert whole.training.split_by == "time"
    for name in ("ids", "values", "sequences", "labels"):
        np.testing.assert_array_equal(getattr(whole.train, name), getattr(plain.train, name))


@pytest.mark.slow
@pytest.mark.parametrize("kind", RECIPES)
def test_a_refit_learns_what_only_the_held_out_rows_show(kind, tmp_path):
    log, later = pd.concat([day(0, 3200), day(2, 800)]), day(2, 700)
    plain = autoctr.train(config(kind), log)
    autoctr.train(config(kind), log, refit=True, output=tmp_path / "model")
    refitted = autoctr.load(tmp_path / "model")
    assert refitted.metrics == {f"{name}_before_refit": scores for name, scores in plain.metrics.items()}
    assert refitted.evaluate(later).metrics["auc"] > plain.evaluate(later).metrics["auc"] + 0.05


def test_downsampling_is_still_corrected():
    log = day(0, 4000)
    bundle = autoctr.train(config("gbdt", negative_rate=0.3), log, refit=True)
    assert bundle.predict(log).mean() == pytest.approx(log.click.mean(), abs=0.05)


@pytest.mark.slow
def test_the_command_claims_no_score_for_the_refitted_model(run):
    day(0).to_csv("log.csv", index=False)
    command = "train lr --data log.csv -o model --refit --set train.epochs=1"
    text = run(command)
    assert "on all 1,500 rows, for 1 epoch." in text and "no score of its own" in text
    assert run(f"{command} --json").keys() == {
        "bundle",
        "parameters",
        "valid_before_refit",
        "test_before_refit",
        "warnings",
    }
    assert "train.sample_rows=null" in run(f"{command} --set train.sample_rows=500", status=1)
