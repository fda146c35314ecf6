"""`model.recency` from end to end, on a simulated log whose articles are each shown for a few hours."""

from random import Random

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import autoctr
from autoctr.bundle.bundle import encoder_of
from autoctr.cli import app
from autoctr.config.data import DataConfig
from autoctr.config.transforms import RecencyConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.encoding.event_reading import with_events
from autoctr.errors import AutoCTRError, AutoCTRWarning
from autoctr.features.recency import Recency
from autoctr.serving.scorer import Scorer
from autoctr.space.load import load_space
from autoctr.study.listener import Listener
from autoctr.study.sampling.starts import listed_starts
from tests.data.logs import read_all

pytestmark = pytest.mark.filterwarnings("error:Events are missing", "error:The events have none")
DATA = {"label": "click", "recency": {"delay": "10m", "columns": ["article", "user"]}}
TREES = {"model": {"kind": "gbdt", "rounds": 25, "max_depth": 3, "learning_rate": 0.3, "recency": {}}}
NETWORK = {
    "model": {
        "towers": {"linear": "linear", "pairs": "fm"},
        "statistics": {},
        "recency": {"columns": 1, "windows": 3},
    },
    "train": {"optimizer": "adagrad", "epochs": 3},
}


def news(*, coin_flips=False, rows=6000):
    random = np.random.default_rng(0)
    requests = np.arange(rows) // 4
    articles = requests // 25 + random.integers(4, size=rows)
    rates = np.full(999, 0.5) if coin_flips else random.choice([0.05, 0.6], 999)
    return pd.DataFrame(
        {
            "shown_at": pd.Timestamp("2024-05-01") + pd.to_timedelta(requests * 2, "min"),
            "article": [f"a{one}" for one in articles],
            "user": [f"u{one}" for one in random.integers(30, size=rows // 4).repeat(4)],
            "click": (random.random(rows) < rates[articles]).astype(int),
        }
    )


LOG = news()
HELD_OUT, TEST = LOG[4800:], LOG[5400:]


def dataset_of(table, **keys):
    return load_dataset(DataConfig(**DATA | keys), table=table)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recency") / "bundle"
    members = [TREES, NETWORK, {"model": TREES["model"] | {"recency": None}}]
    autoctr.train({"data": DATA, "model": {"kind": "ensemble", "members": members}}, LOG, output=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [TREES, NETWORK], ids=["trees", "network"])
def test_new_articles_are_ranked_and_coin_flips_are_not(recipe):
    def test_auc(log, **model):
        config = recipe | {"data": DATA | {"test_share": 0.3}, "model": recipe["model"] | model}
        return autoctr.train(config, log).metrics["test"]["auc"]

    assert test_auc(LOG) > 0.75 > 0.6 > test_auc(LOG, recency=None)
    assert test_auc(news(coin_flips=True)) == pytest.approx(0.5, abs=0.04)


def test_a_label_reaches_only_rows_that_are_later_by_more_than_the_delay():
    flipped = LOG.assign(click=np.where(LOG.index >= 5600, 1 - LOG.click, LOG.click))
    ours, theirs = dataset_of(LOG), dataset_of(flipped)
    for part in ("train", "valid"):
        np.testing.assert_array_equal(getattr(ours, part).recency, getattr(theirs, part).recency)
    changed = np.flatnonzero((ours.test.recency != theirs.test.recency).any(1))
    assert 5400 + changed[0] == 5600 + 4 * 6  # six requests later is twelve minutes later


def test_test_rows_from_the_training_period_reach_no_other_part():
    given = [LOG[:2000], LOG[:2000].assign(click=1 - LOG.click)]
    ours, theirs = (
        load_dataset(DataConfig(**DATA, find_copies=False), table=LOG, test=test) for test in given
    )
    for part in ("train", "valid"):
        np.testing.assert_array_equal(getattr(ours, part).recency, getattr(theirs, part).recency)


def test_dropped_and_counted_impressions_are_events_like_any_other():
    whole = dataset_of(LOG).test.recency
    np.testing.assert_array_equal(dataset_of(LOG, negative_rate=0.3).test.recency, whole)
    counts = LOG.groupby(["shown_at", "article", "user"], as_index=False).click.agg(click="sum", shown="size")
    counted = dataset_of(counts, impressions="shown").test.recency
    np.testing.assert_allclose(np.sort(counted, 0), np.sort(whole, 0), atol=0.1)  # standardised on a sample


@pytest.mark.slow
def test_a_score_depends_on_the_bundle_the_events_and_the_row_alone(bundle):
    model = autoctr.load(bundle)
    scores = model.predict(TEST, events=HELD_OUT)
    assert model.evaluate(TEST, events=HELD_OUT).metrics == pytest.approx(model.metrics["test"])
    order = np.random.default_rng(1).permutation(len(TEST))[:50]
    others = model.predict(TEST.iloc[order].assign(click=1), events=LOG.sample(frac=1, random_state=0))
    np.testing.assert_allclose(others, scores[order], atol=1e-6)
    np.testing.assert_allclose(model.predict(TEST[-1:], events=HELD_OUT[:-24]), scores[-1:], atol=1e-6)
    with pytest.warns(AutoCTRWarning, match="Events are missing before 600 of the rows"):
        stale, unlabelled = model.predict(TEST), model.predict(TEST.drop(columns="click"))
    np.testing.assert_array_equal(stale, unlabelled)
    assert np.abs(stale - scores).max() > 0.1


@pytest.mark.slow
def test_the_command_and_a_scorer_that_is_fed_as_it_goes_agree_with_python(bundle, tmp_path):
    scores = autoctr.load(bundle).predict(TEST, events=HELD_OUT)
    valid, test, output = (str(tmp_path / f"{name}.csv") for name in ("valid", "test", "scores"))
    HELD_OUT[:600].to_csv(valid, index=False)
    TEST.to_csv(test, index=False)
    command = ["predict", str(bundle), test, "--events", valid, "--events", test, "-o"]
    assert CliRunner().invoke(app, [*command, output]).exit_code == 0
    np.testing.assert_allclose(pd.read_csv(output).probability, scores, atol=1e-6)
    assert CliRunner().invoke(app, [*command, valid]).exit_code != 0
    assert len(pd.read_csv(valid).columns) == 4

    autoctr.export_onnx(bundle, tmp_path / "served")
    scorer = Scorer(tmp_path / "served")
    scorer.add_events(valid)
    for start in range(0, 200, 4):
        request = TEST[start : start + 4].astype({"shown_at": str}).to_dict("records")
        np.testing.assert_allclose(scorer.score(request), scores[start : start + 4], atol=1e-5)
        scorer.add_events(request)
    with pytest.raises(AutoCTRError, match="click"):
        scorer.add_events(TEST.drop(columns="click"))


@pytest.mark.slow
def test_a_refit_and_a_continued_model_hold_the_events_up_to_their_last_row():
    config, later = TREES | {"data": DATA}, LOG[5400:5424]  # none of these sees another
    refitted = autoctr.train(config, LOG[:5400], refit=True)
    first = autoctr.train(config, LOG[:4800], refit=True)
    continued = autoctr.train(data=LOG[4800:5400], start_from=first, refit=True)
    for model in (refitted, continued):
        assert model.predict(later).std() > 0.05
        np.testing.assert_array_equal(model.predict(later), model.predict(later, events=LOG))


@pytest.mark.slow
def test_a_model_finished_on_the_validation_rows_needs_only_the_events_after_them():
    model = autoctr.train(TREES | {"data": DATA, "finish": "refit"}, LOG)
    assert model.evaluate(TEST, events=TEST).metrics == pytest.approx(model.metrics["test"])


@pytest.mark.slow
def test_bare_events_are_joined_like_the_rows():
    articles = LOG[["article"]].drop_duplicates().assign(story=lambda table: "s" + table.article.str[1:])
    data = DATA | {"ignore": ["article"], "recency": {"delay": "10m", "columns": ["story"]}}
    model = autoctr.train(TREES | {"data": data}, LOG, joins={"article": articles})
    assert model.metrics["test"]["auc"] > 0.75
    for joins in (None, {"article": articles}):
        scored = model.evaluate(TEST, events=HELD_OUT.drop(columns="user"), joins=joins)
        assert scored.metrics == pytest.approx(model.metrics["test"])


def test_by_default_the_columns_whose_values_recur_most_come_first():
    dataset = dataset_of(
        LOG.assign(request=[f"r{row // 4}" for row in LOG.index]), recency={"delay": 0}, request=False
    )
    assert [field.name for field in dataset.schema.recency] == ["article", "user", "request"]


@pytest.mark.parametrize(("name", "keys"), [("event_id", {}), ("view_id", {}), ("serial", {"id": "serial"})])
def test_an_event_with_an_id_counts_once(name, keys):
    ids = {name: [f"e{number}" for number in range(len(LOG))]}
    table = LOG.assign(**ids) if name == "view_id" else LOG  # the log's own id needs no setting
    encoder = dataset_of(table, recency=DATA["recency"] | keys).encoder
    events = LOG.assign(**ids)[4800:]
    once = with_events(encoder, events, None)
    twice = with_events(
        with_events(encoder, pd.concat([events[:700], events[:10]]), None), events[300:], None
    )
    np.testing.assert_allclose(read_all(twice, TEST).recency, read_all(once, TEST).recency)
    if keys:
        with pytest.raises(AutoCTRError, match=r"serial.*data\.recency\.id"):
            with_events(encoder, HELD_OUT, None)


def test_a_model_takes_the_longest_windows():
    data = dataset_of(LOG).training
    expected = data.train.recency.reshape(4800, 2, -1)[:, :, :5].reshape(4800, 10)
    np.testing.assert_array_equal(Recency(RecencyConfig(windows=1), data.schema).apply(data.train), expected)


@pytest.mark.slow
@pytest.mark.parametrize("is_on", [False, True])
def test_the_default_space_tries_recency_only_where_the_data_has_it(is_on):
    space = load_space("auto").for_data(dataset_of(LOG, **{} if is_on else {"recency": None}).schema)
    assert any(space.sample(Random(seed)).config.uses_recency for seed in range(10)) == is_on
    starts = listed_starts(space, 5000, 5, Listener())
    assert any(space.at(params).config.uses_recency for _, params in starts) == is_on


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"recency": None}, "model.recency needs data.recency.delay"),
        ({"split": "random"}, "needs rows that are split by time"),
        ({"recency": {"delay": "soon"}}, "'soon' is not a duration"),
        ({"recency": {"delay": -1}}, "'-1' is not a duration"),
        ({"recency": {"delay": 0, "windows": ["1h", 3600]}}, "differ from each other"),
        ({"recency": {"delay": 0, "columns": ["articel"]}}, "not a categorical column.*article"),
        ({"time": "step"}, "plain numbers, whose unit is not known"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(AutoCTRError, match=cause):
        autoctr.train(TREES | {"data": DATA | keys}, LOG.assign(step=LOG.index // 4))


@pytest.mark.slow
def test_events_for_a_model_without_recency_are_pointed_out():
    plain = autoctr.train({"data": DATA, "model": TREES["model"] | {"recency": None}}, LOG)
    with pytest.warns(AutoCTRWarning, match="events have no effect"):
        np.testing.assert_array_equal(plain.predict(TEST, events=LOG), plain.predict(TEST))


def impressions_known(model, events=None):
    log = with_events(encoder_of(model), events, None).event_log
    return sum(one.events.counts[:, 0].sum() for one in log.segments)


HOURLY = LOG.assign(shown_at=LOG.shown_at.dt.floor("h"))  # 120 rows an hour
ALL_EVENTS = {
    "model": TREES["model"] | {"rounds": 2},
    "data": DATA | {"recency": {"delay": 0, "columns": ["article"], "windows": ["9d"]}},
}


@pytest.mark.parametrize("window", [slice(2460, 4000), slice(1000, 4000)], ids=["next rows", "overlap"])
def test_a_continued_model_counts_the_events_that_were_held_out_once(window, tmp_path):
    autoctr.train(ALL_EVENTS, HOURLY[:2460], output=tmp_path)
    continued = autoctr.train(data=HOURLY[window], start_from=tmp_path, refit=True)
    assert impressions_known(continued) == 4000


def test_events_in_the_last_hour_of_a_model_count_once_and_useless_ones_are_named():
    model = autoctr.train(ALL_EVENTS, HOURLY[:2460], refit=True)
    for start in (0, 2400, 2460):
        assert impressions_known(model, HOURLY[start:3000]) == 3000
    with pytest.warns(AutoCTRWarning, match="none of the model's values of 'article'"):
        impressions_known(model, HOURLY[2460:3000].assign(article=lambda log: "x" + log.article))
