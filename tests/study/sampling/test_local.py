import math
from random import Random

import numpy as np

from autoctr.space.load import load_space
from autoctr.study.budget import Budget
from autoctr.study.sampling.local import LocalSampler
from autoctr.study.sampling.neighbours import Neighbours
from tests.study.fakes import FakeClock, entry

RATES = {key: {"float": [1e-5, 1], "log": True} for key in ("learning_rate", "embedding_l2", "clip_norm")}
MLP = {"block": "mlp", "width": {"choice": [8, 16, 32, 64, 128]}, "dropout": {"float": [0, 0.5]}}
MODEL = {"towers": {"pairs": "fm", "deep": {"one_of": {"absent": None, "mlp": MLP}}}}
SPACE = load_space({"model": MODEL, "train": RATES})


def skill(config):
    """Best, at 0, with an MLP and all three rates at 0.001."""
    misses = [math.log10(getattr(config.train, key)) + 3 for key in RATES]
    return -sum(miss**2 for miss in misses) - ("deep" not in config.model.towers)


def search(seed, trials, *, seconds=None, cost=lambda config: 1):
    sampler, observed = LocalSampler(SPACE, None, Budget(None, seconds, FakeClock()), seed), []
    for number in range(trials):
        proposal = sampler.propose(observed, {})
        params, config = SPACE.at(proposal) if proposal else SPACE.sample(sampler.random)
        observed.append((entry(auc=skill(config), trial=number, seconds=cost(config)), params))
    return [one for one, _ in observed]


def test_it_gets_far_nearer_the_optimum_than_random_sampling():
    ours = [max(one.valid["auc"] for one in search(seed, 30)) for seed in range(3)]
    at_random = [
        max(skill(SPACE.sample(Random(f"{seed} {n}")).config) for n in range(30)) for seed in range(9)
    ]
    assert np.median(ours) > -0.3 > -0.9 > np.median(at_random)


def test_under_a_time_budget_it_prefers_cheap_trials():
    def cost(config):
        return (config.model.towers["deep"][0].width / 8) ** 2 if "deep" in config.model.towers else 1

    def typical(seconds):
        trials = [one for seed in range(3) for one in search(seed, 20, seconds=seconds, cost=cost)[5:]]
        return np.median([one.seconds for one in trials])

    assert typical(1e6) < typical(None) / 2


def test_every_neighbour_is_a_whole_config_that_keeps_the_fixed_values():
    space, random = load_space("auto"), Random(0)
    parents = [space.sample(random).params for _ in range(10)]
    for parent in parents:
        for family in (parent["model"], "deep", "linear"):
            found = Neighbours(space, parents, random).of(parent, {"model": family})
            assert found["model"] == family and space.at(found).params == found
