from types import SimpleNamespace

import pytest

from autoctr.signals import Interrupts
from autoctr.study.budget import Budget
from autoctr.study.stages.base import run_stages
from tests.study.fakes import FakeClock


class Scripted:
    search = SimpleNamespace(supervisor=SimpleNamespace(interrupts=Interrupts()))

    def __init__(self, clock, needs, takes):
        self.clock, self.needs, self.takes = clock, needs, takes

    def reserve(self, available):
        return self.needs

    def run(self, allowance):
        self.got = allowance().remaining
        self.clock.now += self.takes


@pytest.mark.parametrize(("seconds", "got"), [(100, [70, 40, 45]), (None, [float("inf")] * 3)])
def test_a_stage_gets_what_the_earlier_ones_left_less_what_the_later_ones_need(seconds, got):
    budget = Budget(None, seconds, clock := FakeClock())
    stages = [Scripted(clock, 99, 50), Scripted(clock, 20, 5), Scripted(clock, 10, 0)]
    run_stages(stages, lambda: budget)
    assert [stage.got for stage in stages] == got
