import pytest

from autoctr.config.config import build_config
from autoctr.console.search import say_result
from autoctr.console.text import predict_command


@pytest.mark.parametrize(("seconds", "is_fair"), [(0.01, True), (5, False)])
def test_the_terminal_says_when_a_baseline_had_no_fair_run(seconds, is_fair, fake, capsys):
    fake.epoch_seconds = lambda config: seconds if "linear" in config.model.towers else 1
    fake.skill = lambda config: 0.1 if "linear" in config.model.towers else 0.9
    say_result(fake(1, 100, baselines=["lr"]), None)
    assert ("no fair comparison with lr" not in capsys.readouterr().out) == is_fair


def test_the_next_command_has_events_only_for_a_model_that_needs_them():
    assert "--events" in predict_command("best", build_config({"model": {"preset": "lr", "recency": {}}}))
    assert "--events" not in predict_command("best", build_config({"model": "lr"}))
