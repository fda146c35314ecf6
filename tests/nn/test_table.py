import numpy as np
import pytest
import torch

from autoctr.config.embedding import FeaturesConfig
from autoctr.features.layout import Layout
from autoctr.features.numeric import NUMERIC_ENCODINGS
from autoctr.nn.batch import Batch
from autoctr.nn.table import FieldTable, Table
from tests.nn.helpers import array, make_schema, random_rows, randomised, tensors

SCHEMA = make_schema(numeric=2, multi=3, history=4)


def build(numeric="piecewise_linear", names=None):
    layout = Layout(SCHEMA, FeaturesConfig(numeric=numeric))
    fields = names and [field for field in layout.fields if field.name in names]
    table = randomised(FieldTable(layout, 6, 0.1, fields))
    return layout, table, Batch(*tensors(layout, random_rows(SCHEMA, 11)))


@pytest.mark.parametrize("numeric", NUMERIC_ENCODINGS)
@pytest.mark.parametrize("names", [None, ["c1"], ["n1"], ["seen"], ["c2", "n0", "tags"]], ids=str)
def test_each_field_is_its_scaled_vectors_summed_or_averaged(numeric, names):
    layout, table, batch = build(numeric, names)
    fields = [field for field in layout.fields if names is None or field.name in names]
    expected = np.zeros((11, len(fields), 6))
    for row, (ids, scales) in enumerate(zip(array(batch.ids), array(batch.scales), strict=True)):
        for position, field in enumerate(fields):
            own = array(table.table.weight)[table.offsets[field.vocabulary] :]
            vectors = [scales[slot] * own[ids[slot]] for slot in field.slots if scales[slot]]
            if vectors:
                expected[row, position] = (np.sum if field.kind == "numeric" else np.mean)(vectors, axis=0)
    np.testing.assert_allclose(array(table(batch)), expected)


def test_vocabularies_tile_the_table_and_a_history_shares_its_targets_rows():
    layout, table, _ = build()
    assert table.offsets.keys() == {"c0", "c1", "c2", "numeric:n0", "numeric:n1", "tags"}
    rows = [start + id_ for name, start in table.offsets.items() for id_ in range(layout.sizes[name])]
    assert sorted(rows) == list(range(len(table.table.weight)))


def test_recorded_lookups_carry_the_gradient_in_place_of_the_table():
    table = Table(5, 3, 0.1)
    table.lookups = []
    rows = torch.tensor([[4, 1], [1, 0]])
    vectors = table(rows, torch.tensor([[True, True], [True, False]]))
    (2 * vectors).sum().backward()
    [(recorded, leaf)] = table.lookups
    assert torch.equal(vectors, table.weight[rows])
    assert recorded.tolist() == [[4, 1], [1, -1]]
    assert (leaf.grad == 2).all()
    assert table.weight.grad is None


def test_evaluation_records_nothing():
    table = Table(5, 3, 0.1).eval()
    table.lookups = []
    table(torch.tensor([1]))
    assert table.lookups == []


def test_only_padding_is_recorded_as_absent():
    _, table, batch = build("scaled")
    batch.scales[:, 3] = 0  # a number at its median
    table.table.lookups = []
    table.train()(batch)
    absent = array(table.table.lookups[0][0]) == -1
    assert not absent[:, :5].any()
    np.testing.assert_array_equal(absent[:, 5:], random_rows(SCHEMA, 11).sequences == -1)
