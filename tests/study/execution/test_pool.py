import pytest

from autoctr.errors import AutoCTRError
from autoctr.study.execution.pool import WorkerPool


def test_workers_that_only_die_are_given_up():
    class Doomed(WorkerPool):
        size = 1

        def refill(self):
            return ["a broken library"]

    pool = Doomed()
    for trials in range(20):
        pool.supervise(trials)
    with pytest.raises(AutoCTRError, match=r"died 6 times.*a broken library"):
        for _ in range(20):
            pool.supervise(19)
