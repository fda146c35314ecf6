"""`data.position`, on simulated pages whose relevance and position effects are known."""

import numpy as np
import pytest
from scipy.special import logit

import autoctr
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.features.position import first_effects
from autoctr.serving.export import export_bundle
from benchmarks.position import EFFECTS, MODELS, PAGE, USES, World, ranking_quality, simulated_pages

LOG = simulated_pages(3000, World(), 0)[0]
DATA = {"position": "position"}
GBDT_LR = {"model": MODELS["gbdt"]["model"] | {"kind": "gbdt_lr", "rounds": 40}}
ONE_ROW_EVERYWHERE = LOG.iloc[[0] * PAGE].assign(position=np.arange(PAGE) + 1)


@pytest.mark.slow
def test_it_ranks_better_than_ignoring_position_or_using_it_as_a_feature():
    """At the benchmark's size. On one smaller log, the lead over a feature is within the noise."""
    found = [[ranking_quality(MODELS["fm, AdaGrad"], use, 5000, World(n)) for use in USES] for n in range(3)]
    ignored, as_feature, as_tower = np.mean(found, axis=0)
    assert as_tower > max(ignored, as_feature)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*MODELS.values(), GBDT_LR])
def test_the_effects_are_nearer_the_truth_than_the_positions_click_rates(model, tmp_path):
    autoctr.train(model | {"data": DATA}, LOG, output=tmp_path / "model")
    bundle = autoctr.load(tmp_path / "model")
    chances = bundle.predict(ONE_ROW_EVERYWHERE)
    assert bundle.predict(ONE_ROW_EVERYWHERE[["query", "item"]]) == pytest.approx(chances[0], abs=1e-6)
    rates = LOG.groupby("position")["click"].mean().to_numpy()
    continued = autoctr.train(data=simulated_pages(1500, World(), 2)[0], start_from=bundle).predict(
        ONE_ROW_EVERYWHERE
    )
    marginal, *learnt = (np.std(logit(one) - EFFECTS) for one in (rates, chances, continued))
    assert max(learnt) < marginal


def test_the_first_effects_are_not_confounded():
    effects = first_effects(load_dataset(DataConfig(**DATA), table=LOG).training)
    rates = LOG.groupby("position")["click"].mean().to_numpy()
    assert np.std(effects - EFFECTS) < 0.5 * np.std(logit(rates) - EFFECTS)


@pytest.mark.slow
def test_an_export_of_several_labels_scores_with_and_without_positions(tmp_path):
    log = LOG[:3000].assign(like=np.arange(3000) % 3 == 0)
    model = {"kind": "ensemble", "members": [MODELS["dnn"], MODELS["gbdt on statistics"]]}
    bundle = autoctr.train(
        {"data": DATA | {"label": ["click", "like"]}, "model": model, "finish": "refit"}, log
    )
    export_bundle(bundle, tmp_path / "export")
    scorer, rows = autoctr.Scorer(tmp_path / "export"), ONE_ROW_EVERYWHERE
    expected = bundle.predict(rows, all_labels=True)
    assert expected[0, 0] > 2 * expected[-1, 0] and scorer.fields == ["query", "item"]
    np.testing.assert_allclose(scorer.score(rows.to_dict("records"), all_labels=True), expected, atol=1e-4)
    ranked = scorer.rank({"query": LOG["query"][0]}, [LOG["item"][0]], all_labels=True)
    np.testing.assert_allclose(ranked, expected[:1], atol=1e-4)


def test_new_numbers_take_the_nearest_position_and_new_names_get_a_warning():
    model, rows = {"model": {"kind": "gbdt", "rounds": 2}, "data": DATA}, ONE_ROW_EVERYWHERE[:3]
    first, last, beyond = autoctr.train(model, LOG[:1000]).predict(rows.assign(position=["1.0", "10", "50"]))
    assert first > last == beyond
    named = autoctr.train(
        model, LOG[:1000].assign(position=lambda log: np.where(log["position"] < 3, "top", "side"))
    )
    with pytest.warns(autoctr.AutoCTRWarning, match="'footer'.*Position side is assumed"):
        top, side, footer = named.predict(rows.assign(position=["top", "side", "footer"]))
    assert top > side == footer
    with pytest.raises(autoctr.AutoCTRError, match="is the position, so no other key"):
        autoctr.train(model | {"data": DATA | {"columns": {"position": "numeric"}}}, LOG[:1000])
