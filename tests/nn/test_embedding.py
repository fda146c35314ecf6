from dataclasses import replace

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.config.embedding import EmbeddingConfig, FeaturesConfig
from autoctr.config.train import TrainConfig
from autoctr.data.schema import PADDING, SequenceField
from autoctr.errors import UnsuitableModelError
from autoctr.features.layout import Layout
from autoctr.learners.neural.optimiser import DeviceOptimiser
from autoctr.learners.neural.sizing import count_parameters
from autoctr.nn.batch import Batch
from autoctr.nn.dien import next_event_loss
from autoctr.nn.embedding import Embedding
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from autoctr.nn.pooling import Steps
from tests.nn.helpers import array, make_schema, random_rows, randomised, tensors

HISTORIES = ["mean", "sum", "max", "din", {"kind": "din", "softmax": True}, "dien"]
POOLINGS = {
    "sum": ("sum", lambda vectors: vectors.sum(0)),
    "mean": ("mean", lambda vectors: vectors.mean(0)),
    "max": ("max", lambda vectors: vectors.max(0)),
    "k_max": ({"kind": "k_max", "k": 2}, lambda vectors: np.sort(vectors, 0)[-2:].mean(0)),
    "k over the length": ({"kind": "k_max", "k": 9}, lambda vectors: vectors.mean(0)),
}


def embed(schema, rows, training=False, **config):
    layout = Layout(schema, FeaturesConfig())
    embedding = randomised(Embedding(EmbeddingConfig(dim=6, **config), layout)).train(training)
    batch = Batch(*tensors(layout, rows))
    return embedding, embedding(batch), batch


@pytest.mark.parametrize(
    ("key", "name"), [("pooling", name) for name in POOLINGS] + [("history", name) for name in HISTORIES[:3]]
)
def test_plain_pooling_applies_to_its_own_kind_of_column(key, name):
    schema = make_schema(numeric=1, multi=4, history=5)
    rows = random_rows(schema, 13)
    embedding, output, _ = embed(schema, rows, **{key: POOLINGS[name][0]})
    assert output.shape == (13, *embedding.output_shape) == (13, 6, 6)
    columns = [("pooling", "tags", rows.sequences[:, :4]), ("history", "c0", rows.sequences[:, 4:])]
    for position, (own_key, vocabulary, cells) in enumerate(columns, 4):
        table = array(embedding.vectors.table.weight)[embedding.vectors.offsets[vocabulary] :]
        pool = POOLINGS[name if own_key == key else "mean"][1]
        expected = [pool(table[ids[ids >= 0]]) if ids[0] >= 0 else np.zeros(6) for ids in cells]
        np.testing.assert_allclose(array(output[:, position]), expected)


@pytest.mark.parametrize("history", HISTORIES, ids=str)
@pytest.mark.parametrize("training", [False, True])
def test_an_empty_history_gives_zeros_and_extra_padding_changes_nothing(history, training):
    schema = make_schema(history=4)
    rows = random_rows(schema, 11)
    padded = replace(rows, sequences=np.pad(rows.sequences, ((0, 0), (0, 3)), constant_values=PADDING))
    _, output, _ = embed(schema, rows, training, history=history)
    torch.testing.assert_close(embed(make_schema(history=7), padded, training, history=history)[1], output)
    assert output[:, -1].any(1).tolist() == (rows.sequences[:, 0] != PADDING).tolist()


def two_histories():
    schema = make_schema(history=4)
    second = SequenceField(name="bought", kind="history", vocabulary="c1", length=3, target="c1")
    return schema.model_copy(update={"sequences": (*schema.sequences, second)})


@pytest.mark.parametrize("history", ["din", "dien"])
def test_each_history_attends_to_its_own_target(history):
    schema = two_histories()
    rows = random_rows(schema, 12)
    before = embed(schema, rows, history=history)[1]
    for column, expected in enumerate([[True, False], [False, True], [False, False]]):
        ids = rows.ids.copy()
        ids[:, column] = (ids[:, column] + 1) % 4
        after = embed(schema, replace(rows, ids=ids), history=history)[1]
        assert (after != before)[:, 3:].any(2).any(0).tolist() == expected


def test_dien_contrasts_each_next_event_with_any_other_value_of_its_vocabulary():
    schema = two_histories()
    rows = random_rows(schema, 400)
    history = {"kind": "dien", "auxiliary_weight": 0.3}
    embedding, output, batch = embed(schema, rows, True, history=history)
    embedding.vectors.table.lookups = lookups = []
    embedding(batch)
    drawn, negatives = lookups[2]
    events = rows.sequences[:, 5:]  # all but the first of the second history
    others = array(drawn) - embedding.vectors.offsets["c1"]
    pairs = set(zip(events[events >= 0], others[events >= 0], strict=True))
    assert pairs == {(event, other) for event in range(7) for other in range(7) if other != event}
    assert (array(drawn)[events == PADDING] == -1).all()

    steps = Steps(*embedding.vectors.gather(batch)[1][1])
    _, interests = embedding.pools[1](steps, output[:, 1])
    assert len(batch.auxiliary_losses) == 4  # two histories, two calls
    torch.testing.assert_close(batch.auxiliary_losses[-1], 0.3 * next_event_loss(interests, steps, negatives))


@pytest.mark.parametrize(("training", "weight"), [(False, 0.5), (True, 0)])
def test_dien_has_no_auxiliary_loss_in_evaluation_or_at_weight_zero(training, weight):
    schema = make_schema(history=4)
    history = {"kind": "dien", "auxiliary_weight": weight}
    assert embed(schema, random_rows(schema, 5), training, history=history)[2].auxiliary_losses == []


@pytest.mark.parametrize("history", HISTORIES, ids=str)
@pytest.mark.parametrize(("length", "valid_steps"), [(3, 0), (3, 1), (1, 1), (3, 3)])
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.slow
def test_a_batch_with_hardly_any_events_trains(history, length, valid_steps, bf16):
    torch.manual_seed(0)
    schema = make_schema(history=length)
    rows = random_rows(schema, 4)
    rows.sequences[:] = PADDING
    rows.sequences[0, :valid_steps] = 2
    model = {"preset": "dnn", "embedding": {"history": history}, "contrastive": {}}
    config = build_config({"model": model}).model
    network = Network(config, schema)
    optimiser = DeviceOptimiser(network, TrainConfig(), 1)
    inputs, losses = tensors(network.layout, rows, torch.float32), []
    for _ in range(3):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            output = network(*inputs)
        losses.append(training_loss(config.loss, output, torch.tensor([1.0, 0, 1, 0])))
        losses[-1].backward()
        optimiser.advance()
        optimiser.apply()
    assert losses[-1] < losses[0]
    assert all(tensor.isfinite().all() for tensor in network.state_dict().values())
    assert network.eval()(*inputs).logit.isfinite().all()


@pytest.mark.parametrize("history", HISTORIES, ids=str)
def test_evaluation_never_reads_a_value_to_decide_what_to_do(history):
    schema = make_schema(multi=3, history=4)
    config = EmbeddingConfig(history=history, pooling="k_max")
    with torch.device("meta"):  # such tensors have no values to read
        embedding = Embedding(config, Layout(schema, FeaturesConfig())).eval()
        assert embedding(Batch(torch.zeros(7, 10, dtype=torch.int32), torch.ones(7, 10))).shape == (7, 5, 16)


@pytest.mark.parametrize("history", HISTORIES[3:], ids=str)
def test_every_attention_parameter_gets_a_gradient(history):
    schema = make_schema(history=4)
    embedding, output, _ = embed(schema, random_rows(schema, 11), True, history=history)
    output.square().sum().backward()
    assert all(parameter.grad.abs().sum() > 1e-9 for parameter in embedding.parameters())


@pytest.mark.parametrize("preset", ["din", "dien"])
def test_parameter_count_formulas(preset):
    n = 16
    plain, own = (
        count_parameters(build_config({"model": name}).model, make_schema(history=4))
        for name in ("dnn", preset)
    )
    assert own - plain == {"din": (4 * n + 1) * 32 + 32 + 33, "dien": 2 * (6 * n * n + 6 * n) + n * n}[preset]


@pytest.mark.parametrize(
    ("config", "schema", "remedy"),
    [
        ({"history": kind}, make_schema(multi=3), "data.histories.*data.columns")
        for kind in ("din", "dien", "sum")
    ]
    + [({"pooling": "max"}, make_schema(history=3), "no multi-valued column.*data.columns")],
)
def test_pooling_with_no_column_to_pool_is_refused(config, schema, remedy):
    with pytest.raises(UnsuitableModelError, match=remedy):
        embed(schema, random_rows(schema, 3), **config)
