"""The graph's numeric encodings, and a scorer written from docs/serving.md, against training's own."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autoctr
from autoctr.bundle.bundle import encoder_of
from autoctr.data.parsing.cells import as_keys, texts
from autoctr.data.schema import QUANTILE_POINTS, NumericField, Schema
from autoctr.features.graph import FLOAT32, Graph
from autoctr.features.numeric import NUMERIC_ENCODINGS
from autoctr.features.numeric_graph import encode_numbers
from tests.formats.plain_scorer import plain_scorer
from tests.formats.v1.score_export import key
from tests.serving.logs import raw_log


@pytest.mark.parametrize("name", NUMERIC_ENCODINGS)
def test_numeric_encodings(name, tmp_path):
    random = np.random.default_rng(0)
    columns = [
        random.normal(size=300) * 50,
        random.geometric(0.5, 300) - 1,
        1.7e9 + random.random(300),  # float32 cannot tell these apart
        np.exp(random.normal(size=300) * 40),
        np.full(300, 3.0),
    ]
    quantiles = [np.quantile(one, np.linspace(0, 1, QUANTILE_POINTS), method="lower") for one in columns]
    extremes = np.repeat([[np.nan], [np.inf], [-np.inf], [0], [-3], [2], [2.5], [-3.5], [1e308]], 5, axis=1)
    values = np.vstack([np.column_stack(columns), extremes])
    encodings = [NUMERIC_ENCODINGS[name](list(one), 8) for one in quantiles]

    graph = Graph(Schema(numeric=[NumericField(name="x", quantiles=list(one)) for one in quantiles]))
    for output, value in zip(("ids", "scales"), encode_numbers(graph, encodings), strict=True):
        graph.add_output(output, graph.cast(value, FLOAT32), len(columns) * encodings[0].slots)
    graph.save(tmp_path / "graph.onnx")
    ids, scales = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, {"values": values})

    expected = [encoding.encode(column) for encoding, column in zip(encodings, values.T, strict=True)]
    np.testing.assert_array_equal(ids, np.hstack([one[0] for one in expected]))
    np.testing.assert_allclose(scales, np.hstack([one[1] for one in expected]), rtol=1e-6, atol=1e-6)


PIECES = [
    "0",
    "7",
    "12",
    ".",
    ".0",
    "-",
    "e",
    "E+",
    "e-",
    " ",
    "\t",
    "\u00a0",
    "\u3000",
    "True",
    "NULL",
    "nan",
    "é",
    "٣",
]


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.floats().map(str))
def test_the_documented_scorer_spells_keys_as_training_does(cell):
    assert key(cell) == as_keys(texts([cell]))[0].as_py()


SPELLINGS = {
    "zoned": lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S+05:30"),
    "unix": lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1ms"),
    "digits": lambda times: times.dt.strftime("%y%m%d%H"),
    "spreadsheet": lambda times: (times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
}


def exported(log, folder, **data):
    data |= {"label": "click", "split": "random"}
    bundle = autoctr.train({"data": data, "model": {"kind": "gbdt", "rounds": 1}}, log)
    autoctr.export_onnx(bundle, folder)
    return bundle, plain_scorer(folder)


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_documented_scorer_reads_times_as_training_does(spelling, tmp_path):
    log = raw_log(400)[["time", "site", "click"]]
    log["time"] = SPELLINGS[spelling](pd.to_datetime(log["time"])).astype(str).mask(log.index % 50 == 0, "")
    bundle, scorer = exported(log, tmp_path, columns={"time": "time"})
    assert len(json.loads((tmp_path / "serving.json").read_bytes())["ids"]) > 2
    (chunk,) = encoder_of(bundle).read(log)
    np.testing.assert_array_equal(scorer.encode(log.to_dict("records"))["ids"], chunk.rows.ids)


def test_the_documented_scorer_refuses_spellings_that_it_does_not_know(tmp_path):
    log = raw_log(400)[["time", "price", "click"]]
    _, scorer = exported(log, tmp_path)
    for cell in ({"price": "$1,200"}, {"time": "03/04/2024"}):
        with pytest.raises(ValueError, match=r"1,200|03/04"):
            scorer.predict([log.iloc[0].to_dict() | cell])
