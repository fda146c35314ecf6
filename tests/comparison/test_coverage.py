"""How often the intervals hold the truth, on simulated rows. Run as a module, it prints a longer run."""

import numpy as np
import pytest
from scipy.special import expit

from autoctr.comparison.differences import differences
from tests.comparison.pairs import pair_of

ROWS, GROUP_SIZE = 2000, 20


def draw(random, count, spread):
    """Each group has a level of its own, which the other model knows better, and suits the new one or not."""
    groups = np.arange(count) // GROUP_SIZE
    level, suited, bias = spread * random.normal(size=(3, count // GROUP_SIZE))[:, groups]
    signal, first, second = random.normal(size=(3, count))
    labels = random.random(count) < expit(signal + level - 2)
    new = (1 + suited / 2) * signal + 0.4 * first + bias / 2 - 2
    return new, signal + level / 2 + 0.7 * second - 2, labels, groups


def coverage(spread, is_grouped, repeats, population):
    random = np.random.default_rng(0)

    def compared(count):
        new, other, labels, groups = draw(random, count, spread)
        return differences(pair_of(new, other, labels, groups=groups if is_grouped else None))

    truth, samples = compared(population), [compared(ROWS) for _ in range(repeats)]
    return {
        key: np.mean([one[key].low < true.difference < one[key].high for one in samples])
        for key, true in truth.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(("spread", "is_grouped"), [(0, False), (1, True)])
def test_the_intervals_cover_as_they_claim(spread, is_grouped):
    found = coverage(spread, is_grouped, 200, 100_000)
    assert len(found) == (6 if is_grouped else 3)
    assert all(0.9 <= share <= 0.985 for share in found.values()), found


@pytest.mark.slow
def test_they_are_too_narrow_if_correlated_groups_are_not_named():
    assert max(coverage(1, False, 100, 100_000).values()) < 0.9


if __name__ == "__main__":
    for spread, is_grouped in ((0, False), (0, True), (1, True), (1, False)):
        shares = coverage(spread, is_grouped, 2000, 1_000_000)
        print(f"{spread=} {is_grouped=}", *(f"{key} {share:.1%}" for key, share in shares.items()), sep=", ")
