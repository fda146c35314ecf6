import pytest

from tests.study.fakes import FakeSearch
from tests.study.processes import Bench


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    for command in bench.commands:
        command.stop()
        print(command.output)  # shown if the test has failed


@pytest.fixture
def fake(tmp_path, monkeypatch):
    return FakeSearch(tmp_path, monkeypatch)
