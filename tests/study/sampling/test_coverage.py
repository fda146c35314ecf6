from types import SimpleNamespace

import optuna
import pytest

from autoctr.space.choices import main_choices
from autoctr.space.load import load_space
from autoctr.study.budget import Budget
from autoctr.study.listener import Listener
from autoctr.study.sampling.coverage import Coverage
from autoctr.study.sampling.sampler import TrialSampler
from autoctr.study.sampling.starts import listed_starts
from autoctr.study.storage.database import quiet_optuna
from tests.study.fakes import FakeClock, entry

MASKS = ["none", "self", "top_k", "bernoulli"]
MASKED = {"towers": {"a": {"block": "cross", "weight": {"kind": "half", "mask": {"choice": MASKS}}}}}


@quiet_optuna()
def spared_trials(space, seconds, seconds_a_trial):
    """The parameters of the trials that come before the first that may be pruned. The first is the best."""
    clock, entries, found = FakeClock(), [], []
    folder = SimpleNamespace(study=optuna.create_study(direction="maximize"), trials=lambda: entries)
    starts = listed_starts(space, 100_000, 10, Listener())
    sampler = TrialSampler(folder, space, starts, Budget(None, seconds, clock), "")
    while (suggestion := sampler.ask()).is_start:
        trial, clock.now = suggestion.trial, clock.now + seconds_a_trial
        family, auc = trial.user_attrs["family"], 0.7 - trial.number / 100
        entries.append(entry(auc=auc, trial=trial.number, family=family, seconds=seconds_a_trial))
        found.append(trial.params)
        folder.study.tell(trial, auc)
    return found, len(starts)


@pytest.fixture(scope="module")
def dcn_family():
    return load_space("dcn_family")


@pytest.mark.slow
def test_a_few_early_trials_take_every_option_of_the_design_questions_and_every_family(dcn_family):
    trials, starts = spared_trials(dcn_family, 60, 1)
    for choice in main_choices(dcn_family):
        assert {option for params in trials for option in choice.made_in(params)} == set(choice.options)
    assert set(map(dcn_family.family, trials)) == set(dcn_family.families.options)
    assert len(trials) - starts <= 12


@pytest.mark.slow
def test_with_little_time_every_choice_is_varied_before_any_is_exhausted(dcn_family):
    trials, starts = spared_trials(dcn_family, 60, 5)
    assert len(trials) - starts <= 5
    for choice in main_choices(dcn_family):
        assert len({option for params in trials for option in choice.made_in(params)}) > 1, choice.name


@pytest.mark.slow
def test_the_default_space_is_covered_in_ten_minutes_but_spends_nothing_on_that_in_one():
    space = load_space("auto")
    trials, starts = spared_trials(space, 60, 0.6)
    assert len(trials) == starts
    assert set(map(space.family, spared_trials(space, 600, 0.6)[0])) == set(space.families.options)


def test_an_option_that_was_pruned_on_its_score_is_still_unseen_but_one_that_failed_is_not():
    space = load_space({"model": MASKED, "train": {"learning_rate": {"float": [0.01, 1]}}})
    name, coverage = main_choices(space)[0].places[0].parameter.name, Coverage(space, Budget(20, None))
    entries = [entry(), entry("diverged", valid={}, reason="?"), entry("pruned"), entry(auc=0.8)]
    observed = [
        (one, {name: mask, "train.learning_rate": rate})
        for one, mask, rate in zip(entries, MASKS, (0.1, 0.2, 0.3, 0.4), strict=True)
    ]
    assert coverage.next(observed, lambda candidate: False) == {name: "top_k", "train.learning_rate": 0.4}


def test_a_covering_trial_is_not_pruned(fake):
    fake.skill = lambda config: 1 / (1 + len(fake.fits))  # each is worse than all before it
    model = {"preset": "dcn_v2", "embedding": {"dim": {"choice": list(range(1, 9))}}}
    train = {"epochs": 2, "learning_rate": {"float": [0.01, 1]}}
    covered, plain = (fake(8, model=model, train=train, pruner="percentile", cover=share) for share in (1, 0))
    assert [one.outcome for one in covered.trials] == ["finished"] * 8
    assert len({one.config["model"]["embedding"]["dim"] for one in covered.trials}) == 8
    assert "pruned" in [one.outcome for one in plain.trials]
