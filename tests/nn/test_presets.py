from dataclasses import replace

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config, load_config
from autoctr.data.schema import PADDING, CategoricalField
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.learners.fit import fit
from autoctr.learners.neural.sizing import count_parameters
from autoctr.learners.registry import load_model, save_model
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from tests.nn.helpers import make_schema, one_label_networks, random_rows, tensors

NETWORKS = one_label_networks()
SCHEMAS = {
    "mixed": make_schema(numeric=2, multi=2, history=3),
    "numeric": make_schema((), numeric=3),
    "single": make_schema((5,)),
}
NEED_A_HISTORY = {"din", "dien"}
NEED_SEVERAL_FIELDS = {
    *("poly2", "fm", "ffm", "fwfm", "fmfm", "bilinear_ffm", "fnn", "ipnn", "opnn", "pnn_star", "pin", "ccpm"),
    *("deepfm", "nfm", "afm", "cin", "xdeepfm", "autoint", "autoint_plus", "me_autoint", "fignn", "fibinet"),
    "wukong",
}


def jittered(name, schema):
    """The preset in float64 and evaluation mode, moved off any special starting values."""
    torch.manual_seed(0)
    network = Network(load_config(name).model, schema).double().eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return network


def logits(network, rows):
    return network(*tensors(network.layout, rows)).logit


@pytest.mark.parametrize("name", NETWORKS)
def test_every_parameter_gets_a_gradient(name):
    network, rows = jittered(name, SCHEMAS["mixed"]).train(), random_rows(SCHEMAS["mixed"], 24)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.eval()  # a batch's own mean would cancel the bias before it
    output = network(*tensors(network.layout, rows))
    training_loss(load_config(name).model.loss, output, torch.from_numpy(rows.labels).double()).backward()
    assert [key for key, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.slow
def test_a_score_depends_on_neither_padding_nor_other_rows(name):
    network, rows = jittered(name, SCHEMAS["mixed"]), random_rows(SCHEMAS["mixed"], 6)
    together = logits(network, rows)
    assert len(together.unique()) == 6
    torch.testing.assert_close(torch.cat([logits(network, rows[i : i + 1]) for i in range(6)]), together)

    longer = jittered(name, make_schema(numeric=2, multi=4, history=6))
    longer.load_state_dict(network.state_dict())
    padded = replace(rows, sequences=np.insert(rows.sequences, [2, 2, 5, 5, 5], PADDING, axis=1))
    torch.testing.assert_close(logits(longer, padded), together)


@pytest.mark.parametrize("columns", SCHEMAS)
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.slow
def test_trains_saves_loads_and_predicts_or_is_refused(name, columns, tmp_path):
    schema = SCHEMAS[columns]
    rows = random_rows(schema, 33)  # one more than whole batches hold, in training and in scoring
    config, data = load_config(name).with_training(epochs=1, batch_size=16), TrainingData(schema, rows, rows)
    lacks_history = name in NEED_A_HISTORY and columns != "mixed"
    if lacks_history or (name in NEED_SEVERAL_FIELDS and columns == "single"):
        with pytest.raises(UnsuitableModelError, match="history" if lacks_history else "needs at least"):
            fit(config, data)
        return
    result = fit(config, data)
    save_model(result.model, tmp_path)
    loaded = load_model(tmp_path, build_config(result.config.to_document()), schema, 1.0).logits(rows)
    assert np.isfinite(loaded).all()
    assert np.ptp(loaded) > 0
    np.testing.assert_array_equal(loaded, result.model.logits(rows))


def test_wide_deep_leaves_crosses_to_the_linear_block():
    plain = make_schema()
    cross = CategoricalField(name="c2", vocabulary="c2", is_cross=True)
    schema = plain.model_copy(update={"categorical": (*plain.categorical[:2], cross)})
    network, rows = jittered("wide_deep", schema), random_rows(schema, 8)
    changed = replace(rows, ids=(rows.ids + np.int32([0, 0, 1])) % np.int32([5, 7, 4]))
    before, after = (network(*tensors(network.layout, r)).tower_logits for r in (rows, changed))
    assert torch.equal(before[:, 0], after[:, 0])  # towers are in order of name: implicit, linear
    assert (before[:, 1] != after[:, 1]).all()


def published_size(model, sizes):
    return count_parameters(
        build_config({"model": model | {"embedding": {"dim": 10}}}).model, make_schema(sizes)
    )


def test_deepfm_has_its_published_size_on_frappe():
    model = {"preset": "deepfm", "towers": {"implicit": {"width": 400, "depth": 3, "batch_norm": True}}}
    assert published_size(model, [5380] + [1] * 9) == 423_280


def test_final_mlp_has_its_published_size_on_frappe():
    def stream(field, width):
        gate = {"block": "context_gate", "fields": [field], "width": 400}
        return [gate, {"block": "mlp", "width": width, "depth": 1, "batch_norm": True}]

    towers = {"explicit": stream("c0", 400), "implicit": stream("c1", 100)}
    model = {"preset": "final_mlp", "towers": towers, "head": {"chunks": 5}}
    assert published_size(model, [956, 4084, 352] + [1] * 7) == 253_392
