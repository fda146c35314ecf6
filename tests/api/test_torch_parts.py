import numpy as np
import pytest
import torch
from scipy.special import expit
from torch.utils.data import DataLoader

import autoctr
from autoctr.nn.table import Table
from tests.logs import QUICK, TINY_MODEL, simulated_frame
from tests.nn.helpers import one_label_networks
from tests.serving.logs import DATA, raw_log

LOG = raw_log(600)


def train_by_hand(parts, epochs):
    torch.manual_seed(0)
    optimiser = torch.optim.AdamW(parts.module.parameters(), lr=0.02)
    for _ in range(epochs):
        for ids, scales, labels, weights in DataLoader(parts.train, 128, drop_last=True):
            optimiser.zero_grad()
            parts.loss(parts.module(ids, scales), labels, weights).backward()
            optimiser.step()


@pytest.mark.slow
@pytest.mark.parametrize("preset", one_label_networks())
def test_every_parameter_gets_an_ordinary_gradient(preset):
    parts = autoctr.torch_parts({"data": DATA, "model": preset, "train": {"epochs": 1}}, LOG)
    ids, scales, labels, weights = next(iter(DataLoader(parts.train, 32)))
    parts.loss(parts.module(ids, scales), labels, weights).backward()
    assert not [
        name for name, one in parts.module.named_parameters() if one.grad is None or one.grad.is_sparse
    ]
    tables = [one for one in parts.module.modules() if isinstance(one, Table)]
    assert tables and all(table.weight.grad.any() for table in tables)


@pytest.mark.slow
@pytest.mark.parametrize("statistics", [None, {"pairs": 1}])
def test_a_loop_of_ones_own_ends_in_a_bundle(statistics, tmp_path):
    frame, model = simulated_frame(), TINY_MODEL | {"statistics": statistics}
    parts = autoctr.torch_parts(
        {"model": model, "data": {"negative_rate": 0.5}, "train": {"calibrate": False}},
        frame[:1200],
        valid=frame[1200:],
    )
    train_by_hand(parts, 4)
    bundle = parts.bundle()
    assert bundle.metrics["valid"]["auc"] > 0.8 and parts.module.training

    ids, scales, _, _ = next(iter(DataLoader(parts.valid, 300)))
    logits = parts.module.eval()(ids, scales).logit.detach().numpy()
    train_by_hand(parts, 1)  # the bundle is a copy
    bundle.save(tmp_path)
    kept = sum(label.item() == 0 for _, _, label, _ in parts.train) / (frame["click"][:1200] == 0).sum()
    np.testing.assert_allclose(
        autoctr.load(tmp_path).predict(frame[1200:]), expit(logits + np.log(kept)), atol=1e-6
    )


def train_as_documented(parts, more=lambda: 0):
    for batch in parts.batches():
        output = parts.forward(batch)
        (parts.loss(output, batch.labels, batch.weights, batch.requests) + more()).backward()
        parts.step()
    return parts.bundle()


FRAME = simulated_frame().assign(
    user=[f"u{number % 97}" for number in range(1500)],
    slot=np.arange(1500) % 4,
    request=np.arange(1500) // 4,
    base=lambda frame: expit(frame.price / 2),
)
MLP = {"block": "mlp", "width": 8, "depth": 1, "dropout": 0, "batch_norm": False}
SMOOTH = {"embedding": {"dim": 4}, "towers": {"a": MLP, "b": {"block": "cross", "depth": 1, "dropout": 0}}}
ADAM = QUICK | {"precision": "float32", "embedding_l2": 0.01, "device": "cpu"}
PLAIN = {"model": SMOOTH, "train": ADAM}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "train", "data"),
    [
        ({}, {"epochs": 30, "grace_steps": 0, "learning_rate": 0.05}, {}),
        ({"statistics": {"pairs": 1}}, {"average": 0.5, "anneal_epochs": 2}, {"negative_rate": 0.5}),
        (
            {"head": "mean_logit", "loss": "adaptive"},
            {"listwise": 0.5},
            {"request": "request", "position": "slot", "offset": "base"},
        ),
    ],
    ids=["early stopping", "averaging and transforms", "losses and rules"],
)
def test_the_documented_loop_matches_train(model, train, data):
    config, events = {"model": SMOOTH | model, "train": ADAM | train, "data": data}, []
    trained = autoctr.train(config, FRAME, callbacks=[events.append])
    own = train_as_documented(parts := autoctr.torch_parts(config, FRAME))
    np.testing.assert_allclose(own.predict(FRAME), trained.predict(FRAME), atol=2e-3)
    assert [one["epoch"] for one in parts.history] == [one.epoch for one in events[:-1]]
    assert 1 < len(parts.history) < 30


@pytest.mark.slow
@pytest.mark.parametrize("l2", [{"l2": 100, "occurrence_l2": 0}, {"l2": 0, "occurrence_l2": 0.3}])
def test_adagrad_in_small_batches_nearly_matches_train(l2):
    config = {"model": "fm", "train": {"anneal_epochs": 2, "calibrate": False}}

    def scores(train, keys):
        return train(config, FRAME, overrides={"train.optimizer": {"kind": "adagrad"} | keys}).predict(FRAME)

    own = scores(lambda *given, **more: train_as_documented(autoctr.torch_parts(*given, **more)), l2)
    same, unregularised = (scores(autoctr.train, keys) for keys in (l2, dict.fromkeys(l2, 0)))
    assert abs(own - same).mean() < abs(own - unregularised).mean() / 4


@pytest.mark.slow
def test_a_table_may_be_frozen_or_have_a_loss_of_the_users():
    def change_under(act):
        parts = autoctr.torch_parts(PLAIN, FRAME, overrides={"train.epochs": 1})
        (table,) = (one.weight for one in parts.module.modules() if isinstance(one, Table))
        before = table.detach().clone()
        train_as_documented(parts, act(table))
        return table.detach() - before

    assert not change_under(lambda table: table.requires_grad_(False).sum).any()
    assert (change_under(lambda table: lambda: 100 * table.sum()) < 0).all()


def test_a_loop_that_is_left_early_or_misused_leaves_a_plain_module():
    parts = autoctr.torch_parts(PLAIN, FRAME)
    with pytest.raises(autoctr.AutoCTRError, match=r"belongs in a loop"):
        parts.step()
    with pytest.raises(autoctr.AutoCTRError, match=r"step\(\) for every batch"):
        list(parts.batches())
    for batch in parts.batches():
        with pytest.raises(autoctr.AutoCTRError, match=r"backward\(\) before"):
            parts.step()
        inputs = batch.ids, batch.scales
        break
    parts.module.train()(*inputs).logit.sum().backward()
    assert all(one.grad is not None for one in parts.module.parameters())


def test_what_the_plain_rows_lack_is_refused():
    config = PLAIN | {"train": ADAM | {"listwise": 0.5}, "data": {"request": "request", "position": "slot"}}
    parts = autoctr.torch_parts(config, FRAME)
    with pytest.raises(autoctr.AutoCTRError, match=r"data\.position"):
        len(parts.train)
    batch = next(parts.batches())
    with pytest.raises(autoctr.AutoCTRError, match="needs the requests"):
        parts.loss(parts.forward(batch), batch.labels)


def test_a_member_of_a_blend_is_taken_by_number():
    blend = {"model": {"kind": "ensemble", "members": [{"model": "gbdt"}, PLAIN]}, "finish": "refit"}
    train = autoctr.torch_parts(blend, FRAME, member=1, overrides={"train.epochs": 7}).config.train
    assert (train.embedding_l2, train.epochs) == (0.01, 7)
    for member in (None, 2):
        with pytest.raises(autoctr.AutoCTRError, match=r"member=0 \(gbdt\), member=1 \(mlp"):
            autoctr.torch_parts(blend, FRAME, member=member)


def test_trees_are_refused():
    with pytest.raises(autoctr.AutoCTRError, match="not a torch module"):
        autoctr.torch_parts("gbdt", LOG)
