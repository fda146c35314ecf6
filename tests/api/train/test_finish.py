import numpy as np
import pytest

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.errors import AutoCTRError
from autoctr.serving.scorer import Scorer
from tests.api.train.days import DATA, config, day

BAG = {"finish": {"kind": "bag", "folds": 3}}


def test_validation_rows_are_encoded_as_if_they_had_been_in_the_training_file():
    log, settings = day(0), DataConfig(**DATA)
    tables = {"table": log[:900], "valid": log[900:1200], "test": log[1200:]}
    base = BaseEncoder(load_dataset(settings, **tables).encoder, trains_valid_rows=True)
    wider, plain = (
        load_dataset(settings, base, **tables),
        load_dataset(settings, table=log[:1200], valid=log[1200:]),
    )
    assert wider.schema == plain.schema and len(wider.valid) == 0
    for name in ("ids", "values", "sequences", "labels"):
        np.testing.assert_array_equal(getattr(wider.train, name), getattr(plain.train, name))
        np.testing.assert_array_equal(getattr(wider.test, name), getattr(plain.valid, name))


@pytest.mark.parametrize("split", ["random", "group"])
def test_folds_have_equal_click_rates_or_whole_groups(split):
    data = load_dataset(DataConfig(split=split, group="user"), table=day(0)).training
    folds = [data.fold(number, 3) for number in range(3)]
    assert all(len(one.train) + len(one.valid) == len(data.train) for one in folds)
    assert sorted(np.concatenate([one.valid.values[:, 0] for one in folds])) == sorted(
        data.train.values[:, 0]
    )
    if split == "group":
        assert not any(set(one.train.groups) & set(one.valid.groups) for one in folds)
    else:
        assert np.ptp([one.valid.clicks.sum() for one in folds]) <= 1


@pytest.mark.slow
def test_a_refit_learns_from_the_validation_rows_and_never_from_the_test_rows():
    tables = {"data": day(0, 1000), "valid": day(2, 600), "test": day(2, 700)}
    plain, finished = (autoctr.train(config("gbdt") | more, **tables) for more in ({}, {"finish": "refit"}))
    assert finished.metrics["valid"] == plain.metrics["valid"]
    assert finished.metrics["test"] == pytest.approx(finished.evaluate(tables["test"]).metrics)
    assert finished.metrics["test"]["auc"] > plain.metrics["test"]["auc"] + 0.05
    flipped = tables | {"test": tables["test"].assign(click=1 - tables["test"].click)}
    with pytest.warns(match="no better than the click rate"):
        other = autoctr.train(config("gbdt") | {"finish": "refit"}, **flipped)
    np.testing.assert_array_equal(other.predict(day(3)), finished.predict(day(3)))
    with pytest.raises(AutoCTRError, match=r"split by time.*finish=refit"):
        autoctr.train(config("gbdt") | BAG, **tables)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This model")
def test_coin_flips_stay_at_chance_out_of_fold():
    """The folds are of one size, and the model learns by heart whatever its features give away."""
    random = np.random.default_rng(0)
    log = day(0, 5000).assign(click=np.tile([0, 1], 2500)[random.permutation(5000)])
    log["item"] = [f"i{one}" for one in random.integers(1000, size=5000)]
    train = {"epochs": 20, "batch_size": 256, "learning_rate": 0.05, "embedding_l2": 0, "threads": 1}
    recipe = {"model": {"preset": "fm", "statistics": {"pairs": 3}}, "train": train}
    with pytest.raises(AutoCTRError, match="histories would show"):
        autoctr.train(recipe | BAG | {"data": DATA | {"split": "random"}}, log)
    bundle = autoctr.train(recipe | BAG | {"data": DATA | {"split": "random", "histories": {}}}, log)
    assert bundle.evaluate(log, include_learnt=True).metrics["auc"] > 0.6
    assert bundle.metrics["out_of_fold"]["auc"] == pytest.approx(0.5, abs=0.025)


@pytest.mark.slow
def test_a_bag_is_stored_exported_continued_and_made_of_all_rows(tmp_path):
    members = [config("gbdt")["model"], config("gbdt_lr")["model"]]
    model = {
        "kind": "ensemble",
        "members": [{"model": one, "weight": n + 1} for n, one in enumerate(members)],
    }
    settings, log = {"model": model, "data": {"split": "random", "negative_rate": 0.5}} | BAG, day(0, 3000)
    bag = autoctr.train(settings, log, output=tmp_path / "bag")
    assert bag.metrics["out_of_fold"]["auc"] > 0.75
    assert bag.predict(log).mean() == pytest.approx(log.click.mean(), abs=0.02)
    np.testing.assert_array_equal(autoctr.load(tmp_path / "bag").predict(log), bag.predict(log))
    autoctr.export_onnx(tmp_path / "bag", tmp_path / "export")
    np.testing.assert_allclose(Scorer(tmp_path / "export").score(log), bag.predict(log), atol=1e-5)
    continued = autoctr.train(data=day(2), start_from=tmp_path / "bag")
    assert (len(continued.config.members()), continued.config.finish.kind) == (6, "refit")
    assert continued.metrics["test"]["auc"] > continued.metrics["test_at_start"]["auc"] + 0.05
    whole = autoctr.train(settings, log, refit=True)
    assert whole.config.folds == 3
    assert whole.metrics.keys() == {"valid_before_refit", "test_before_refit", "out_of_fold"}
