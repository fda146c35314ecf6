"""What only a real process can show: signals, a server and imports."""

import json
import signal
import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest

import autoctr
from autoctr.config.document import dump_yaml
from tests.logs import simulated_frame, tiny_space

pytestmark = pytest.mark.slow
AUTOCTR = [sys.executable, "-m", "autoctr"]


def test_ctrl_c_loses_no_finished_trial(tmp_path):
    simulated_frame().to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "space.yaml").write_text(dump_yaml(tiny_space()))
    command = [
        *AUTOCTR,
        "search",
        "--space",
        "space.yaml",
        "--data",
        "log.csv",
        "--study",
        "study",
        "--time",
        "3m",
    ]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        assert any(line.startswith("trial 2 ") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert process.returncode == 130 and "Winner" in rest and "Traceback" not in rest
    assert autoctr.load(tmp_path / "study" / "best").metrics["test"]["auc"] > 0.7
    resumed = autoctr.search(
        tmp_path / "space.yaml", tmp_path / "log.csv", study=tmp_path / "study", trials=8
    )
    assert [entry.trial for entry in resumed.trials[:3]] == [0, 1, 2] and len(resumed.trials) >= 8


def test_the_dashboard_serves_curves_and_readable_names(tmp_path):
    autoctr.search(tiny_space(), simulated_frame(), study=tmp_path, trials=2)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    opener = build_opener(ProxyHandler({}))
    with subprocess.Popen([*AUTOCTR, "dashboard", tmp_path, "--port", str(port)]) as process:
        try:
            for _ in range(300):
                try:
                    study = json.load(opener.open(f"http://127.0.0.1:{port}/api/studies/1"))
                    break
                except OSError:
                    time.sleep(0.2)
        finally:
            process.terminate()
    assert [param["name"] for param in study["trials"][0]["params"]] == ["train.learning_rate"]
    assert len(study["trials"][0]["intermediate_values"]) == 3


def test_checking_a_space_and_reading_data_do_not_import_torch():
    code = (
        "import sys, autoctr.cli, autoctr.api.train, autoctr.api.search, autoctr.data.dataset;"
        "autoctr.api.search.load_space('auto');"
        "print({'torch', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
