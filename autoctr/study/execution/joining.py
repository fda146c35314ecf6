"""The life of a worker outside the coordinator's process."""

import os
import shutil
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from autoctr.config.blocks.base import BLOCK_CONFIGS, BlockConfig
from autoctr.config.model import MODEL_CONFIGS
from autoctr.data.cache import Lease, cannot_write, publish, scratch_folder
from autoctr.data.dataset import Dataset, cached_dataset, cached_or_cleared, dataset_folder
from autoctr.errors import AutoCTRError
from autoctr.files import PARTIAL
from autoctr.learners.custom import CustomLearner
from autoctr.nn.blocks.base import BLOCKS, Block
from autoctr.space.load import assemble_space
from autoctr.study.budget import Budget
from autoctr.study.evaluator import Evaluator
from autoctr.study.execution.live import LiveFolder, SearchSpec
from autoctr.study.execution.worker import Worker, throttled
from autoctr.study.listener import Listener
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.changes import space_outline
from autoctr.study.storage.database import quiet_optuna
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.server import Server

_IDLE_SECONDS = 0.4
_DERIVED = shutil.ignore_patterns("derived-*", "sample-*", "fold-*", f"{PARTIAL}*")
Blocks = dict[type[BlockConfig], Callable[..., Block]]


@dataclass(frozen=True)
class WorkerSpec:
    """What a pool's workers need and the study's folder cannot hold: a password, and the user's code."""

    study: Path
    server: Server | None = None
    blocks: Blocks = field(default_factory=dict)
    learners: dict[str, type[CustomLearner]] = field(default_factory=dict)


def own_blocks(text: str) -> Blocks:
    """Those of the user's own code that the text names."""
    return {
        config: block
        for config, block in BLOCKS.items()
        if not config.__module__.startswith("autoctr.") and config.model_fields["block"].default in text
    }


def register_blocks(blocks: Blocks) -> None:
    BLOCKS.update(blocks)
    BLOCK_CONFIGS.update({config.model_fields["block"].default: config for config in blocks})


def worker_spec_for(study: Path, server: Server | None, spec: SearchSpec) -> WorkerSpec:
    """Blocks and learners from the user's own code travel with it, since a new process lacks them."""
    text = str(spec.documents)
    learners = {
        kind: one for kind, one in MODEL_CONFIGS.items() if issubclass(one, CustomLearner) and kind in text
    }
    return WorkerSpec(study.absolute(), server, own_blocks(text), learners)


def run_task(worker_spec: WorkerSpec, threads: int, recall: Path | None = None) -> bool:
    """What a pool runs in each of its workers, until the file `recall` appears. Returns what `work` does."""
    torch.set_num_threads(threads)
    MODEL_CONFIGS.update(worker_spec.learners)
    register_blocks(worker_spec.blocks)
    if not worker_spec.study.is_dir():
        raise AutoCTRError(
            f"{worker_spec.study} is not there. Put the study on a file system that all machines share."
        )
    is_recalled = recall.exists if recall else lambda: False
    if is_recalled() or not (spec := wait_for_search(worker_spec.study, Budget(None, 5))):
        return False
    return work(StudyFolder.open(worker_spec.study, worker_spec.server), spec, Listener(), is_recalled)


def wait_for_search(study: Path, deadline: Budget) -> SearchSpec | None:
    live = LiveFolder(study)
    while not (spec := live.spec()) and not deadline.out_of_time():
        time.sleep(_IDLE_SECONDS)
    return spec


@quiet_optuna()
def work(
    folder: StudyFolder, spec: SearchSpec, listener: Listener, must_leave: Callable[[], bool] = lambda: False
) -> bool:
    """Run trials until the search ends, or until `must_leave`. Returns True if it ran out of new configs."""
    live = LiveFolder(folder.path)
    worker = _worker(folder, live, spec, listener)

    def is_over() -> bool:
        present = live.spec()
        return present is None or present.run != spec.run

    folder.database.listener, folder.database.may_wait = listener, lambda: not is_over() and not must_leave()
    out_of_time = throttled(lambda: not live.is_open() or must_leave())
    try:
        while not is_over() and not must_leave():
            if entry := live.is_open() and worker.run_trial(out_of_time, is_search_over=is_over):
                listener.ended(entry)
            elif worker.sampler.is_exhausted:
                return True
            else:
                listener.started("waiting for a trial")
                time.sleep(_IDLE_SECONDS)
    finally:
        folder.database.close()
    return False


def _worker(folder: StudyFolder, live: LiveFolder, spec: SearchSpec, listener: Listener) -> Worker:
    if folder.record.server is None and spec.host != socket.gethostname():
        raise AutoCTRError(
            f"{folder.path} is kept in SQLite on {spec.host}, which other machines cannot share. "
            "Start a study with --storage postgresql://..."
        )
    space = assemble_space(spec.documents, folder.record.shipped)
    if space_outline(space) != folder.record.space:
        raise AutoCTRError(
            f"This autoctr reads the space of {folder.path} differently. Use the search's version."
        )
    listener.metric = space.search.metric
    dataset = _dataset(folder.record.fingerprint, folder.path / spec.encoded)
    evaluator = Evaluator(dataset.valid, space.search.metric)
    runner = TrialRunner(
        folder, dataset, space.search, evaluator, listener, Budget(spec.trials, spec.seconds)
    )
    has_requests = dataset.train.requests is not None
    space = space.for_data(dataset.schema, folder.record.trial_rows, has_requests=has_requests)
    return Worker(runner, space, live, spec, is_coordinator=False)


def share_dataset(dataset: Dataset, target: Path) -> None:
    """Put the encoded rows where other machines can see them. A hard link costs no space."""

    def link_or_copy(source: str, copy: str) -> None:
        try:
            os.link(source, copy)
        except OSError:
            shutil.copyfile(source, copy)

    shutil.copytree(dataset_folder(dataset.fingerprint), target, ignore=_DERIVED, copy_function=link_or_copy)


def _dataset(fingerprint: str, source: Path) -> Dataset:
    """Mapped from this machine's cache, where the first worker on the machine puts it."""
    if dataset := cached_or_cleared(fingerprint):
        return dataset
    _lease = Lease([dataset_folder(fingerprint)])  # until the copy is opened
    if source.is_dir():
        try:
            with scratch_folder() as scratch:
                shutil.copytree(source, scratch / "dataset", ignore=_DERIVED)
                publish(scratch / "dataset", dataset_folder(fingerprint))
        except OSError as error:
            raise cannot_write(error.strerror or error) from None
    if dataset := cached_dataset(fingerprint):
        return dataset
    raise AutoCTRError(f"The encoded rows in {source} are missing or damaged. Start the search again.")
