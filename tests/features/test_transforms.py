"""What every feature transform must do, and that a new one needs no change outside its own file."""

import runpy
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import autoctr
from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.config.json_schema import config_schema
from autoctr.config.transforms import TRANSFORM_CONFIGS
from autoctr.data.dataset import load_dataset
from autoctr.features import storage
from autoctr.features.graph import Graph
from autoctr.features.transform import TRANSFORMS, Transforms, fit_transforms
from tests.learners.simulated import renumbered

pytestmark = pytest.mark.filterwarnings("ignore:The validation rows have only")
NAMES = [*(name for name in TRANSFORM_CONFIGS if name not in ("columns", "crosses")), "lift"]
KEYS = {"statistics": {"pairs": 99}, "trends": {"pairs": 99}}  # all, so that no label changes the choice
COLUMNS = {"item": "categorical", "user": "categorical", "price": "numeric"}
DATA = {"label": "click", "columns": COLUMNS, "time": "at", "split": "time"}


@pytest.fixture(scope="module", autouse=True)
def example_transform():
    runpy.run_path(str(Path(__file__).with_name("example_transform.py")))
    yield
    del TRANSFORMS[TRANSFORM_CONFIGS.pop("lift")]


def log(rows, items=20, start="2024-05-01"):
    random = np.random.default_rng(items)
    item = random.integers(items, size=rows)
    return pd.DataFrame(
        {
            "at": pd.Timestamp(start) + pd.to_timedelta(np.arange(rows) // 3, "min"),
            "item": [f"i{one}" for one in item],
            "user": [f"u{one}" for one in random.integers(10, size=rows)],
            "price": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "click": (random.random(rows) < 0.1 + 0.7 * (item % 2)).astype(int),
        }
    )


@pytest.fixture(scope="module")
def data():
    dataset = load_dataset(DataConfig(**DATA, recency={"delay": "1m"}), table=log(600))
    return replace(dataset.training.sampled(400), cache=None)


def settings_of(*names):
    return [TRANSFORM_CONFIGS[name](**KEYS.get(name, {})) for name in names]


def fitted(name, data, earlier=None):
    transforms, transformed = fit_transforms(settings_of(name), data, earlier=earlier)
    return transforms, transformed()


def served(transforms, rows):
    return transforms.added_to(replace(rows[:], labels=None, times=None, requests=None, units=None)).derived


def flipped(rows, places):
    labels = np.array(rows.labels)
    labels[places] ^= 1
    return replace(rows, labels=labels)


@pytest.mark.parametrize("name", NAMES)
class TestContract:
    def test_held_out_rows_get_what_each_is_served_alone(self, name, data):
        transforms, given = fitted(name, data)
        alone = np.vstack([served(transforms, data.valid[n : n + 1]) for n in range(len(data.valid))])
        np.testing.assert_array_equal(given.valid.derived, alone)
        for rows in (given.train, given.valid):
            assert rows.derived.shape == (len(rows), transforms.width) and rows.derived.dtype == np.float32
            assert np.abs(rows.derived).max() < 20 and rows.derived.std(0).any()

    @pytest.mark.parametrize("split", ["time", "row", "group"])
    def test_a_label_reaches_no_row_that_the_split_keeps_it_from(self, name, data, split):
        if name == "trends" and split != "time":
            with pytest.raises(autoctr.AutoCTRError, match="split by time"):
                fitted(name, replace(data, split_by=split))
            return
        row, groups = 200, np.arange(len(data.train)) % 23
        times = data.train.times
        blind = {"time": times <= times[row], "row": [row], "group": groups == groups[row]}
        data = replace(
            data, train=replace(data.train, units=groups if split == "group" else None), split_by=split
        )
        changed = replace(data, train=flipped(data.train, row), valid=flipped(data.valid, slice(None)))
        before, after = (fitted(name, one)[1].train.derived[blind[split]] for one in (data, changed))
        np.testing.assert_allclose(after, before, atol=1e-6)

    def test_nothing_is_learnt_from_validation_rows(self, name, data):
        other = fitted(name, replace(data, valid=flipped(data.valid[:5], slice(None))))[0]
        np.testing.assert_array_equal(served(other, data.valid), fitted(name, data)[1].valid.derived)

    def test_a_cache_changes_nothing_even_when_damaged(self, name, data, tmp_path):
        expected = fitted(name, data)[1].train.derived
        for is_damaged in (False, False, True):
            for file in [*tmp_path.rglob("*.npy"), *tmp_path.rglob("*.bin")] if is_damaged else ():
                file.write_bytes(file.read_bytes()[:-4] + b"oops")
            np.testing.assert_array_equal(
                fitted(name, replace(data, cache=tmp_path))[1].train.derived, expected
            )

    def test_it_is_saved_and_loaded(self, name, data, tmp_path):
        transforms, given = fitted(name, data)
        transforms.save(tmp_path)
        loaded = Transforms.load(settings_of(name), tmp_path, data.schema)
        np.testing.assert_array_equal(served(loaded, data.valid), given.valid.derived)
        assert (loaded.schema, loaded.parameter_count) == (transforms.schema, transforms.parameter_count)

    def test_it_follows_renumbered_ids_and_continues_with_the_same_fields(self, name, data):
        transforms, given = fitted(name, data)
        later, ids = renumbered(data)
        carried = transforms.renumbered(later.schema, ids)
        np.testing.assert_array_equal(served(carried, later.valid), given.valid.derived)
        assert fitted(name, later, carried)[0].schema.derived == transforms.schema.derived

    def test_its_graph_gives_the_same_values(self, name, data, tmp_path):
        transforms, given = fitted(name, data)
        graph = Graph(data.schema)
        graph.add_output("derived", graph.join([transforms.parts[name].export(graph)]), transforms.width)
        graph.save(tmp_path / "graph.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "graph.onnx")
        arrays = data.valid[:].arrays | {"ids": data.valid.ids.astype(np.int64)}
        (found,) = session.run(None, {one.name: arrays[one.name] for one in session.get_inputs()})
        np.testing.assert_allclose(found, given.valid.derived, atol=1e-6)


@pytest.mark.parametrize("cells_in_memory", [0, 10**9])
def test_several_transforms_stand_side_by_side(data, cells_in_memory, monkeypatch):
    alone = [fitted(name, data)[1].train.derived for name in NAMES]
    monkeypatch.setattr(storage, "MOST_CELLS_IN_MEMORY", cells_in_memory)
    given = fit_transforms(settings_of(*NAMES), data)[1]()
    np.testing.assert_array_equal(given.train.derived, np.hstack(alone))
    assert len({field.name for field in given.schema.derived}) == len(given.schema.derived)


def test_a_new_transform_s_keys_are_checked_like_any_other():
    model = {"kind": "gbdt", "lift": {"column": "user"}, "statistics": {}}
    config = build_config({"model": model})
    assert build_config(config.to_document()) == config
    assert config.model.describe() == "gbdt with statistics and lift"
    assert build_config({"model": {"kind": "gbdt", "lift": None}}) == build_config({"model": "gbdt"})
    validator = jsonschema.Draft202012Validator(config_schema())
    assert validator.is_valid({"model": model})
    for wrong, message in (
        ({"lift": {"column": ""}}, r"model\.lift\.column: string"),
        ({"lfit": {}}, "'lift'"),
    ):
        assert not validator.is_valid({"model": model | wrong})
        with pytest.raises(autoctr.AutoCTRError, match=message):
            build_config({"model": model | wrong})


@pytest.mark.slow
def test_a_new_transform_is_searched_refitted_continued_exported_and_served(tmp_path):
    # Every id is too rare for the trees themselves, so only the transform can tell the items apart.
    lift = {"one_of": {"without": None, "with": {"column": {"choice": ["item", "user"]}}}}
    space = {
        "data": DATA,
        "model": {"kind": "gbdt", "rounds": 10, "min_count": 10**6, "lift": lift},
        "search": {"baselines": [], "sampler": "grid"},
    }
    best = autoctr.search(space, log(1500), study=tmp_path / "study", trials=3).single
    assert best.config.model.lift.column == "item" and best.metrics["test"]["auc"] > 0.75

    autoctr.train(best.config.to_document(), log(1500), refit=True, output=tmp_path / "refitted")
    later = log(1500, items=26, start="2024-05-02")
    autoctr.train(
        None, later, start_from=tmp_path / "refitted", accept_drift=True, output=tmp_path / "continued"
    )
    continued = autoctr.load(tmp_path / "continued")
    autoctr.export_onnx(continued, tmp_path / "export")
    context = {"at": "2024-05-03 10:00:00", "user": "u1", "price": 0.5}
    items = ["i0", "i1", "i24", "i25", "unseen"]
    scores = autoctr.Scorer(tmp_path / "export").rank(context, items)
    np.testing.assert_allclose(
        scores, continued.predict([context | {"item": one} for one in items]), atol=1e-5
    )
    assert scores[1] > scores[0] + 0.1 and scores[3] > scores[2] + 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "train", [{"optimizer": "adagrad"}, {"learning_rate": 0.1, "batch_size": 64}], ids=str
)
def test_networks_and_compiled_models_learn_from_a_new_transform(train):
    model = {"preset": "lr", "features": {"min_count": 10**6}, "lift": {}}
    bundle = autoctr.train({"data": DATA, "model": model, "train": train | {"epochs": 2}}, log(1500))
    assert bundle.metrics["test"]["auc"] > 0.75
