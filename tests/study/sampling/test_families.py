from collections import Counter

import pytest

from autoctr.space.nodes import OneOf
from autoctr.study.sampling.families import next_family
from autoctr.study.storage.records import Entry


@pytest.mark.parametrize(("by_time", "wanted"), [(False, [9, 9, 9]), (True, [3, 12, 12])])
def test_a_costly_family_that_leads_by_a_hair_does_not_take_the_budget(by_time, wanted):
    aucs, seconds = {"a": 0.8002, "b": 0.8001, "c": 0.8}, {"a": 4, "b": 1, "c": 1}
    families, trials = OneOf("model", ("c", "b", "a"), dict.fromkeys(aucs)), []
    for _ in range(28):
        name = next_family(families, trials, "auc", by_time=by_time)
        trials.append(
            Entry(name="", family=name, outcome="finished", valid={"auc": aucs[name]}, seconds=seconds[name])
        )
    counts = Counter(entry.family for entry in trials)
    assert [counts[name] for name in "abc"] == pytest.approx(wanted, abs=1)


def test_a_family_that_is_pruned_at_once_does_not_get_most_turns():
    families, trials = OneOf("model", ("good", "poor"), dict.fromkeys(["good", "poor"])), []
    for _ in range(40):
        name = next_family(families, trials, "auc", by_time=True)
        outcome, seconds = ("finished", 4) if name == "good" else ("pruned", 0.1)
        trials.append(Entry(name="", family=name, outcome=outcome, valid={"auc": 0.7}, seconds=seconds))
    assert sum(entry.family == "poor" for entry in trials) <= 21


def test_a_family_that_is_far_behind_gets_few_trials():
    families, trials = OneOf("model", ("a", "b"), dict.fromkeys("ab")), []
    for _ in range(68):
        name = next_family(families, trials, "auc", by_time=False)
        auc = 0.8 if name == "a" else 0.7
        trials.append(Entry(name="", family=name, outcome="finished", valid={"auc": auc}, seconds=1))
    assert 1 < sum(entry.family == "b" for entry in trials) < 8
