"""Searching a study again with another space or other data."""

import shlex

import pytest

import autoctr
from autoctr.errors import AutoCTRError
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space

pytestmark = pytest.mark.slow
FRAME = simulated_frame()
PLAIN = {"baselines": [], "seeds": 1, "ensemble": False, "finish": "none"}


@pytest.mark.parametrize("width", [{"choice": [16, 32]}, 8], ids=["widened", "moved"])
def test_the_offered_study_starts_from_the_old_ones_best(width, fake, tmp_path):
    fake.skill = lambda config: config.train.learning_rate * config.model.towers["implicit"][0].width
    old = autoctr.search(tiny_space(search=PLAIN), FRAME, study=tmp_path / "my study", trials=3)
    towers = {"implicit": TINY_MODEL["towers"]["implicit"] | {"width": width}}
    edited = tiny_space(model=TINY_MODEL | {"towers": towers}, search=PLAIN)
    with pytest.raises(AutoCTRError, match="width: was 16; now") as caught:
        autoctr.search(edited, FRAME, study=old.folder, trials=5)
    _, study, _, start_from = shlex.split(str(caught.value).splitlines()[-1])
    new = autoctr.search(edited, FRAME, study=study, start_from=start_from, trials=3)
    best = sorted(old.trials, key=lambda entry: -entry.valid["auc"])[:3]
    assert [one.name for one in new.trials] == [f"{one.name}, from my study" for one in best]
    assert [one.config["train"] for one in new.trials] == [one.config["train"] for one in best]
    assert (new.trials[0].valid == best[0].valid) == (width != 8)


def test_changed_data_is_described(fake, tmp_path):
    space = tiny_space(train=QUICK, search=PLAIN)
    autoctr.search(space, FRAME, study=tmp_path, trials=1)
    with pytest.raises(
        AutoCTRError, match=r"(?s)column price: was numeric; now not set.*train rows: was 1,200"
    ):
        autoctr.search(space, FRAME[:1000].drop(columns="price"), study=tmp_path, trials=2)
