import numpy as np
import pytest
from scipy.special import expit

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import assert_same_dataset, kinds, load, save, warnings

ROWS = 4000


def left_out(dataset):
    return {name for name, kind in kinds(dataset).items() if kind == "ignored"}


def vectors(matrix):
    return [str(row) for row in matrix.round(3).tolist()]


def with_dwell(**more):
    random = np.random.default_rng(0)
    click = random.random(1000) < 0.3
    item, opened = random.choice(list("abc"), 1000), np.where(click, "yes", "no")
    return {
        "item": item,
        "dwell": click * random.lognormal(size=1000),
        "opened": opened,
        "click": click,
    } | more


@pytest.mark.parametrize("base", [-6, -1.5])
def test_what_follows_a_click_is_left_out_and_strong_forecasts_stay(tmp_path, base):
    random = np.random.default_rng(0)
    strong, flag, amount = random.normal(size=ROWS), random.random(ROWS) < 0.2, random.lognormal(size=ROWS)
    chance = expit(base + 2.5 * strong + 2 * flag)
    click = random.random(ROWS) < chance
    noise = random.normal(size=(ROWS, 4))
    leaks = {
        "copy": np.where(click, "opened", "shown"),
        "seconds": click * amount,
        "clicked_at": np.where(click, "2024-01-01 10:00", ""),
        "closed_after": np.where(click, "", amount.astype(str)),
        "pointer": (click | (random.random(ROWS) < 0.1)) * amount,
        "played": np.where(click, 7 + amount, 7 * random.random(ROWS)),
        "paid": (click & (random.random(ROWS) < 0.4)).astype(int),
        "actions": [f"a{n % 97}|b{n % 89}" + "|open" * int(one) for n, one in enumerate(click)],
        "embedding": vectors(noise + 3 * click[:, None]),
        "is_like": (random.random(ROWS) < np.where(click, 0.2, 0.01)).astype(int),
    }
    honest = {
        "strong": strong,
        "production_score": chance,
        "decile": [f"d{n}" for n in strong.argsort().argsort() * 10 // ROWS],
        "flag": flag,
        "past_purchase": strong > 1.5,
        "rare": [f"r{n}" for n in random.integers(0, 1500, ROWS)],
        "taste": vectors(noise + strong[:, None]),
    }
    dataset = load(tmp_path, {**leaks, **honest, "click": click})
    assert left_out(dataset) == set(leaks)
    assert "keep it with data.columns.actions=multi" in warnings(dataset)


def test_a_small_category_may_be_certain(tmp_path):
    random = np.random.default_rng(0)
    tab = random.choice(["feed", "search", "autoplay", "hidden"], ROWS, p=[0.7, 0.26, 0.02, 0.02])
    click = (random.random(ROWS) < 0.4) & (tab != "hidden") | (tab == "autoplay")
    dataset = load(tmp_path, {"tab": tab, "click": click})
    assert not left_out(dataset)
    assert not dataset.summary.warnings


@pytest.mark.parametrize("written", ["{}", "[{}, 99]"])
def test_a_column_that_names_what_was_chosen_is_left_out(tmp_path, written):
    random = np.random.default_rng(0)
    items = random.permuted(np.tile(np.arange(60), (400, 1)), axis=1)[:, :5]
    chosen = np.repeat(items[np.arange(400), random.integers(5, size=400)], 5)
    recent = np.where(random.random(2000) < 0.7, chosen, random.integers(60, size=2000))
    columns = {"item_id": items.ravel(), "x": [written.format(one) for one in chosen], "recent_id": recent}
    assert left_out(load(tmp_path, columns | {"click": items.ravel() == chosen}, request=False)) == {"x"}


def test_a_declared_column_stays_with_a_warning_and_a_leak_takes_its_crosses_along(tmp_path):
    crosses = {"both": ["item", "opened"]}
    dataset = load(tmp_path, with_dwell(), columns={"dwell": "numeric"}, crosses=crosses)
    assert dataset.encoder.plan.feature_columns == ["item", "dwell"]
    assert "as is the cross 'both'" in warnings(dataset)
    assert [leak.split("'")[1] for leak in dataset.summary.leaks] == ["dwell"]
    hidden = load(tmp_path, with_dwell(), ignore=["opened"], crosses=crosses)
    assert hidden.encoder.plan.feature_columns == ["item"]


def test_only_training_rows_are_judged(tmp_path):
    leaky = with_dwell()
    honest = save(tmp_path, leaky | {"click": np.roll(leaky["click"], 1)}, "train.csv")
    later = save(tmp_path, leaky | {"dwell": 2 * leaky["dwell"]}, "valid.csv")
    assert not left_out(load_dataset(DataConfig(path=honest, valid=later)))


def test_every_label_is_protected(tmp_path):
    columns = with_dwell()
    buy = np.arange(1000) % 7 == 0
    columns = {"item": columns["item"], "basket": buy * 9.5, "click": columns["click"], "buy": buy}
    dataset = load(tmp_path, columns, label=["click", "buy"])
    assert left_out(dataset) == {"basket"}
    assert "'basket' gives the label 'buy' away" in warnings(dataset)


def test_totals_counted_over_the_log_are_left_out_and_earlier_ones_stay(tmp_path):
    random = np.random.default_rng(0)
    rates, item = expit(random.normal(-1.5, 1.2, 400)), random.integers(0, 400, ROWS)
    click = random.random(ROWS) < rates[item]
    clicks, views = np.bincount(item, click), np.bincount(item)
    side = {"item": [f"i{n}" for n in range(400)], "total": clicks.astype(int), "true_rate": rates}
    side |= {"last_month": random.binomial(50, rates), "views": views}
    log = {"item": [f"i{n}" for n in item], "ctr": ((clicks + 1) / (views + 4))[item], "click": click}
    dataset = load(tmp_path, log, joins=[{"path": save(tmp_path, side, "items.csv"), "key": "item"}])
    assert left_out(dataset) == {"total", "ctr"}


@pytest.mark.parametrize("lines", [30, 300])
def test_what_is_computed_from_the_counts_of_a_line_is_left_out(tmp_path, lines):
    random = np.random.default_rng(0)
    shown, rates = random.integers(5, 200, lines), expit(random.normal(-3.5, 0.7, lines))
    clicks = random.binomial(shown, rates)
    columns = {
        "forecast": rates,
        "shown": shown,
        "clicks": clicks,
        "CTR": [f"{rate:.2%}" for rate in clicks / shown],
        "Avg. CPC": (clicks > 0) * random.lognormal(size=lines),
        "Conversions": random.binomial(clicks, 0.1),
    }
    dataset = load(tmp_path, columns, label="clicks", impressions="shown")
    assert left_out(dataset) == {"CTR", "Avg. CPC", "Conversions"}


def test_a_plan_repeats_what_was_left_out_and_an_earlier_one_keeps_it_with_a_warning(tmp_path):
    config = DataConfig(path=save(tmp_path, with_dwell()), crosses={"both": ["item", "opened"]})
    dataset = load_dataset(config)
    shortened = {"rows": dataset.plan.rows.model_dump()}  # not the cached plan, so it is built again
    again = load_dataset(DataConfig(**dict(dataset.pinned(config)) | {"plan": shortened}))
    assert again.plan == dataset.plan
    assert_same_dataset(again, dataset)
    earlier = load_dataset(DataConfig(**dict(dataset.pinned(config)) | {"plan": {"derive_as": 2}}))
    assert not left_out(earlier)
    assert len(earlier.summary.leaks) == 2


def test_a_running_total_is_left_out_if_it_takes_in_the_rows_own_click(tmp_path):
    random = np.random.default_rng(0)
    user = random.integers(100, size=ROWS)
    click = random.random(ROWS) < random.beta(2, 6, 100)[user]
    is_so_far = np.tril(user[:, None] == user)
    shown, total = is_so_far.sum(1), (is_so_far & click).sum(1)
    columns = {"ts": 1_700_000_000 + 60 * np.arange(ROWS), "who": [f"w{n}" for n in user], "click": click}
    columns |= {"total": total, "rate": total / (shown + 1), "shown": shown, "before": total - click}
    order = random.permutation(ROWS)
    dataset = load(tmp_path, {name: np.asarray(cells)[order] for name, cells in columns.items()})
    assert left_out(dataset) == {"total", "rate"}
