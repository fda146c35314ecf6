import pytest

from autoctr.study.stopping import SearchState, StopPolicy, StopReason
from tests.study.fakes import entry

MODEL, SLIP, OTHER = entry(), entry("failed", reason="a slip"), entry("failed", reason="another")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (SearchState([MODEL] * 29), None),
        (SearchState([MODEL] * 30), StopReason.TRIAL_LIMIT),
        (SearchState([MODEL], exhausted_size=1), StopReason.ALL_TRIED),
        (SearchState([MODEL, *[SLIP] * 8]), StopReason.SAME_FAILURE),
        (SearchState([OTHER, *[SLIP] * 7]), None),
        (SearchState([SLIP, OTHER] * 10), StopReason.NO_MODEL),
        (SearchState([MODEL, *[SLIP, OTHER] * 10]), None),
        (SearchState([MODEL], is_out_of_time=True), StopReason.TIME_LIMIT),
        (SearchState([SLIP], is_out_of_time=True), None),
        (SearchState([SLIP], is_out_of_time=True, will_start_trial=False), StopReason.TIME_LIMIT),
        (SearchState([MODEL], finds_nothing_new=True), StopReason.NOTHING_NEW),
    ],
)
def test_why_a_search_stops(state, reason):
    stop = StopPolicy(max_trials=30).check(state)
    assert (stop and stop.reason) == reason


def test_the_failures_of_earlier_runs_do_not_stop_a_resumed_one():
    assert StopPolicy(None, earlier_trials=20).check(SearchState([SLIP] * 27)) is None
