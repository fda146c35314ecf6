"""Working for a search that another process leads."""

import os
import shutil
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from autoctr.config.blocks.base import BLOCK_CONFIGS, BlockConfig
from autoctr.data.cache import cannot_write, publish, scratch_folder
from autoctr.data.dataset import Dataset, cached_dataset, cached_or_cleared, dataset_folder
from autoctr.errors import AutoCTRError
from autoctr.files import PARTIAL
from autoctr.nn.blocks.base import _BLOCKS, Block
from autoctr.space.load import assemble_space
from autoctr.study.budget import Budget
from autoctr.study.execution.live import Live, Plan
from autoctr.study.execution.worker import NOTHING_NEW, Worker, now_and_then
from autoctr.study.listener import Listener
from autoctr.study.runner import TrialRunner
from autoctr.study.selection.evaluator import Judge
from autoctr.study.storage.changes import space_outline
from autoctr.study.storage.database import quiet_optuna
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.server import Server

_IDLE_SECONDS = 0.4
_DERIVED = shutil.ignore_patterns("statistics-*", "sample-*", f"{PARTIAL}*")


@dataclass(frozen=True)
class Invitation:
    """What a search hands to the workers that it starts, beyond what its folder may hold."""

    study: Path
    server: Server | None = None
    blocks: dict[type[BlockConfig], Callable[..., Block]] = field(default_factory=dict)


def invitation(study: Path, server: Server | None, plan: Plan) -> Invitation:
    """Blocks from the user's own code travel with it, since a new process has not registered them."""
    text = str(plan.documents)
    blocks = {
        config: block
        for config, block in _BLOCKS.items()
        if not config.__module__.startswith("autoctr.") and config.model_fields["block"].default in text
    }
    return Invitation(study.absolute(), server, blocks)


def accept(invited: Invitation, threads: int) -> str:
    """The whole life of a local or a Dask worker."""
    torch.set_num_threads(threads)
    _BLOCKS.update(invited.blocks)
    BLOCK_CONFIGS.update({config.model_fields["block"].default: config for config in invited.blocks})
    if not invited.study.is_dir():
        raise AutoCTRError(
            f"{invited.study} is not there. Put the study on a file system that all machines share."
        )
    plan = wait_for_search(invited.study, Budget(None, 5))
    return work(StudyFolder.open(invited.study, invited.server), plan, Listener()) if plan else ""


def wait_for_search(study: Path, patience: Budget) -> Plan | None:
    live = Live(study)
    while not (plan := live.plan()) and not patience.out_of_time():
        time.sleep(_IDLE_SECONDS)
    return plan


@quiet_optuna()
def work(
    folder: StudyFolder, plan: Plan, listener: Listener, must_leave: Callable[[], bool] = lambda: False
) -> str:
    """Run trials until the search ends, or until `must_leave`. Returns NOTHING_NEW if that was the reason."""
    live = Live(folder.path)
    worker = _worker(folder, live, plan, listener)

    def is_over() -> bool:
        present = live.plan()
        return present is None or present.run != plan.run

    folder.database.listener, folder.database.may_wait = listener, lambda: not is_over() and not must_leave()
    out_of_time = now_and_then(lambda: not live.is_open() or must_leave())
    try:
        while not is_over() and not must_leave():
            if entry := live.is_open() and worker.run_trial(out_of_time, is_called_off=is_over):
                listener.ended(entry)
            elif worker.is_exhausted:
                return NOTHING_NEW
            else:
                listener.started("waiting for a trial")
                time.sleep(_IDLE_SECONDS)
    finally:
        folder.database.close()
    return ""


def _worker(folder: StudyFolder, live: Live, plan: Plan, listener: Listener) -> Worker:
    if folder.record.server is None and plan.host != socket.gethostname():
        raise AutoCTRError(
            f"{folder.path} is kept in SQLite on {plan.host}, which other machines cannot share. "
            "Start a study with --storage postgresql://..."
        )
    space = assemble_space(plan.documents)
    if space_outline(space) != folder.record.space:
        raise AutoCTRError(
            f"This autoctr reads the space of {folder.path} differently. Use the search's version."
        )
    listener.metric = space.search.metric
    dataset = _dataset(folder.record.fingerprint, folder.path / plan.encoded)
    judge = Judge(dataset.valid, space.search.metric)
    runner = TrialRunner(folder, dataset, space.search, judge, listener, Budget(None, plan.seconds).leeway)
    return Worker(runner, space.for_data(dataset.schema, folder.record.trial_rows), live, plan, is_lead=False)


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
