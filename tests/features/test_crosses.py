"""Crosses as ids, against dictionaries. The logs are simulated."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.config.config import build_config
from autoctr.config.transforms import ColumnsConfig, CrossesConfig, StatisticsConfig
from autoctr.data.training import TrainingData
from autoctr.features import selecting, storage
from autoctr.features.transform import Transforms, fit_transforms
from tests.learners.simulated import renumbered
from tests.nn.helpers import make_schema, random_rows

SCHEMA, SETTINGS = make_schema((12, 9)), [CrossesConfig()]
ROWS, LATER = random_rows(SCHEMA, 200), random_rows(SCHEMA, 150, seed=1)
DATA = TrainingData(SCHEMA, ROWS, LATER)


def common(rows):
    counts = Counter(map(tuple, rows.ids.tolist()))
    return {pair: count for pair, count in counts.items() if count > 1 and all(pair)}


def named(rows):
    found = {(first, second, own) for first, second, own in np.asarray(rows.ids).tolist() if own}
    assert len(found) == len({own for *_, own in found})
    return {(first, second): own for first, second, own in found}


def test_each_recurring_combination_has_an_id_from_the_commonest_on(tmp_path):
    transforms, given = fit_transforms(SETTINGS, DATA)
    ids, counts = named(given().train), common(ROWS)
    assert ids.keys() == counts.keys()
    words = transforms.schema.vocabularies["cross of c0 × c1"]
    assert words.counts().tolist() == [counts[pair] for pair in sorted(ids, key=ids.get)]
    transforms.save(tmp_path)
    loaded = Transforms.load(SETTINGS, tmp_path, SCHEMA)
    assert loaded.schema == transforms.schema
    for rows in (given().valid, loaded.added_to(LATER)):
        assert rows.ids[:, 2].tolist() == [ids.get(tuple(pair), 0) for pair in LATER.ids.tolist()]


def test_in_time_a_combination_is_new_until_it_has_recurred_before_the_cutoff():
    times = np.arange(200.0)
    rows = replace(ROWS, times=times, cutoffs=times - 10, unseen=ROWS.ids == 0)
    found = fit_transforms(SETTINGS, replace(DATA, train=rows, split_by="time"))[1]().train.unseen[:, 2]
    expected = [tuple(ROWS.ids[row]) not in common(ROWS[: max(row - 10, 0)]) for row in range(200)]
    assert found.tolist() == expected


def test_an_update_adds_combinations_and_says_where_the_earlier_ones_went():
    earlier, given = fit_transforms(SETTINGS, DATA)
    later, ids = renumbered(replace(DATA, train=LATER, valid=ROWS))
    transforms, _ = fit_transforms(SETTINGS, later, earlier=earlier.renumbered(later.schema, ids))
    before, after = given().train.ids[:, 2], transforms.added_to(later.valid).ids[:, 2]
    ((new_to_old,),) = (one.new_to_old.values() for one in transforms.moves)
    np.testing.assert_array_equal(new_to_old[after], before)
    assert len(new_to_old) == 1 + len(common(ROWS) | common(LATER))


def test_a_long_log_is_read_on_demand_and_gives_the_same(monkeypatch, tmp_path):
    schema, times = make_schema((12, 9, 4), numeric=2), np.arange(300.0)
    rows = random_rows(schema, 300)
    data = TrainingData(schema, replace(rows, times=times, unseen=rows.ids == 1), rows, split_by="time")
    settings = [ColumnsConfig(names=["c0", "c2", "n1"]), StatisticsConfig(), CrossesConfig(pairs=2)]
    expected = fit_transforms(settings, data)[1]().train
    monkeypatch.setattr(storage, "MOST_CELLS_IN_MEMORY", 0)
    monkeypatch.setattr(selecting, "LONG_LOG", 0)
    found, picks = fit_transforms(settings, replace(data, cache=tmp_path))[1]().train, np.arange(299, 0, -1)
    for index in (slice(7, 90), picks):
        np.testing.assert_equal(found[index].arrays, expected[index].arrays)
    np.testing.assert_equal(found.subset(picks)[:50].arrays, expected[picks[:50]].arrays)


def test_trees_without_ids_refuse_crosses():
    with pytest.raises(autoctr.AutoCTRError, match="need raw_ids"):
        build_config({"model": {"kind": "gbdt", "raw_ids": False, "statistics": {}, "crosses": {}}})


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"preset": "lr"}, {"kind": "gbdt", "max_depth": 1, "rounds": 30}], ids=str)
def test_an_additive_model_learns_a_pair_is_updated_and_served(model, tmp_path):
    def log(items):
        random = np.random.default_rng(len(items))
        site, item, noise = (
            random.integers(4, size=3000),
            random.choice(items, 3000),
            random.integers(5, size=3000),
        )
        click = random.random(3000) < 0.1 + 0.8 * ((site + item) % 2)
        return pd.DataFrame({"noise": noise, "site": site, "item": item, "click": click})

    data = {"label": "click", "columns": dict.fromkeys(["noise", "site", "item"], "categorical")}
    config = {"data": data | {"find_copies": False}, "model": model | {"crosses": {"pairs": 1}}}
    config["model"] |= {"learning_rate": 0.5} if "kind" in model else {}
    config["train"] = {} if "kind" in model else {"optimizer": "adagrad", "epochs": 3}
    assert autoctr.train(config, log([0, 1, 2]), output=tmp_path / "first").metrics["test"]["auc"] > 0.85
    updated = autoctr.train(None, log([2, 3, 4, 4, 4]), start_from=tmp_path / "first", accept_drift=True)
    autoctr.export_onnx(updated, tmp_path / "export")
    context, items = {"noise": 0, "site": 0}, [0, 1, 3, 4, 99]
    scores = autoctr.Scorer(tmp_path / "export").rank(context, items)
    np.testing.assert_allclose(scores, updated.predict([context | {"item": one} for one in items]), atol=1e-5)
    assert min(scores[1], scores[2]) > max(scores[0], scores[3]) + 0.2
