"""Launching a search: as the study's coordinator, or as a worker if it already has one."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from autoctr.config.train import Device
from autoctr.errors import AutoCTRError
from autoctr.signals import Interrupts, exit_status
from autoctr.study.budget import Budget
from autoctr.study.coordinator import Coordinator
from autoctr.study.execution.joining import wait_for_search, work
from autoctr.study.execution.live import LiveFolder, SearchSpec
from autoctr.study.listener import Listener
from autoctr.study.request import SearchRequest
from autoctr.study.result import SearchResult, stored_result
from autoctr.study.stopping import Stop, StopReason
from autoctr.study.storage.database import RESUME, quiet_optuna
from autoctr.study.storage.folder import StudyFolder, check_usable
from autoctr.study.storage.server import Server

_POLL_SECONDS = 0.3  # seconds
_WORTH_RESUMING = 0.1  # the share of this run's time that must be left when the other search ends


@quiet_optuna()
def run_search(request: SearchRequest) -> SearchResult:
    check_usable(request.path)
    live = LiveFolder(request.path)
    with _explaining_disk_errors(request.path):
        while True:
            with live.coordinating() as is_coordinator:
                if is_coordinator:
                    return Coordinator(request, live).run()
            if spec := live.spec():
                _work_for_other(request, live, spec)
                if result := _others_result(request):
                    return result


def run_worker(
    study: Path, server: Server | None, deadline: Budget, listener: Listener, device: Device | None = None
) -> str:
    """Returns why the search stopped. `device` is for this worker alone."""
    if not (spec := LiveFolder(study).spec()):
        listener.note(f"Waiting up to {deadline} for a search in {study}.")
    with _explaining_disk_errors(study), _leaving_on_signals() as interrupts:
        if spec := spec or wait_for_search(study, deadline):
            listener.note(f"Working for the search in {study}.")
            if device:
                spec = spec.model_copy(update={"documents": [*spec.documents, {"train": {"device": device}}]})
            if work(StudyFolder.open(study, server), spec, listener, lambda: bool(interrupts.received)):
                return str(Stop(StopReason.NOTHING_NEW))
            interrupts.raise_again()
    if ending := StudyFolder.open(study).record.ending:
        return ending.stopped
    state = "was killed, or has failed" if spec else "is not running"
    raise AutoCTRError(f"The search in {study} {state}. Run `autoctr search` again, and then its workers.")


@contextmanager
def _explaining_disk_errors(study: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AutoCTRError(
            f"Cannot write to {study}: {error.strerror or error}. Check its disk. {RESUME}"
        ) from None


@contextmanager
def _leaving_on_signals() -> Iterator[Interrupts]:
    with Interrupts() as interrupts:
        try:
            yield interrupts
        except KeyboardInterrupt:
            raise interrupts.as_exception() from None


def _work_for_other(request: SearchRequest, live: LiveFolder, spec: SearchSpec) -> None:
    """Returns when the other search ends, and raises if this run's time ends first."""
    folder = StudyFolder.open(request.path, request.server)
    folder.refuse_changes(request.space, request.dataset)
    if request.start_from:
        raise AutoCTRError(f"--start-from: another search is running in {request.path}. Wait for it to end.")
    request.listener.note(f"Another search is running in {request.path}, so this one works for it.")
    budget, callbacks = request.budget, request.callbacks
    callbacks.catch_up(folder.study)
    with _leaving_on_signals() as interrupts:
        if pool := request.worker_pool(spec):
            with closing(pool):
                while live.spec() == spec and not budget.out_of_time():
                    pool.supervise(len(folder.trials()))
                    callbacks.catch_up(folder.study)
                    time.sleep(_POLL_SECONDS)
        else:
            work(folder, spec, request.listener, lambda: budget.out_of_time() or bool(interrupts.received))
        interrupts.raise_again()
    callbacks.catch_up(folder.study)
    deadline = budget.extended(2 * budget.leeway)
    while live.spec() == spec:
        if deadline.out_of_time():
            raise AutoCTRError(
                f"Time is up, and this run's trials are in {request.path}. "
                "The other search continues, and will write best/."
            )
        time.sleep(_POLL_SECONDS)
    callbacks.catch_up(folder.study)


def _others_result(request: SearchRequest) -> SearchResult | None:
    """None if the other search was interrupted, or this run has budget left to resume with."""
    folder, budget = StudyFolder.open(request.path, request.server), request.budget
    ending = folder.record.ending
    if ending is None or folder.record.summary is None or exit_status(ending.stopped):
        return None
    has_trials_left = budget.trials is None or len(folder.trials()) < budget.trials
    has_trials_left = has_trials_left and not request.callbacks.stop
    has_time_left = budget.seconds is None or budget.remaining > _WORTH_RESUMING * budget.seconds
    return None if has_trials_left and has_time_left else stored_result(folder, request.space.search)
