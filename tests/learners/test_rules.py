"""`data.offset` and `data.monotone`, through every kind of model, and through its export."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

import autoctr
from autoctr.cli import main
from autoctr.config.model import GBDTConfig
from autoctr.errors import AutoCTRError

ADAM = {"batch_size": 128, "learning_rate": 0.03, "epochs": 4}
TREES = {"rounds": 25, "max_depth": 3, "learning_rate": 0.3}
SMALL = {"preset": "dcn_v2", "embedding": {"dim": 4}, "towers": {"implicit": {"width": 16}}}
RECIPES = {
    "network": {"model": SMALL | {"statistics": {"pairs": 3}}, "train": ADAM},
    "adagrad": {"model": "fm", "train": {"optimizer": "adagrad", "epochs": 3}},
    "gbdt": {"model": {"kind": "gbdt", "statistics": {"pairs": 3}} | TREES},
    "gbdt_lr": {"model": {"kind": "gbdt_lr", "lr_c": 0.1} | TREES},
}
NARROW = {"model": {"kind": "gbdt", "columns": {"names": ["site", "Price"]}} | TREES}
RECIPES["blend"] = {"model": {"kind": "ensemble", "members": [RECIPES["adagrad"], NARROW]}, "finish": "refit"}
RECIPES["bag"] = NARROW | {"finish": {"kind": "bag", "folds": 2}}
RULES = {"offset": "old", "monotone": {"price": "decreasing", "stars": "increasing"}}
PRICES = [
    -1e300,
    -1e9,
    -5,
    0,
    *np.linspace(5, 45, 41),
    *(45 + 1e-9 * np.arange(1, 9)),
    60,
    61,
    1e4,
    1e9,
    1e300,
]


def shop(rows, seed):
    """The old score knows a secret, and which sites are good. Price has a bump that the rule forbids."""
    random = np.random.default_rng(seed)
    site, device, stars = (random.integers(size, size=rows) for size in (8, 2, 5))
    price, known = random.uniform(10, 40, rows).round(2), random.normal(size=rows) + 2 * (site % 2) - 1.5
    truth = known + 1.6 * device - 0.8 - (price - 25) / 15 + 0.7 * (abs(price - 25) < 3) + 0.2 * (stars - 2)
    return pd.DataFrame(
        {
            "site": [f"s{one}" for one in site],
            "device": np.array(["phone", "desk"])[device],
            "price": np.where(random.random(rows) < 0.05, np.nan, price),
            "stars": stars,
            "old": expit(known),
            "click": (random.logistic(size=rows) < truth).astype(int),
        }
    )


pytestmark = pytest.mark.filterwarnings("ignore::autoctr.errors.AutoCTRWarning")
LOG, LATER = shop(4000, 0), shop(2000, 1)


def trained(recipe, log=LOG, **data):
    return autoctr.train(recipe | {"data": RULES | data}, log, device="cpu")


def assert_monotone(score, count=11):
    """Each row's variants stand in one batch, at other places. There is no tolerance."""
    for column, values, sign in (("price", PRICES, -1), ("stars", range(-1, 8), 1)):
        rows = LATER.iloc[np.repeat(np.arange(count), len(values))].assign(**{column: np.tile(values, count)})
        scores = sign * score(rows).reshape(count, len(values), -1)
        assert (np.diff(scores, axis=1) >= 0).all()
        assert column == "stars" or (np.diff(logit(abs(scores[:, [0, -1], 0]))).mean() < -0.3)


@pytest.fixture(scope="module", params=RECIPES)
def bundle(request):
    return trained(RECIPES[request.param], negative_rate=0.6)


@pytest.mark.slow
def test_scores_keep_the_rules_also_when_reloaded_and_continued(bundle, tmp_path):
    bundle.save(tmp_path / "model")
    np.testing.assert_allclose(autoctr.load(tmp_path / "model").predict(LATER), bundle.predict(LATER))
    assert_monotone(bundle.predict)
    against_the_rule = shop(1500, 2).assign(price=lambda rows: 50 - rows["price"])
    assert_monotone(autoctr.train(data=against_the_rule, start_from=bundle, accept_drift=True).predict)


@pytest.mark.slow
def test_a_model_learns_only_what_the_offset_misses(bundle):
    def logits(**cells):
        return logit(bundle.predict(LATER.assign(**cells)))

    # The offset is added, with one slope for all rows.
    rise = logits(old=expit(1)) - logits(old=0.5)
    assert np.ptp(rise) < 1e-4 and rise.mean() == pytest.approx(1, abs=0.3)
    # Without the offset in training, good sites would get their lead of 2 a second time.
    good, bad = (np.mean([logits(site=f"s{site}") for site in range(first, 8, 2)]) for first in (1, 0))
    assert abs(good - bad) < 0.7
    assert bundle.predict(LATER).mean() == pytest.approx(LATER["click"].mean(), rel=0.12)


@pytest.mark.slow
def test_the_export_scores_as_the_bundle_and_keeps_the_rules(bundle, tmp_path):
    autoctr.export_onnx(bundle, tmp_path / "export")
    scorer, rows = autoctr.Scorer(tmp_path / "export"), LATER[:50].assign(old=[0, 1, *LATER["old"][2:50]])
    np.testing.assert_allclose(scorer.score(rows), bundle.predict(rows), rtol=1e-4)
    assert_monotone(scorer.score)
    context, candidates = {"site": "s1", "device": "desk"}, rows[["price", "stars", "old"]].to_dict("records")
    np.testing.assert_allclose(
        scorer.rank(context, candidates), bundle.predict(rows.assign(**context)), rtol=1e-4
    )
    for bad, problem in ((None, "missing"), (np.nan, "missing"), (1.5, "'1.5' is not a probability")):
        with pytest.raises(AutoCTRError, match=f"candidate 2, column 'old': .*{problem}"):
            scorer.rank(context, [candidates[2], candidates[2] | {"old": bad}])


@pytest.fixture(scope="module")
def trees():
    return trained({"model": {"kind": "gbdt"} | TREES})


def test_results_are_compared_with_the_column_itself(trees):
    found, ours, clicks = trees.evaluate(LATER).offset, trees.predict(LATER), LATER["click"]
    assert found["auc"] == pytest.approx(roc_auc_score(clicks, LATER["old"]))
    assert found["gain_in_auc"] == pytest.approx(roc_auc_score(clicks, ours) - found["auc"])
    assert found["gain_in_logloss"] == pytest.approx(log_loss(clicks, LATER["old"]) - log_loss(clicks, ours))
    assert 0 < found["margin_in_auc"] < found["gain_in_auc"]
    for split in ("valid", "test"):
        own = trees.metrics[f"{split}_offset"]
        assert own["auc"] + own["gain_in_auc"] == pytest.approx(trees.metrics[split]["auc"])


@pytest.mark.slow
def test_a_search_says_how_its_winner_compares_with_the_column(tmp_path, capsys):
    model = {"kind": "gbdt", "columns": {"share": 0.9}} | TREES | {"max_depth": {"choice": [2, 3]}}
    space = {"data": RULES, "model": model, "search": {"baselines": []}}
    result = autoctr.search(space, LOG, study=tmp_path / "study", trials=2, workers=1, verbose=True)
    found = result.best.metrics["test_offset"]
    said = f"gain in AUC {found['gain_in_auc']:+.4f} ± {found['margin_in_auc']:.4f}"
    assert said in capsys.readouterr().out and said in result.report.read_text(encoding="utf-8")
    assert_monotone(result.best.predict)
    LATER.to_csv(later := tmp_path / "later.csv", index=False)
    with pytest.raises(SystemExit):
        main(["evaluate", str(tmp_path / "study" / "best"), str(later), "--json"])
    assert json.loads(capsys.readouterr().out)["test_offset"] == pytest.approx(
        result.best.evaluate(LATER).offset
    )


@pytest.mark.parametrize(
    ("scale", "written"),
    [
        ("percent", lambda old: 100 * old),
        ("logit", logit),
        ("probability", lambda old: (100 * old).map("{}%".format)),
    ],
)
def test_every_scale_gives_the_same_model(trees, scale, written):
    bundle = trained(
        {"model": {"kind": "gbdt"} | TREES}, LOG.assign(old=written(LOG["old"])), offset_scale=scale
    )
    assert bundle.metrics["test_offset"] == pytest.approx(trees.metrics["test_offset"], abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["network", "gbdt_lr"])
def test_each_of_several_labels_is_monotone(kind, tmp_path):
    log = LOG.assign(buy=LOG["click"] * (LOG["price"] > 25))  # against the rule
    bundle = trained(RECIPES[kind], log, offset=None, label=["click", "buy"])
    assert_monotone(lambda rows: bundle.predict(rows, all_labels=True))
    autoctr.export_onnx(bundle, tmp_path / "export")
    assert_monotone(lambda rows: autoctr.Scorer(tmp_path / "export").score(rows, all_labels=True))


def test_the_export_of_a_model_that_drops_numbers_keeps_the_rules(tmp_path):
    bundle = trained(NARROW, LOG.assign(age=LOG.index % 97 / 7)[["age", *LOG]])
    autoctr.export_onnx(bundle, tmp_path / "export")
    np.testing.assert_allclose(autoctr.Scorer(tmp_path / "export").score(LATER), bundle.predict(LATER), 1e-4)


@pytest.mark.slow
def test_an_export_s_rounding_does_not_depend_on_a_candidate_s_place(tmp_path):
    idle = pd.DataFrame(np.random.default_rng(0).normal(size=(len(LOG), 5))).add_prefix("idle")
    bundle = trained({"model": "lr", "train": {"optimizer": "adagrad", "epochs": 1}}, LOG.join(idle))
    autoctr.export_onnx(bundle, tmp_path / "export")
    scorer, prices = autoctr.Scorer(tmp_path / "export"), list(20 + 1e-9 * np.arange(19))
    for context in LOG.join(idle).assign(idle0=None).drop(columns="price")[:20].to_dict("records"):
        assert (np.diff(scorer.rank(context, prices)) <= 0).all()


@pytest.mark.parametrize("recipe", [{"model": "lr", "train": {"optimizer": "adagrad"}}, RECIPES["gbdt"]])
def test_every_column_may_have_a_rule(recipe):
    assert_monotone(trained(recipe, LOG.drop(columns=["site", "device"])).predict)


def test_a_model_needs_a_column_besides_those_under_a_rule():
    with pytest.raises(AutoCTRError, match=r"only columns of data\.offset or data\.monotone"):
        trained({"model": {"kind": "gbdt", "columns": {"names": ["price"]}}})


def test_an_empty_cell_gets_an_effect_of_its_own():
    log = LOG.assign(click=LOG["click"] | LOG["price"].isna() & (LOG["stars"] > 0))
    bundle = trained({"model": "lr", "train": {"optimizer": "adagrad"}}, log)
    assert (bundle.predict(LATER.assign(price=np.nan)) > bundle.predict(LATER.assign(price=15))).all()


def test_a_learner_that_would_ignore_the_offset_is_refused(monkeypatch):
    monkeypatch.setattr(GBDTConfig, "learns_offset", False)
    with pytest.raises(AutoCTRError, match=r"gbdt cannot train from an offset.*data\.offset"):
        trained(RECIPES["gbdt"])


def test_a_curve_is_the_column_s_own_effect_among_confounding_and_idle_columns():
    random = np.random.default_rng(0)
    is_good = random.integers(2, size=12_000)
    price = is_good + random.uniform(0, 2, len(is_good))  # the better items are dearer
    log = pd.DataFrame({f"idle{n}_id": random.integers(600, size=len(price)) for n in range(8)})
    log = log.assign(
        good=is_good, price=price, click=1 * (random.logistic(size=len(price)) < 2 * is_good - price)
    )
    recipe = {"model": "lr", "train": {"optimizer": "adagrad", "epochs": 1, "calibrate": False}}
    bundle = trained(recipe, log, offset=None, monotone={"price": "decreasing"})
    cheap, dear = logit(bundle.predict(log.iloc[[0, 0]].assign(price=[0.5, 2.5])))
    assert cheap - dear == pytest.approx(2, abs=0.3)
