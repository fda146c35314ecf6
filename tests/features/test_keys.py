from collections import Counter

import numpy as np
import onnxruntime
import pytest

from autoctr.features.columns import ALONE, ColumnCodes
from autoctr.features.graph import FLOAT32, Graph
from autoctr.features.keys import KeyPlaces, recurring
from autoctr.features.keys_graph import find_keys
from tests.nn.helpers import make_schema, random_rows


@pytest.mark.parametrize("scale", [1, 2**40])
@pytest.mark.parametrize("fewest", [1, 3, 500])
def test_recurring_keys_and_their_places(scale, fewest):
    keys = np.random.default_rng(0).integers(150, size=300) * scale
    kept = recurring(keys, fewest)
    assert kept.tolist() == sorted(key for key, count in Counter(keys.tolist()).items() if count >= fewest)
    places = {key: place for place, key in enumerate(kept)}
    assert KeyPlaces(kept).places(keys).tolist() == [places.get(key, len(kept)) for key in keys]


@pytest.mark.parametrize("known_rows", [0, 1, 3000])
@pytest.mark.parametrize("sources", [[(1, ALONE)], [(0, ALONE), (3, ALONE), (0, 2), (1, 2), (1, 3)]], ids=len)
def test_a_graph_finds_each_known_key_and_no_other(sources, known_rows, tmp_path):
    schema = make_schema((7, 50_000_000, 60_000_000), numeric=1)
    rows, columns, sources = random_rows(schema, 4000), ColumnCodes(schema), np.array(sources)
    wanted, graph = columns.all_keys(rows, sources), Graph(schema)
    keys = [np.unique(own[:known_rows]) for own in wanted]
    places = graph("Reshape", find_keys(graph, columns, sources, keys), [-1, len(sources)])
    graph.add_output("places", graph.cast(places, FLOAT32), len(sources))
    graph.save(tmp_path / "graph.onnx")
    feed = {"ids": rows.ids.astype(np.int64), "values": rows.values}
    found = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, feed)[0]
    listed = [(source, key) for source, own in enumerate(keys) for key in own.tolist()]
    table = {entry: len(sources) + place for place, entry in enumerate(listed)}
    for source, own in enumerate(wanted.tolist()):
        assert found[:, source].tolist() == [table.get((source, key), source) for key in own]
