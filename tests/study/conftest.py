import pytest

from tests.study.fakes import FakeSearch
from tests.study.processes import REPORT, Bench, do_nothing


@pytest.fixture(autouse=True)
def without_reports(request, monkeypatch):
    """A report takes as long as a small search, so only tests that ask for `with_reports` get one."""
    if "with_reports" not in request.fixturenames:
        monkeypatch.setattr(REPORT, do_nothing)


@pytest.fixture
def with_reports():
    pass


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
