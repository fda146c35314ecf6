"""What the report concludes from a search's trials."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from autoctr.report.analysis.hyperparameters import effects, levels_of
from autoctr.report.analysis.search_history import pareto_front, search_clock


def random_trials(random, count=60, idle=20):
    return [
        {"rate": 10 ** random.uniform(-4, -1), "mask": str(random.choice(["none", "self", "top_k"]))}
        | {f"idle {number}": int(random.integers(3)) for number in range(idle)}
        for _ in range(count)
    ]


def bartlett(values, scores):
    def correlation(series, lag):
        centred = [one - one.mean() for one in series]
        lagged = sum(one[at] * one[at + lag] for one in centred for at in range(len(one) - lag))
        return lagged / sum(one @ one for one in centred)

    x, y = [1.0 * (values == value) for value in set(values)], [stats.rankdata(scores)]
    return max(1 + 2 * sum(correlation(x, lag) * correlation(y, lag) for lag in range(1, 16)), 1)


def test_effects_are_scipys_kruskal_wallis_and_benjamini_hochberg():
    random = np.random.default_rng(0)
    trials = random_trials(random)
    scores = np.round([(one["mask"] == "self") - (np.log10(one["rate"]) + 2.5) ** 2 for one in trials], 1)
    found = effects(trials, scores)
    assert {one.parameter for one in found[:2] if one.is_clear} == {"rate", "mask"}
    assert [one.is_clear for one in found] == list(
        stats.false_discovery_control([one.p_value for one in found]) <= 0.1
    )

    mask, rate = (next(one for one in found if one.parameter == name) for name in ("mask", "rate"))
    masks = np.array([one["mask"] for one in trials])
    test = stats.kruskal(*(scores[masks == name] for name in set(masks)))
    assert mask.explained == pytest.approx((test.statistic - 2) / 57)
    assert mask.p_value == pytest.approx(stats.chi2.sf(test.statistic / bartlett(masks, scores), 2))
    assert mask.best.name == "self"
    rates = np.array([one["rate"] for one in trials])
    thirds = np.split(np.argsort(rates), 3)
    test = stats.kruskal(*(scores[third] for third in thirds))
    assert rate.explained == pytest.approx((test.statistic - 2) / 57)
    assert rate.best.name == f"{rates[thirds[1]].min():.3g} to {rates[thirds[1]].max():.3g}"


def test_a_value_is_best_only_on_enough_trials_and_by_its_median():
    def best(**scores):
        pairs = [(value, score) for value, own in scores.items() for score in own]
        pairs = [pairs[place] for place in np.random.default_rng(0).permutation(len(pairs))]
        (effect,) = effects([{"x": value} for value, _ in pairs], [score for _, score in pairs])
        assert effect.is_clear
        return effect.best and (effect.best.name, len(effect.best.members))

    assert best(lucky=[99], good=range(20, 32), bad=range(12)) == ("good", 12)
    assert best(lucky=range(90, 95), common=range(30)) is None
    # `steady` has the better mean rank, and `erratic` the better median, which the figure shows.
    assert best(steady=range(50, 60), erratic=[*range(70, 76), *range(4)], bad=range(10, 40)) == (
        "erratic",
        10,
    )


@pytest.mark.parametrize("count", [5, 6, 17, 80])
def test_a_medians_interval_is_scipys(count):
    scores = np.random.default_rng(count).random(count)
    (level,) = levels_of(["a"] * count, scores)
    expected = tuple(stats.quantile_test(scores).confidence_interval())
    assert level.interval == (None if np.isnan(expected).any() else expected)


def test_a_shared_parameter_gets_no_credit_for_its_family():
    random = np.random.default_rng(0)
    families = list(random.choice(["deep", "linear"], 200, p=[0.7, 0.3]))
    trials = [{"model": one, "rate": random.random() + (one == "deep")} for one in families]
    model, rate = effects(trials, [random.random() + (one == "deep") for one in families], families)
    assert (model.parameter, model.best.name, len(model.trials)) == ("model", "deep", 200)
    assert (rate.family, len(rate.trials), rate.is_clear) == ("deep", families.count("deep"), False)


def test_idle_values_that_a_local_search_copies_are_seldom_clear():
    random, clear = np.random.default_rng(0), []
    for _ in range(10):
        best, trials = np.zeros(24, int), []
        for _ in range(150):  # only the first 12 values count
            trials.append(np.where(random.random(24) < 0.1, random.integers(4, size=24), best))
            best = trials[-1] if trials[-1][:12].sum() > best[:12].sum() else best
        found = effects([dict(enumerate(one.tolist())) for one in trials], [one[:12].sum() for one in trials])
        clear += [one.is_clear for one in found if one.parameter >= 12]
    assert np.mean(clear) < 0.05


@pytest.mark.slow
def test_noise_seldom_gives_a_clear_effect():
    random = np.random.default_rng(1)
    searches = [effects(random_trials(random, 20), random.random(20)) for _ in range(100)]
    assert sum(any(one.is_clear for one in found) for found in searches) <= 10


def test_a_parameter_is_judged_only_among_enough_trials_that_differ_in_it():
    trials = [{"fixed": 1, "flag": n % 2 == 0} | ({"rare": n % 2} if n < 5 else {}) for n in range(10)]
    (flag,) = effects(trials, [n % 2 for n in range(10)])
    assert (flag.parameter, len(flag.trials), flag.explained) == ("flag", 10, pytest.approx(1))
    assert effects(trials, [0.5] * 10) == []


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), max_size=12))
def test_the_pareto_front_is_the_points_that_nothing_beats(points):
    unbeaten = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    front = pareto_front([cost for cost, _ in points], [score for _, score in points])
    assert [points[place] for place in front] == sorted(unbeaten)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8)), max_size=8))
def test_the_clock_counts_the_seconds_in_which_some_trial_ran(runs):
    spans = [(start, start + length) for start, length in runs]
    busy = {second for span in spans for second in range(*span)}
    assert search_clock(spans) == [sum(second < end for second in busy) for _, end in spans]
