"""Entering a study: as its lead, or as a helper of the search that got there first."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from autoctr.config.train import Device
from autoctr.errors import AutoCTRError
from autoctr.study.budget import Budget
from autoctr.study.coordinator import Search
from autoctr.study.execution.joining import wait_for_search, work
from autoctr.study.execution.live import Live, Plan
from autoctr.signals import Interrupts, exit_status
from autoctr.study.listener import Listener
from autoctr.study.request import Request
from autoctr.study.selection.finalize import SearchResult, stored_result
from autoctr.study.storage.database import RESUME, quiet_optuna
from autoctr.study.storage.folder import StudyFolder, check_usable
from autoctr.study.storage.server import Server

_LOOK_EVERY = 0.3  # seconds
_WORTH_LEADING = 0.1  # of a helper's time budget, left when the other search ends


@quiet_optuna()
def run_search(request: Request) -> SearchResult:
    check_usable(request.path)
    live = Live(request.path)
    with _explaining_disk_errors(request.path):
        while True:
            with live.leading() as is_lead:
                if is_lead:
                    return Search(request, live).run()
            if plan := live.plan():
                _help(request, live, plan)
                if result := _others_result(request):
                    return result


def run_worker(
    study: Path, server: Server | None, patience: Budget, listener: Listener, device: Device | None = None
) -> str:
    """Says how the search ended. `device` is for this worker alone."""
    if not (plan := Live(study).plan()):
        listener.note(f"Waiting up to {patience} for a search in {study}.")
    with _explaining_disk_errors(study), _leaving_on_signals() as interrupts:
        if plan := plan or wait_for_search(study, patience):
            listener.note(f"Working for the search in {study}.")
            if device:
                plan = plan.model_copy(update={"documents": [*plan.documents, {"train": {"device": device}}]})
            if stopped := work(
                StudyFolder.open(study, server), plan, listener, lambda: bool(interrupts.received)
            ):
                return stopped
            interrupts.raise_again()
    if ending := StudyFolder.open(study).record.ending:
        return ending.stopped
    state = "was killed, or has failed" if plan else "is not running"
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


def _help(request: Request, live: Live, plan: Plan) -> None:
    """Until the other search ends, or this one's time does."""
    folder = StudyFolder.open(request.path, request.server)
    folder.refuse_changes(request.space, request.dataset)
    if request.start_from:
        raise AutoCTRError(f"--start-from: another search is running in {request.path}. Wait for it to end.")
    request.listener.note(f"Another search is running in {request.path}, so this one works for it.")
    budget = request.budget
    with _leaving_on_signals() as interrupts:
        if crew := request.crew(plan):
            with closing(crew):
                while live.plan() == plan and not budget.out_of_time():
                    crew.check(len(folder.trials()))
                    time.sleep(_LOOK_EVERY)
        else:
            work(folder, plan, request.listener, lambda: budget.out_of_time() or bool(interrupts.received))
        interrupts.raise_again()
    patience = replace(budget, seconds=budget.seconds and budget.seconds + 2 * budget.leeway)
    while live.plan() == plan:
        if patience.out_of_time():
            raise AutoCTRError(
                f"Time is up, and this run's trials are in {request.path}. "
                "The other search goes on, and will write best/."
            )
        time.sleep(_LOOK_EVERY)


def _others_result(request: Request) -> SearchResult | None:
    """None if the other search broke off, or left some of this one's budget."""
    folder, budget = StudyFolder.open(request.path, request.server), request.budget
    ending = folder.record.ending
    if ending is None or folder.record.summary is None or exit_status(ending.stopped):
        return None
    has_trials_left = budget.trials is None or len(folder.trials()) < budget.trials
    has_time_left = budget.seconds is None or budget.remaining > _WORTH_LEADING * budget.seconds
    return None if has_trials_left and has_time_left else stored_result(folder, request.space.search)
