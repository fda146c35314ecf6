from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import optuna
import pytest

from autoctr.errors import AutoCTRError
from autoctr.space.load import load_space
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.sampling.sampler import TrialSampler
from autoctr.study.storage.database import quiet_optuna
from autoctr.study.storage.trials import Discard, discard
from tests.study.fakes import ANY_RATE, rate_of

SPACE = load_space({"model": "lr", "train": ANY_RATE})


@quiet_optuna()
def draws(count, *, sign=1, salt="", **search):
    """The learning rates that a sampler proposes when the score is `sign` times the rate."""
    sampler, found = sampler_of(salt, **search), []
    for _ in range(count):
        suggestion = sampler.ask()
        found.append(suggestion.config.train.learning_rate)
        sampler.study.tell(suggestion.trial, sign * found[-1])
    return found


def sampler_of(salt="", starts=(), **search):
    space = replace(SPACE, search=SearchConfig(**search))
    folder = SimpleNamespace(study=optuna.create_study(direction="maximize"), trials=list)
    return TrialSampler(folder, space, list(starts), Budget(None, None), salt)


def test_a_seed_repeats_its_draws_but_not_on_another_worker():
    assert draws(3, seed=1) == draws(3, seed=1) != draws(3, seed=2)
    assert not set(draws(3, seed=1)) & set(draws(3, seed=1, salt="another worker"))


def test_random_sampling_ignores_scores_and_tpe_does_not():
    assert draws(11, sampler="random") == draws(11, sampler="random", sign=-1)
    assert draws(11, sampler="tpe")[-1] > draws(11, sampler="tpe", sign=-1)[-1]


def test_a_lost_trial_comes_before_the_next_start_and_stays_a_start():
    sampler = sampler_of(
        starts=[(name, {"train.learning_rate": rate}) for name, rate in [("a", 0.1), ("b", 0.2)]]
    )
    discard(sampler.ask().trial, Discard.LOST)
    later = [sampler.ask() for _ in range(3)]
    assert [one.config.train.learning_rate for one in later[:2]] == [0.1, 0.2]
    assert [one.is_start for one in later] == [True, True, False]


def test_presets_come_first_and_a_small_space_is_tried_once(fake):
    space = {
        "model": {"preset": {"choice": ["fm", "fwfm"]}},
        "train": {"epochs": 1, "batch_size": {"choice": [128, 256]}},
        "start_from": ["fwfm"],
    }
    result = fake(20, **space)
    assert result.trials[0].name == "fwfm" and "only 4 configs" in result.stopped
    fake(20, resume=True, **space)
    assert len(fake.fits) == len({config.model_dump_json() for config in fake.fits}) == 4


def test_a_grid_is_walked_in_order_and_needs_steps(fake):
    train = {"batch_size": {"int": [100, 200], "step": 100}, "learning_rate": {"choice": [0.01, 0.02]}}
    tried = [
        (one.config["train"]["batch_size"], rate_of(one))
        for one in fake(9, train=train, sampler="grid").trials
    ]
    assert tried == [(100, 0.01), (100, 0.02), (200, 0.01), (200, 0.02)]
    with pytest.raises(AutoCTRError, match="no range without a step"):
        fake(1, sampler="grid")


@pytest.mark.parametrize("pruner", get_args(SearchConfig.model_fields["pruner"].annotation))
@pytest.mark.parametrize("sampler", get_args(SearchConfig.model_fields["sampler"].annotation))
def test_every_sampler_runs_with_every_pruner(sampler, pruner, fake):
    train = {"epochs": 2, "learning_rate": {"float": [0.1, 1], "step": 0.01}}
    trials = fake(5, train=train, sampler=sampler, pruner=pruner).trials
    assert len(trials) == 5 and {one.outcome for one in trials} <= {"finished", "pruned"}
