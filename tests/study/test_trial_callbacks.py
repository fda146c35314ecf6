"""Callbacks where a search has several processes. tests/api has the rest."""

import pytest

import autoctr
from autoctr.study.execution.live import LiveFolder
from tests.logs import TINY_MODEL
from tests.study.processes import do_nothing, until

pytestmark = pytest.mark.slow
ADVANCE = "autoctr.study.execution.executor.InProcessExecutor.advance"


@pytest.fixture
def told_and_finished(bench, monkeypatch):
    """Searches here, and gives what the callback was told and what the study holds."""
    bench.write_space(TINY_MODEL)
    monkeypatch.chdir(bench.folder)

    def search():
        told = []
        callbacks = [lambda _, trial: told.append((trial.number, trial.value))]
        autoctr.search("space.yaml", "log.csv", study="study", trials=2, workers=1, callbacks=callbacks)
        return told, list(bench.finished().items())

    return search


def test_a_workers_trials_are_told_in_the_calling_process(bench, told_and_finished, monkeypatch):
    monkeypatch.setattr(ADVANCE, do_nothing)
    worker = bench.run("worker study")
    told, finished = told_and_finished()
    assert told == finished and len(told) == 2
    assert "trial 1" in worker.ends()


def test_a_call_that_works_for_another_search_is_told_too(bench, told_and_finished):
    other = bench.search("--trials 2", constants={ADVANCE: do_nothing})
    until(LiveFolder(bench.study).spec)
    told, finished = told_and_finished()
    assert told == finished and len(told) == 2
    other.ends()
