"""The checkpoint folder of `train`, which lies beside the output bundle."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autoctr.config.config import Config
from autoctr.errors import RefusedUpdateError, warn
from autoctr.learners.checkpoints import CheckpointFolder
from autoctr.learners.hardware import pick_device, resolve_hardware

_SUFFIX = ".autoctr-checkpoint"


def _run_name(config: Config, fingerprint: str) -> str:
    """A hash of what a resumed run must share with the stopped one.

    It omits the data's paths, which the fingerprint replaces, and the thread count, so that a job can resume
    on another node.
    """
    digest = hashlib.sha256(fingerprint.encode())
    for member, _ in config.singles():
        recipe = resolve_hardware(member).with_training(threads=None).model_dump_json(exclude={"data"})
        digest.update(f"{recipe} {pick_device(member.train.device)}".encode())
    return digest.hexdigest()[:16]


@contextmanager
def checkpoints_for(
    output: Path | None, config: Config, fingerprint: str
) -> Iterator[CheckpointFolder | None]:
    """Yield the run's checkpoints, and remove them on success. Save the bundle inside the block."""
    if output is None:
        yield None
        return
    home = Path(f"{output.resolve()}{_SUFFIX}")
    checkpoints = CheckpointFolder(home / _run_name(config, fingerprint))
    if not checkpoints.exist and any(home.glob("*/*.safetensors")):
        warn(f"{home} is for other settings, data or hardware, so training starts from the beginning.")
    try:
        with checkpoints.catching_signals():
            yield checkpoints
            shutil.rmtree(home, ignore_errors=True)
    except RefusedUpdateError:
        shutil.rmtree(home, ignore_errors=True)
        raise
    except (KeyboardInterrupt, SystemExit):
        if checkpoints.exist:
            warn(f"Stopped. The same command resumes from the checkpoint in {home}.")
        raise
