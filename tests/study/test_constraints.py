import pytest

from tests.study.fakes import rate_of, rates


@pytest.mark.parametrize("knows_costs", [True, False])
@pytest.mark.parametrize(
    ("key", "cost", "reason"),
    [
        (
            "max_parameters",
            {"parameters": lambda config: round(100 * config.train.learning_rate)},
            "90 parameters",
        ),
        ("max_latency_ms", {"latency": lambda config: config.train.learning_rate / 10}, "90 ms"),
    ],
)
def test_a_model_over_a_limit_cannot_win_and_is_not_trained_if_that_is_known(
    key, cost, reason, knows_costs, fake
):
    vars(fake).update(cost, knows_costs=knows_costs)
    result = fake(2, **rates(0.9, 0.2), **{key: 50})
    assert [one.outcome for one in result.trials] == ["over limit", "finished"]
    assert result.trials[0].reason.startswith(f"{reason}, and search.{key} is 50")
    assert rate_of(result.winner) == 0.2 and len(fake.fits) == (1 if knows_costs else 2)
