"""The stages that try configs: the trials, and the baselines after the starts."""

from autoctr.config.train import KEYS_FOR_ALL_MODELS
from autoctr.errors import AutoCTRError
from autoctr.study.baselines import train_baselines
from autoctr.study.evaluator import BEYOND_LUCK
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.stopping import Stop, StopReason
from autoctr.study.storage.records import Finalist, ranked

_FOR_BASELINES = 0.2  # at most, as a share of the time budget


class NoModelError(AutoCTRError):
    pass


class FirstModel(Stage):
    """Raises unless a trial gives a model."""

    def run(self, allowance: Allowance) -> None:
        supervisor, budget = self.search.supervisor, self.runner.budget
        has_model = self.runner.folder.has_model
        while (stop := supervisor.run_trials(allowance, until=has_model)) and not has_model():
            supervisor.await_running_trials()
            if has_model():
                break
            if stop.reason is not StopReason.TIME_LIMIT or not supervisor.may_yet_give_model():
                self.search.stopped = stop
                raise NoModelError(self._why_no_model(stop))
        if budget.extended(2 * budget.leeway).out_of_time():
            self.listener.note("This run has gone past --time, to end with a model.")

    def _why_no_model(self, stop: Stop) -> str:
        supervisor, trials = self.search.supervisor, self.runner.folder.trials()
        if stop.reason is StopReason.TIME_LIMIT and len(trials) == supervisor.policy.earlier_trials:
            if not supervisor.executor.size:
                return "No worker ran a trial in time. Check the workers, or give a larger --time."
            return (
                "Time is up, and no trial has reached its first validation. Give a larger --time, or make "
                "the trials quicker with a larger train.batch_size or fewer search.trial_rows."
            )
        last = f" The last one's outcome is '{trials[-1].outcome}': {trials[-1].reason}" if trials else ""
        return f"None of {len(trials)} trials gave a model.{last}"


class Starts(Stage):
    """Under a time limit they come before the baselines, so that a good model comes early."""

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.count = len(search.supervisor.sampler.starts) if self.seconds else 0

    def run(self, allowance: Allowance) -> None:
        study = self.runner.folder.study
        self.search.supervisor.run_trials(
            allowance, lambda: len(study.get_trials(deepcopy=False)) >= self.count
        )


class Baselines(Stage):
    """They train in this process, while any workers go on with the trials."""

    def run(self, allowance: Allowance) -> None:
        space, executor = self.search.space, self.search.supervisor.executor
        training = space.at({}).config.train.model_dump(include=set(KEYS_FOR_ALL_MODELS))
        training["threads"] = training["threads"] or executor.spare_threads()
        seconds = min(_FOR_BASELINES * self.seconds, allowance().remaining) if self.seconds else None
        train_baselines(self.runner, seconds, space.data, training)


class Trials(Stage):
    def run(self, allowance: Allowance) -> None:
        self.search.stopped = self.search.supervisor.run_trials(allowance)
        self.search.supervisor.await_running_trials()


class LateTrials(Stage):
    """The finals run in whole rounds, which may leave time. With one seed, a trial must clearly lead."""

    def run(self, allowance: Allowance) -> None:
        supervisor, folder, evaluator = self.search.supervisor, self.runner.folder, self.runner.evaluator
        if not self.seconds or supervisor.reason_to_stop(allowance().less(self.runner.budget.leeway)):
            return
        self.listener.note("The time left after the finals goes to more trials.")
        supervisor.sampler.starts, earlier = [], {one.trial for one in folder.trials()}
        supervisor.run_trials(allowance)
        supervisor.await_running_trials()
        leader = ranked(folder.trials(), self.settings.metric)[0]
        if leader.trial in earlier:
            return
        logits = folder.logits(leader)
        gain, error = evaluator.gain(logits, folder.logits(self.search.finalists[0].run))
        if gain > BEYOND_LUCK * error:
            self.listener.note(f"Trial {leader.trial} is clearly better than the finalists, so it leads.")
            self.search.finalists = [Finalist(run=leader, scores=[abs(evaluator.score(logits))])]
