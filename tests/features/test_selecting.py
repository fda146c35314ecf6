"""`model.columns`, from the ranking to a request without the dropped columns. The logs are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.bundle.bundle import blend, encoder_of
from autoctr.config.config import build_config
from autoctr.config.data import DataConfig
from autoctr.config.transforms import ColumnsConfig, CooccurrenceConfig, StatisticsConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.selection import FieldSelection
from autoctr.features.selecting import by_elimination, choose_columns
from autoctr.features.transform import fit_transforms
from tests.learners.simulated import changed, simulated, train
from tests.nn.helpers import make_schema

pytestmark = pytest.mark.filterwarnings("ignore:The validation rows have only")
KINDS = dict.fromkeys(["user", "item", "shop"], "categorical") | {"price": "numeric", "tags": "multi"}


def log(rows=1500, items=20, start="2024-05-01"):
    random = np.random.default_rng(items)
    item, price = random.integers(items, size=rows), random.normal(size=rows)
    return pd.DataFrame(
        {
            "at": pd.Timestamp(start) + pd.to_timedelta(np.arange(rows) * 7, "min"),
            "user": [f"u{one}" for one in random.integers(10, size=rows)],
            "item": [f"i{one}" for one in item],
            "shop": [f"s{one}" for one in random.integers(4, size=rows)],
            "tags": [f"t{one}|t{other}" for one, other in random.integers(5, size=(rows, 2))],
            "price": price,
            "click": (random.random(rows) < 0.1 + 0.5 * (item % 2) + 0.3 * (price > 0)).astype(int),
        }
    )


def test_elimination_equals_refitting_without_each_variable():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(400, 6)) + random.normal(size=(400, 1))
    target = inputs @ [0.5, 3, 1, 0.2, 2, 5] + random.normal(size=400)
    inputs, target, left, dropped = inputs - inputs.mean(0), target - target.mean(), list(range(6)), []
    while left[1:]:
        errors = [np.linalg.lstsq(inputs[:, np.setdiff1d(left, one)], target)[1] for one in left]
        dropped.append(left.pop(np.argmin(errors)))
    assert by_elimination(np.cov(inputs.T, target)) == left + dropped[::-1]


def test_a_share_keeps_one_of_two_copies_and_no_noise():
    def logits(rows):
        return 3 * (rows.ids[:, 1] % 2) + np.sign(np.nan_to_num(rows.values[:, 0])) - 1.5

    data = simulated(logits, make_schema((200, 6, 6, 4), numeric=2, multi=2))
    data = changed(data, lambda rows: {"ids": rows.ids[:, [0, 1, 1, 3]]})
    assert choose_columns(ColumnsConfig(share=1 / 3), data).names in (
        {"c1", "n0", "tags"},
        {"c2", "n0", "tags"},
    )


def test_a_share_leaves_cooccurrence_its_two_ids():
    data = simulated(lambda rows: np.sign(np.nan_to_num(rows.values)).sum(1), make_schema(numeric=2))
    for others, ids in (([], 0), ([CooccurrenceConfig()], 2)):
        schema = fit_transforms([ColumnsConfig(share=0.01), *others], data)[0].schema
        assert (len(schema.numeric), len(schema.categorical)) == (2, ids)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({"kind": "gbdt", "rounds": 3, "statistics": {"pairs": 1}}, {}),
        ({"preset": "fm", "cooccurrence": {}}, {"optimizer": "adagrad", "epochs": 1}),
        ({"preset": "fm"}, {"epochs": 1}),
    ],
    ids=["trees", "adagrad", "adam"],
)
def test_a_model_equals_that_of_a_log_without_the_other_columns(model, settings):
    data = simulated(lambda rows: rows.ids[:, 2] % 2, make_schema((6, 8, 4), numeric=2, multi=2), count=600)
    kept = ["c0", "c2", "n1"]
    fewer = changed(
        replace(data, schema=data.schema.only(kept)),
        lambda rows: {"ids": rows.ids[:, ::2], "values": rows.values[:, 1:], "sequences": rows.ids[:, :0]},
    )
    found = train(model | {"columns": {"names": kept}}, data, **settings).model
    expected = train(model, fewer, **settings).model
    np.testing.assert_array_equal(found.logits(data.valid), expected.logits(fewer.valid))
    assert found.parameter_count == expected.parameter_count


def test_names_bring_a_time_s_parts_and_a_history_s_target():
    histories = {"seen": {"user": "user", "item": "item"}}
    config = DataConfig(label="click", columns=KINDS | {"at": "time"}, time="at", histories=histories)
    data = load_dataset(config, table=log()).training
    settings = [StatisticsConfig(), ColumnsConfig(names=["AT", "Seen"])]
    transforms, given = fit_transforms(settings, data)
    parts = {name for name in data.schema.field_names if name.startswith("at.")}
    assert parts and set(transforms.schema.field_names) == parts | {"seen", "item"}
    assert given().train.unseen.shape == given().train.ids.shape == (len(data.train), len(parts) + 1)
    with pytest.raises(autoctr.AutoCTRError, match=r"'colour' is not among the features, which are .*user"):
        choose_columns(ColumnsConfig(names=["colour"]), data)


@pytest.mark.parametrize("keys", [{}, {"share": 0.5, "names": ["user"]}])
def test_it_takes_either_a_share_or_names(keys):
    with pytest.raises(autoctr.AutoCTRError, match="either a share"):
        build_config({"model": {"kind": "gbdt", "columns": keys}})


def test_widening_puts_each_kept_cell_back():
    data = simulated(lambda rows: 0, make_schema(numeric=2, multi=2, history=3), count=30)
    selection, rows = FieldSelection(data.schema, ["c0", "n1", "seen"]), data.valid
    found = selection.widened(selection.narrowed(rows))
    np.testing.assert_array_equal(found.ids, rows.ids * [1, 0, 0])
    np.testing.assert_array_equal(found.values, rows.values * [np.nan, 1])
    np.testing.assert_array_equal(found.sequences, np.where([0, 0, 1, 1, 1], rows.sequences, -1))


@pytest.mark.slow
def test_dropped_columns_are_not_demanded_and_a_blend_demands_those_of_any_member(tmp_path):
    frame = log()
    items = pd.DataFrame(
        {"item": [f"i{n}" for n in range(20)], "kind": list("ab" * 10), "hue": list("wxyz" * 5)}
    )
    items.to_csv(tmp_path / "items.csv", index=False)
    pd.DataFrame({"shop": [f"s{n}" for n in range(4)], "town": list("ppqq")}).to_csv(
        tmp_path / "shops.csv", index=False
    )
    joins = [{"path": str(tmp_path / f"{key}s.csv"), "key": key} for key in ("item", "shop")]
    data = {"label": "click", "columns": KINDS, "time": "at", "joins": joins}
    trees, network = (
        autoctr.train({"data": data, "model": model | {"columns": {"names": names}}, "train": own}, frame)
        for model, names, own in [
            ({"kind": "gbdt", "rounds": 5, "statistics": {}}, ["kind"], {}),
            ({"preset": "lr"}, ["price", "tags"], {"epochs": 2}),
        ]
    )
    both = blend([trees, network], [1, 1])
    for bundle, columns in [(trees, ["item"]), (both, ["item", "tags", "price"])]:
        bundle.save(tmp_path / "bundle")
        loaded, rows = autoctr.load(tmp_path / "bundle"), frame[columns]
        autoctr.export_onnx(loaded, tmp_path / "export")
        scorer, expected = autoctr.Scorer(tmp_path / "export"), loaded.predict(frame)
        assert scorer.fields == columns and expected.std() > 0.01
        np.testing.assert_allclose(loaded.predict(rows[:9]), expected[:9], atol=1e-6)
        np.testing.assert_array_equal(loaded.predict(rows), expected)
        np.testing.assert_allclose(scorer.score(rows), expected, atol=1e-5)
        assert not any('"hue":' in file.read_text() for file in (tmp_path / "export").glob("join-*.json"))
    clicks = frame["click"]
    logloss = -np.mean(np.log(np.where(clicks, expected, 1 - expected)))
    for rows in (frame, frame[[*columns, "at", "click"]]):
        scored = loaded.evaluate(rows, include_learnt=True)
        assert scored.metrics["logloss"] == pytest.approx(logloss) and not scored.warnings
    assert loaded.evaluate(rows).learnt_rows == loaded.evaluate(frame).learnt_rows > 0
    assert loaded.evaluate(rows.drop(columns="at")).rows == len(frame)
    with pytest.raises(autoctr.AutoCTRError, match="lacks the column 'price'"):
        loaded.evaluate(rows.drop(columns="price"))


@pytest.mark.slow
def test_columns_and_vectors_go_through_a_refit_an_update_and_a_request(tmp_path):
    model = {"preset": "fm", "cooccurrence": {}, "trends": {}}
    model["columns"] = {"names": ["user", "item"]}
    config = {
        "data": {"label": "click", "columns": KINDS, "time": "at"},
        "model": model,
        "train": {"optimizer": "adagrad", "epochs": 3},
    }
    autoctr.train(config, log(), refit=True, output=tmp_path / "first")
    kept, first = ["at", "user", "item", "click"], tmp_path / "first"
    with pytest.raises(autoctr.AutoCTRError, match="lacks the column 'at'"):
        autoctr.train(None, log()[kept[1:]], start_from=first)
    rows = pd.concat([log()[:500], log(items=26, start="2024-05-10")])[kept]
    autoctr.train(None, rows, start_from=first, output=first, refit=True)
    continued = autoctr.load(first)
    assert encoder_of(continued).learnt.sketches[-1].rows == len(rows) - 500
    autoctr.export_onnx(continued, tmp_path / "export")
    items = ["i0", "i1", "i24", "i25", "unseen"]
    scores = autoctr.Scorer(tmp_path / "export").rank({"user": "u1"}, items)
    np.testing.assert_allclose(
        scores, continued.predict([{"user": "u1", "item": one} for one in items]), atol=1e-5
    )
    assert scores[1] > scores[0] + 0.1 and scores[3] > scores[2] + 0.1
