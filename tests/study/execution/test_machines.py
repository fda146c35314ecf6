"""Searches through a real PostgreSQL server and a real Dask cluster, both on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from distributed import LocalCluster
from sqlalchemy import event

import autoctr
from autoctr.learners.base import Evaluation
from autoctr.report.study_results import read_results
from autoctr.study.storage.database import Database, create_study
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.server import parse_storage
from autoctr.study.storage.trials import Discard
from tests.logs import simulated_frame, tiny_space
from tests.study.processes import mapped_files, until

pytestmark = pytest.mark.slow
SECRET = "pelican42"
PASSWORD = f"{SECRET}@/{{?"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.url = f"postgresql://searcher:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
        self.call("initdb", "--no-sync", "-U", "searcher", "-A", "scram-sha-256", "--pwfile", "password")

    def call(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self.call("pg_ctl", "-l", "log", "-o", options, "start")

    def crash(self):
        self.call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def postgres():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        server = Postgres(Path(found).resolve().parent, Path(folder))
        server.start()
        patch.setenv("PGPASSWORD", PASSWORD)  # for this process; the commands get none
        yield server
        server.crash()


def assert_secret(bench, *logs):
    files = [path.read_bytes() for path in bench.study.rglob("*") if path.is_file()]
    texts = [*logs, *(command.output for command in bench.commands)]
    assert not [found for found in (*files, *map(str.encode, texts)) if SECRET.encode() in found]


def test_a_search_outlasts_its_database_and_never_tells_the_password(postgres, bench, tmp_path):
    nothing, known = {"PGPASSWORD": ""}, {"PGPASSWORD": PASSWORD}
    bench.close_gate()
    search = bench.search(f"--trials 4 --storage {postgres.url}", environment=nothing)
    worker = bench.run("worker study", environment=known | {"AUTOCTR_CACHE": str(tmp_path / "other cache")})
    bench.hold(2)
    assert any(tmp_path / "other cache" in path.parents for path in mapped_files(worker.pid))
    assert_secret(bench)
    postgres.crash()
    try:
        bench.release()
        search.says("Waiting for it"), worker.says("Waiting for it")
    finally:
        postgres.start()
    assert "database is back" in search.ends() and "finished" in worker.ends()
    assert len(bench.check_whole(4)) == len(bench.trials()) and not (bench.study / "study.db").exists()

    assert "learning_rate" in bench.run("export study", environment=nothing).ends()
    assert "PGPASSWORD" in bench.search("--trials 5", environment=nothing).ends(1)
    wrong = postgres.url.replace(SECRET, SECRET * 2)
    assert "authentication failed" in bench.search(f"--trials 5 --storage {wrong}").ends(1)
    assert "Resuming after 4" in bench.search("--trials 5", environment=known).ends()
    assert_secret(bench)


def test_a_search_on_a_dask_cluster_continues_when_a_worker_is_killed(postgres, bench, tmp_path):
    environment = {"AUTOCTR_CACHE": str(tmp_path / "cluster cache"), "PGPASSWORD": ""}
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path),
        memory_limit=0,
        env=environment,
    ) as cluster:
        bench.close_gate()
        flags = f"--trials 3 --storage {postgres.url} --cluster {cluster.scheduler_address}"
        search = bench.search(flags, environment={"PGPASSWORD": ""})
        pids = bench.hold(1)
        assert set(pids) == {nanny.pid for nanny in cluster.workers.values()}
        os.kill(pids[0], signal.SIGKILL)
        bench.hold(2)  # its nanny has started another
        bench.release()
        search.ends()
        until(lambda: not cluster.scheduler.tasks)
        logs = str(cluster.get_logs())
    recorded = bench.check_whole(3)
    (lost,) = (one for one in bench.trials() if one.user_attrs.get("reason") == Discard.LOST.value)
    assert lost.params in [one.params for one in recorded]
    assert str(search.pid) not in {one.user_attrs["worker"].rpartition(":")[2] for one in recorded}
    assert_secret(bench, logs)


@pytest.mark.parametrize(("epochs", "rows_per_step"), [(1, 1), (10**7, 10)])
def test_a_trial_may_see_more_rows_than_a_32_bit_step_holds(
    epochs, rows_per_step, postgres, tmp_path, monkeypatch
):
    """Each epoch is reported as 1.2 billion rows. A study with steps of one row keeps a shorter curve."""
    monkeypatch.setattr("autoctr.study.storage.server._MOST_EPOCHS", epochs)
    monkeypatch.setattr(
        "autoctr.learners.neural.trainer.Evaluation", lambda rows, *rest: Evaluation(rows * 10**6, *rest)
    )
    result = autoctr.search(tiny_space(), simulated_frame(), study=tmp_path, trials=1, storage=postgres.url)
    folder = StudyFolder.open(tmp_path)
    assert result.trials[0].outcome == "finished" and folder.record.rows_per_step == rows_per_step
    seen = [rows for rows, _ in read_results(folder).trials[0].curve]
    assert seen == [1_200_000_000, 2_400_000_000, 3_600_000_000][: 1 if rows_per_step == 1 else 3]


@pytest.fixture
def database(postgres, request):
    create_study(server := parse_storage(postgres.url), request.node.name, "maximize")
    database = Database(server, request.node.name)
    yield database
    database.close()


def test_the_server_is_told_to_drop_a_silent_connection_and_its_locks(database):
    for _ in range(2):  # the setting outlasts a transaction
        with database.storage.engine.connect() as connection:
            assert connection.exec_driver_sql("SHOW tcp_keepalives_idle").scalar() == "10"


def test_a_connection_that_breaks_while_trials_are_read_is_replaced(database):
    broken, database.may_wait = [], lambda: True

    @event.listens_for(database.storage.engine, "before_cursor_execute")
    def break_once(connection, cursor, statement, *_):
        if "FROM trials" in statement and not broken:
            broken.append(statement)
            with socket.fromfd(cursor.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link:
                link.shutdown(socket.SHUT_RDWR)

    assert database.study.trials == [] and broken


def test_servers_that_are_not_there_get_one_clear_error(bench):
    with socket.socket() as silent:  # bound, so that nothing else answers there
        silent.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        output = bench.search(f"--trials 1 --storage postgresql://me:{SECRET}@{place}/db").ends(1)
        assert f"Cannot open postgresql://me@{place}/db" in output
        constants = {"autoctr.study.execution.dask._CONNECT_SECONDS": 0.3}
        assert "no Dask scheduler" in bench.search(f"--trials 1 --cluster {place}", constants=constants).ends(
            1
        )
        assert "cannot move" in bench.search(f"--trials 1 --storage postgresql://{place}/db").ends(1)
    assert_secret(bench)
