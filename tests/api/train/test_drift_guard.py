import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import autoctr
from autoctr.bundle.bundle import model_of
from autoctr.bundle.drift import rate_shifts
from autoctr.bundle.manifest import stored_checksum
from autoctr.bundle.provenance import ClickRate
from autoctr.learners.calibration import Calibrator
from tests.logs import simulated_frame

TREES = {"model": {"kind": "gbdt", "rounds": 10, "learning_rate": 0.3}}
TODAY = simulated_frame(seed=1)
LOST_CLICKS = TODAY.assign(click=TODAY.click * (np.random.default_rng(0).random(len(TODAY)) < 0.2))


@pytest.fixture(scope="module")
def trained():
    return autoctr.train(TREES, simulated_frame())


@pytest.fixture
def model(trained, tmp_path):
    trained.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_day_that_lost_most_of_its_clicks_does_not_replace_the_model(run, model):
    LOST_CLICKS.to_csv("today.csv", index=False)
    before, update = stored_checksum(model), "train --from model --data today.csv -o model"
    printed = run(update, status=1)
    assert "the rate of 'click' is" in printed and "--accept-drift" in printed and "Trained" not in printed
    assert stored_checksum(model) == before
    assert sorted(path.name for path in Path().iterdir()) == ["model", "today.csv"]

    assert "the rate of 'click' is" in " ".join(run(f"{update} --accept-drift --json")["warnings"])
    assert json.loads((model / "provenance.json").read_text())["parent"] == before
    assert autoctr.load(model).predict(TODAY).mean() < 0.4 * TODAY.click.mean()  # what the guard prevents


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"data": TODAY.assign(price=np.nan)}, "'price' is empty in 100%"),
        ({"data": TODAY.assign(price=TODAY.price * 100)}, "'price' has changed its scale"),
        ({"data": TODAY.assign(device="")}, "'device' is empty in 100%"),
        ({"data": TODAY.assign(site="www." + TODAY.site)}, "'site' has none of the 8 values"),
        ({"data": simulated_frame(seed=2), "valid": LOST_CLICKS}, "in its validation rows, the rate"),
    ],
    ids=["empty", "scale", "empty ids", "respelt", "late in the day"],
)
def test_the_guard_says_what_moved(model, rows, expected):
    with pytest.raises(autoctr.AutoCTRError, match=f"{expected}.*accept_drift=True"):
        autoctr.train(start_from=model, output=model, **rows)


def test_the_test_rows_are_checked_if_the_run_trains_on_them(model):
    rows = {"data": simulated_frame(seed=2), "test": LOST_CLICKS.assign(price=TODAY.price * 365)}
    with pytest.raises(
        autoctr.AutoCTRError, match=r"in its test rows, the rate.*'price' has changed its scale"
    ):
        autoctr.train(start_from=model, output=model, refit=True, **rows)
    with pytest.warns(autoctr.AutoCTRWarning) as caught:
        autoctr.train(start_from=model, **rows)
    assert not any("shifted" in str(one.message) for one in caught)


@pytest.mark.slow
def test_each_label_of_a_bundle_without_provenance_is_guarded(tmp_path):
    bundle = autoctr.train(TREES, simulated_frame().eval("like = click"), label=["click", "like"])
    bundle.provenance = None
    bundle.save(model := tmp_path / "model")
    day, broken = TODAY.assign(like=TODAY.click), TODAY.assign(like=LOST_CLICKS.click)
    other = simulated_frame(seed=2).eval("like = click")
    for rows, where in (({"data": broken}, "saw: "), ({"data": other, "valid": broken}, "validation rows, ")):
        with pytest.raises(autoctr.AutoCTRError, match=f"{where}the rate of 'like' is .*, and it predicts"):
            autoctr.train(start_from=model, output=model, **rows)
    assert autoctr.train(data=day, start_from=model, output=model).provenance


def test_a_bundle_in_memory_is_recognised_in_its_folder(trained, model):
    with pytest.raises(autoctr.AutoCTRError, match="untouched"):
        autoctr.train(data=LOST_CLICKS, start_from=trained, output=model)


def test_a_run_that_keeps_the_old_bundle_only_warns(model, tmp_path):
    with pytest.warns(autoctr.AutoCTRWarning, match="has shifted far"):
        autoctr.train(data=LOST_CLICKS, start_from=model, output=tmp_path / "other")


def test_ordinary_days_go_through(model):
    for day in (TODAY, simulated_frame(200, seed=2)):
        parent = stored_checksum(model)
        with warnings.catch_warnings(record=True, action="always") as caught:
            made = autoctr.train(data=day, start_from=model, output=model, refit=True).provenance
        assert not [one for one in caught if "shifted" in str(one.message)]
        assert (made.parent, made.rows) == (parent, len(day))


def test_chance_alone_does_not_shift_a_rate_of_few_clicks():
    random = np.random.default_rng(0)

    def share_stopped(rows, kept):
        clicks = random.binomial([20_000, rows], [0.005, 0.005 * kept], (2000, 2))
        rates = [
            [
                {"y": ClickRate(rate=n / of, clicks=n, rows=of)}
                for n, of in zip(pair, (20_000, rows), strict=True)
            ]
            for pair in clicks.tolist()
        ]
        return np.mean([any(rate_shifts(*pair)) for pair in rates])

    assert max(share_stopped(rows, 1) for rows in (10, 200, 1000, 5000)) < 0.002
    assert share_stopped(20_000, 0.2) > 0.95 and share_stopped(200_000, 0.4) > 0.9
    assert share_stopped(5000, 0) > 0.99  # a later label can lose all its positives, and training goes on


def test_inspect_shows_what_a_bundle_was_made_from(run, trained, model):
    shown = run("inspect model --json")
    assert (shown["checksum"], shown["rows"]) == (stored_checksum(model), trained.provenance.rows)
    assert trained.config.data.fingerprint in run("inspect model")
    assert "is a bundle" in run("inspect model --label click", status=1)


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_a_bundle_without_provenance_is_guarded_by_its_predictions(model, is_calibrated):
    bundle = autoctr.load(model)
    bundle.provenance = None
    if not is_calibrated:  # it has always predicted a fraction of the clicks
        model_of(bundle).calibrator = Calibrator(1, -2.5)
        bundle.metrics["valid"] = bundle.evaluate(simulated_frame(seed=3)).metrics
    bundle.save(model)
    if is_calibrated:
        with pytest.raises(autoctr.AutoCTRError, match=r"the rate of 'click' is .*, and it predicts"):
            autoctr.train(data=LOST_CLICKS, start_from=model, output=model)
    assert autoctr.train(data=TODAY, start_from=model, output=model).provenance
