"""The whole procedure, on a simulated learner."""

import pytest

from autoctr.ablation.run import Run
from tests.ablation.fakes import World, questions


def test_a_planted_effect_is_found_and_equal_options_yield_to_the_cheapest():
    world = World(0, gains={(0, 2): 0.004})
    planted, idle = world.race(questions((3, 3))).answers()
    assert (planted.verdict, planted.take, idle.verdict, idle.take) == ("better", "2", "equivalent", "1")
    assert planted.margin <= 0.001 and idle.margin <= 0.001
    assert planted.options[0].difference.mean == pytest.approx(-0.004, abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise",
    [{"seed_noise": 5e-4}, {"erratic": {(0, 2): 6}}, {"row_noise": 1e-3, "folds": 1}],
    ids=["seeds", "one erratic option", "rows"],
)
def test_an_effect_that_is_not_there_is_claimed_at_most_once_in_twenty(noise):
    false = 0
    for seed in range(200):
        # So small a margin leaves all to the intervals, and looks until the runs are spent.
        race = World(seed, **noise).race(questions((2, 2)), most_runs=70, at_a_time=8, margin=1e-5)
        false += any(option.is_worse for answer in race.answers() for option in answer.options)
    assert false <= 10


@pytest.mark.slow
def test_the_margins_of_a_race_hold_together_in_nineteen_of_twenty():
    missed = 0
    for seed in range(60):
        world = World(seed, seed_noise=5e-4)
        options = world.race(questions((3,)), at_a_time=8).answers()[0].options
        truths = [world.expected(None, *one.tuned.values()) for one in options]
        leader = next(truth for one, truth in zip(options, truths, strict=True) if not one.difference)
        missed += any(
            one.difference and abs(one.difference.mean - truth + leader) > one.difference.margin
            for one, truth in zip(options, truths, strict=True)
        )
    assert missed <= 3


@pytest.mark.parametrize(("seconds", "advice"), [(0.5, "take the cheaper: 2"), (0.98, "cost about the same")])
def test_a_few_more_parameters_do_not_make_an_option_the_dearer(seconds, advice):
    world = World(0)
    world.size, world.seconds = lambda depth: 1000 + depth, lambda option: seconds if option[1] == 2 else 1
    assert advice in world.race(questions((2,))).answers()[0].summary


def test_the_question_that_is_quickest_to_settle_gets_its_seeds_first():
    world = World(0, seed_noise=5e-4)
    world.seconds = lambda option: 1 if option[0] else 100
    world.race(asked := questions((2, 2)), at_a_time=1)
    quick = tuple(design.key for design in asked[1].options.values())
    further = [key.startswith(quick) for key in world.runs if key.endswith(("-3", "-4"))]
    assert further == [True] * 4 + [False] * 4


@pytest.mark.parametrize("l2", [1e-2, 1e-3, 0])
def test_the_verdict_does_not_depend_on_the_l2_that_it_starts_from(l2):
    """Untuned, the second option wins by 0.004 at an L2 of 0.01, and loses by as much at 0.001."""
    world = World(0, best_l2={(0, 2): 1e-2})
    (answer,) = world.race(questions((2,), l2)).answers()
    assert answer.verdict == "equivalent"
    assert [one.tuned["train.embedding_l2"] for one in answer.options] == pytest.approx([1e-3, 1e-2], rel=0.5)


def test_seeds_go_where_the_answer_is_open():
    world = World(0, gains={(0, 3): -0.02}, seed_noise=5e-4)
    first, second, beaten = world.race(questions((3,)), at_a_time=1).answers()[0].options
    assert beaten.is_worse and beaten.seeds == 3 < first.seeds == second.seeds


def test_a_race_that_is_stopped_and_resumed_ends_as_one_that_is_not():
    whole, parted = World(0), World(0)
    (early,) = parted.race(questions((2,)), most_runs=10, at_a_time=1).answers()
    assert early.verdict == "undecided" and "more runs" in early.summary
    assert (
        parted.race(questions((2,)), at_a_time=1).answers()
        == whole.race(questions((2,)), at_a_time=1).answers()
    )


def test_an_open_answer_says_whether_seeds_or_rows_would_settle_it():
    by_seeds = World(1, seed_noise=6e-4).race(questions((2,)), most_runs=26).answers()[0]
    by_rows = World(1, row_noise=2e-3, folds=1).race(questions((2,))).answers()[0]
    assert "seeds would settle it" in by_seeds.summary
    assert "times the rows" in by_rows.summary and by_rows.options[0].seeds < 10


def test_an_option_that_diverges_gets_a_lower_rate_and_one_that_cannot_train_is_named():
    world = World(0)
    train = world.train

    def failing(job):
        if job.design.name == "2" and job.point[0] > -3:
            return Run(failure="diverged", has_diverged=True)
        return Run(failure="too large") if job.design.name == "3" else train(job)

    world.train = failing
    (answer,) = world.race(questions((3,))).answers()
    assert answer.options[1].seeds and answer.notes == ["3 failed: too large"]
