import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.learners.fit import fit
from autoctr.learners.neural.averaging import RunningAverage
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.nn.network import Network
from tests.learners.simulated import additive, simulated, train, train_watched
from tests.nn.helpers import make_schema, random_rows, tensors

MODEL = {
    "embedding": {"dim": 3},
    "towers": {"deep": {"block": "mlp", "width": 4, "depth": 2, "dropout": 0.5}},
}


def averaged(span):
    torch.manual_seed(0)
    schema = make_schema()
    live = Network(build_config({"model": MODEL}).model, schema)
    batch = TrainingBatch(*tensors(live.layout, random_rows(schema, 200), torch.float32), None, None)
    return live, RunningAverage(live, span, 200), batch


@pytest.mark.parametrize(("span", "every"), [(5, 1), (40, 3)])
def test_it_is_the_exponentially_weighted_mean_since_the_last_restart(span, every):
    live, average, batch = averaged(span)
    values = np.random.default_rng(0).normal(size=36)
    for step, value in enumerate([9.0] * 4 + list(values)):
        if step == 4:
            average.restart()
        live.head.bias.data.fill_(value)
        average.note_step(batch)
    average.settle()
    sampled = np.repeat(values[every - 1 :: every], every)  # a sample stands for the steps since the last
    wanted = np.average(sampled, weights=np.exp(np.arange(36) / span))
    assert average.network.head.bias.item() == pytest.approx(wanted, abs=1e-6)


def test_batch_norms_match_what_the_average_gives_in_evaluation():
    _, average, batch = averaged(5)
    average.note_step(batch)
    average.settle()
    seen = {}
    for norm in (one for one in average.network.modules() if isinstance(one, torch.nn.BatchNorm1d)):
        norm.register_forward_hook(lambda module, inputs, _: seen.update({module: inputs[0]}))
    average.network(batch.ids, batch.scales)
    assert len(seen) == 2
    for norm, inputs in seen.items():
        torch.testing.assert_close(norm.running_mean, inputs.mean(0), rtol=0.02, atol=1e-6)
        torch.testing.assert_close(norm.running_var, inputs.var(0), rtol=0.02, atol=1e-9)


@pytest.mark.slow
def test_it_smooths_a_jittery_run_and_is_the_model_that_is_kept():
    data = simulated(additive)
    settings = {"learning_rate": 0.5, "batch_size": 16, "epochs": 2, "calibrate": False}
    result, checkpoints = train_watched("lr", data, average=1, **settings)
    assert result.valid["logloss"] < train("lr", data, **settings).valid["logloss"] - 0.02
    assert result.model.evaluate(data.valid) == max(
        (one.valid for one in checkpoints), key=lambda m: m["auc"]
    )
    np.testing.assert_array_equal(fit(result.config, data).logits, result.logits)
