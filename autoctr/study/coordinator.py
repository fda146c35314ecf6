"""The process that leads a search: it opens the study, runs the stages and records how they ended."""

import socket
import uuid
from contextlib import suppress

from autoctr.data.dataset import dataset_folder
from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import check_measurable
from autoctr.signals import Interruption
from autoctr.study.costs import measure_encoding
from autoctr.study.evaluator import Evaluator
from autoctr.study.execution.joining import share_dataset
from autoctr.study.execution.live import LiveFolder, SearchSpec
from autoctr.study.execution.supervisor import Supervisor
from autoctr.study.execution.worker import Worker
from autoctr.study.request import SearchRequest
from autoctr.study.result import SearchResult, result_of
from autoctr.study.runner import TrialRunner
from autoctr.study.sampling.starts import best_as_starts, listed_starts
from autoctr.study.shrinking import starts_within_limits
from autoctr.study.stages.base import Search, before, run_stages
from autoctr.study.stages.plan import plan_of
from autoctr.study.stages.trials import NoModelError
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Ending
from autoctr.study.storage.rescoring import restore_logits
from autoctr.study.storage.trials import Discard
from autoctr.study.subsampling import trial_rows


class Coordinator:
    """The caller must be inside `live.coordinating()`."""

    def __init__(self, request: SearchRequest, live: LiveFolder) -> None:
        self.request, self.live, self.budget, self.listener = request, live, request.budget, request.listener
        settings = request.space.search
        dataset = request.dataset
        evaluator = Evaluator(dataset.valid, settings.metric)
        check_measurable(settings.metric, evaluator.rows)
        if settings.finish == "bag" and (cause := dataset.why_no_folds(settings.folds)):
            raise AutoCTRError(f"search.finish: there can be no bagging, since {cause}. Use auto or refit.")
        old = request.start_from and StudyFolder.open(request.start_from, password_from=request.server)
        rows = trial_rows(settings, len(dataset.train), self.budget.seconds)
        self.folder = StudyFolder.open_or_create(request.path, request.space, dataset, rows, request.server)
        rows = self.folder.record.trial_rows  # the first run's, so that all trials compare
        self.space = request.space.for_data(
            dataset.schema, rows, has_requests=dataset.train.requests is not None
        )
        if settings.max_request_ms and not self.folder.record.encoding_ms:
            count, clock = settings.request_candidates, self.budget.clock
            self.folder.set_encoding_ms(
                measure_encoding(dataset, self.space.data, request.tables, count, clock)
            )
        self.runner = TrialRunner(self.folder, dataset, settings, evaluator, self.listener, self.budget)
        starts = best_as_starts(old, self.space) if old else []
        columns = len(dataset.schema.single_valued)
        starts += listed_starts(self.space, rows or len(dataset.train), columns, self.listener)
        self.spec = SearchSpec(
            run=uuid.uuid4().hex,
            host=socket.gethostname(),
            documents=list(self.space.documents),
            starts=starts_within_limits(starts, self.space, self.runner),
            trials=self.budget.trials,
            seconds=self.budget.seconds,
            encoded=str(dataset_folder(dataset.fingerprint).absolute()),
        )
        self.worker = Worker(self.runner, self.space, live, self.spec, is_coordinator=True)
        self.supervisor = Supervisor(self.worker, request.callbacks)
        self.search = Search(self.space, self.runner, self.supervisor)
        self.plan = plan_of(self.search, request.wider_dataset)

    def run(self) -> SearchResult:
        database, search, interrupts = self.folder.database, self.search, self.supervisor.interrupts
        with interrupts:
            database.listener = self.listener
            database.may_wait = lambda: not interrupts.received and not self.budget.out_of_time()
            try:
                self._search()
                run_stages(self.plan.closing, lambda: self.budget)
            except Exception as error:
                database.may_wait = lambda: False
                with suppress(AutoCTRError, OSError):
                    if isinstance(error, NoModelError):
                        self.folder.set_ending(self._ending(), None)
                    self.supervisor.shut_down(Discard.WORKER_STOPPED)
                raise
            finally:
                self.supervisor.executor.close()
            self.folder.set_ending(self._ending(), search.selection)
            assert search.single and search.best
            result = result_of(self.folder, self.runner.settings, search.single, search.best)
            database.close()
            return result

    def _ending(self) -> Ending:
        stopped, workers = str(self.search.stopped), max(self.supervisor.executor.size, 1)
        seconds = round(self.budget.elapsed, 1)
        return Ending(stopped=stopped, budget=str(self.budget), seconds=seconds, workers=workers)

    def _search(self) -> None:
        """All that Ctrl-C may cut short."""
        interrupts, reason = self.supervisor.interrupts, Discard.OUT_OF_TIME
        try:
            self._start()
            run_stages(self.plan.searching, lambda: before(self.plan.closing, lambda: self.budget))
            interrupts.is_finishing = True
        except KeyboardInterrupt:
            interrupts.is_finishing = True
            self.search.stopped = interruption = interrupts.received or Interruption.INTERRUPTED
            reason = Discard[interruption.name]
        self.supervisor.shut_down(reason)
        if not self.folder.has_model():
            raise interrupts.as_exception()

    def _start(self) -> None:
        """Repair what an earlier run has left, and let workers join."""
        if earlier := self.supervisor.policy.earlier_trials:
            self.listener.note(f"Resuming after {earlier} trials.")
        if rows := self.space.sample_rows:
            self.listener.note(f"Trials train on {rows:,} of the rows, and the best ones then get more.")
        self.folder.set_ending(None, None)
        self.folder.set_winner(None)
        self.supervisor.end_running_trials(Discard.LOST)
        restore_logits(self.folder, self.runner.evaluator)
        self.folder.sweep()
        if self.folder.record.server:
            share_dataset(self.request.dataset, self.live.shared_data)
            self.spec.encoded = str(self.live.shared_data.relative_to(self.folder.path))
        self.live.publish(self.spec)
        self.supervisor.executor = self.request.executor(self.spec, self.worker)
