import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import autoctr
from autoctr.config.document import dump_yaml
from autoctr.learners.neural.step import Stepper
from autoctr.learners.trees import boosting as trees
from tests.api.train.days import DATA, QUICK, RECIPES, config, day

pytestmark = pytest.mark.slow
LOG, CHECKPOINT = day(0, 1000), Path("model.autoctr-checkpoint")
MLP = {"block": "mlp", "width": 8, "depth": 1, "dropout": 0.2, "batch_norm": True}
NOISY = {"embedding": {"dim": 4}, "towers": {"implicit": MLP}}
# Three validations an epoch, with decays, and a gradient norm that is always clipped.
UNSTABLE = QUICK | {"batch_size": 64, "validate_every": 300, "grace_steps": 0, "decay": 0.7, "patience": 9}
UNSTABLE |= {"learning_rate": 0.1, "clip_norm": 0.05, "embedding_l2": 0.01, "epochs": 3}
NETWORK = {"data": DATA, "model": NOISY, "train": UNSTABLE}


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def counting_steps(signal_at=(), number=signal.SIGINT):
    step, steps = Stepper.__call__, []

    def counted(self, batch):
        steps.append(len(batch.ids))
        for _ in range(signal_at.count(len(steps))):
            signal.raise_signal(number)
        step(self, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stepper, "__call__", counted)
        yield steps


def stop_at(step, settings=NETWORK):
    with counting_steps([step]), pytest.raises(KeyboardInterrupt):
        autoctr.train(settings, LOG, output="model")


def assert_same(first, second):
    assert first.metrics == second.metrics
    np.testing.assert_array_equal(first.predict(LOG), second.predict(LOG))


CASES = {
    "plain": lambda: {"config": NETWORK},
    "averaged": lambda: {
        "config": NETWORK,
        "overrides": {"train.average": 2, "train.embedding_update": "lazy"},
    },
    "pretrained, refitted": lambda: {
        "config": NETWORK,
        "refit": True,
        "overrides": {"model.pretrain": "fm", "train.patience": 2, "train.cowclip": {}},
    },
    "ensemble": lambda: {
        "config": {"model": {"kind": "ensemble", "members": [RECIPES["gbdt_lr"], RECIPES["statistics"]] * 2}}
    },
    "warm_start": lambda: {"start_from": autoctr.train(NETWORK, day(1, 500))},
}


@pytest.mark.parametrize("case", CASES)
def test_ctrl_c_at_any_step_repeats_no_work_and_changes_no_digit(case, monkeypatch):
    arguments, boost, boosted = CASES[case]() | {"data": LOG}, trees._boost, []
    monkeypatch.setattr(trees, "_boost", lambda *given: boosted.append(1) or boost(*given))
    with counting_steps() as whole:
        expected = autoctr.train(**arguments)
    forests = len(boosted)
    stops = [1, 15, 22, len(whole) - 8, len(whole)]
    with counting_steps(stops) as steps:
        for _ in stops:
            with pytest.raises(KeyboardInterrupt):
                autoctr.train(**arguments, output="model")
        assert not Path("model").exists()
        found = autoctr.train(**arguments, output="model")
    assert steps == whole and len(boosted) == 2 * forests
    assert_same(found, expected)
    assert not CHECKPOINT.exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_run_on_a_gpu_resumes_too(warm_start):
    settings = NETWORK | {"train": UNSTABLE | {"device": "cuda", "precision": "float32", "average": 2}}
    arguments = {
        "config": settings,
        "data": LOG,
        "start_from": autoctr.train(settings, day(1)) if warm_start else None,
    }
    with counting_steps([22]), pytest.raises(KeyboardInterrupt):
        autoctr.train(**arguments, output="model")
    resumed, whole = autoctr.train(**arguments, output="model"), autoctr.train(**arguments)
    np.testing.assert_allclose(resumed.predict(LOG), whole.predict(LOG), atol=1e-4)


def test_a_second_ctrl_c_does_not_wait_for_a_checkpoint():
    with counting_steps([5, 5]), pytest.raises(KeyboardInterrupt):
        autoctr.train(NETWORK, LOG, output="model")
    assert not CHECKPOINT.exists() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


# The command, saving before every step, and waiting for its signal with the 20th checkpoint half written.
PAUSING = """
import itertools, sys
from autoctr.cli import main
from autoctr.learners import checkpoints

def pausing(tensors, path, metadata, save=checkpoints.save_file, calls=itertools.count(1)):
    save(tensors, path, metadata)
    if next(calls) == 20:
        whole = path.read_bytes()
        path.write_bytes(whole[:1000])
        print("paused", flush=True)
        sys.stdin.read()
        path.write_bytes(whole)

checkpoints.save_file, checkpoints.LEAST_SECONDS_APART, checkpoints.MOST_SHARE_OF_TIME = pausing, 0, 1e9
main()
"""


def test_a_process_resumes_after_sigterm_and_after_a_kill_in_the_middle_of_a_save(run):
    LOG.to_csv("log.csv", index=False)
    Path("net.yaml").write_text(dump_yaml(NETWORK))
    command = "train net.yaml --data log.csv -o model"

    def signalled(number):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            [sys.executable, "-c", PAUSING, *command.split()], text=True, **pipes
        ) as process:
            assert "paused\n" in process.stdout
            process.send_signal(number)
            return process.communicate()[0], process.returncode

    text, status = signalled(signal.SIGTERM)
    assert status == 143 and "The same command resumes" in text and "Traceback" not in text
    assert signalled(signal.SIGKILL)[1] == -signal.SIGKILL
    assert len(list(CHECKPOINT.glob("*/*.safetensors"))) == 2
    with counting_steps() as steps:
        assert "Resuming from the checkpoint" in run(command)
    assert len(steps) == 3 * 15 - 19 - 18
    assert_same(autoctr.load("model"), autoctr.train("net.yaml", "log.csv"))
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "model", "net.yaml"]


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:-9], lambda raw: raw[:-9] + bytes([raw[-9] ^ 1]) + raw[-8:]]
)
def test_a_damaged_checkpoint_is_named_and_not_used(damage, recwarn):
    stop_at(20)
    (file,) = CHECKPOINT.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert_same(autoctr.train(NETWORK, LOG, output="model"), autoctr.train(NETWORK, LOG))
    assert any(f"{file} is damaged" in str(one.message) for one in recwarn)


@pytest.mark.parametrize(
    "change", [{"data": LOG[1:]}, {"overrides": {"train.decay": 0.2}}], ids=["data", "config"]
)
def test_a_checkpoint_of_another_run_is_not_used(change, recwarn):
    stop_at(20)
    arguments = {"config": NETWORK, "data": LOG} | change
    assert_same(autoctr.train(**arguments, output="model"), autoctr.train(**arguments))
    assert any("starts from the beginning" in str(one.message) for one in recwarn)


@contextmanager
def full_disk():
    """Writes then fail part of the way through, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_keeps_the_old_bundle_and_the_last_checkpoint(recwarn):
    old, expected = autoctr.train(config("gbdt"), LOG, output="model"), autoctr.train(NETWORK, LOG)
    stop_at(30)
    with full_disk(), pytest.raises(autoctr.AutoCTRError, match=r"Cannot write model.*last checkpoint"):
        autoctr.train(NETWORK, LOG, output="model")
    assert any("Cannot write a checkpoint" in str(one.message) for one in recwarn)
    assert_same(autoctr.load("model"), old)
    assert not list(Path().rglob(".*"))
    with counting_steps() as steps:
        assert_same(autoctr.train(NETWORK, LOG, output="model"), expected)
    assert len(steps) == 3 * 15 - 30


def test_a_listwise_run_resumes_exactly():
    log = LOG.assign(page=np.arange(len(LOG)) // 5)
    settings = NETWORK | {"data": DATA | {"request": "page"}, "train": UNSTABLE | {"listwise": 0.5}}
    with counting_steps([20]), pytest.raises(KeyboardInterrupt):
        autoctr.train(settings, log, output="model")
    with counting_steps() as resumed:
        continued = autoctr.train(settings, log, output="model")
    with counting_steps() as whole:
        assert_same(continued, autoctr.train(settings, log))
    assert resumed == whole[20:]
