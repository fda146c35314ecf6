"""A search with a fake learner, a fake clock and Optuna's in-memory storage, for tests of its logic."""

import json
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import numpy as np
import optuna

from autoctr.data.dataset import load_dataset
from autoctr.learners.base import Evaluation, Fit, Model
from autoctr.learners.learner import Learner
from autoctr.learners.registry import LEARNERS
from autoctr.metrics.scores import measure_rows
from autoctr.space.load import load_space
from autoctr.study.budget import Budget
from autoctr.study.launch import run_search
from autoctr.study.listener import Listener
from autoctr.study.request import SearchRequest
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Entry
from tests.logs import TINY_MODEL, simulated_frame

FRAME = simulated_frame().assign(user=lambda frame: [f"u{n % 20}" for n in frame.index])
PLAIN = {"baselines": [], "seeds": 1, "ensemble": False, "pruner": "none", "finish": "none"}
ANY_RATE = {"epochs": 1, "learning_rate": {"float": [0.01, 1]}}


@dataclass
class FakeClock:
    now: float = 0.0

    def __call__(self):
        return self.now


def entry(outcome="finished", auc=0.7, **fields):
    return Entry(**{"name": "", "seconds": 1, "outcome": outcome, "valid": {"auc": auc}} | fields)


def rates(*values):
    """Arguments for a search that tries these learning rates in order."""
    return {"train": {"epochs": 1, "learning_rate": {"choice": list(values)}}, "sampler": "grid"}


def rate_of(entry):
    return entry.config["train"]["learning_rate"]


class FakeModel(Model):
    """Its logit is `skill` times the label's sign, plus noise that all fake models share."""

    parameter_count = 0  # replaces the abstract property

    def __init__(self, clock, skill, parameters, latency):
        super().__init__(1.0)
        self.clock, self.skill, self.parameter_count, self.latency = clock, skill, parameters, latency

    def raw_logits(self, rows):
        self.clock.now += self.latency
        return self.skill * (2.0 * rows.labels - 1) + np.sin(1000 * rows.values[:, 0])

    def save(self, folder):
        (folder / "fake.json").write_text(json.dumps([self.skill, self.parameter_count, self.latency]))


class FakeLearner(Learner):
    search = None  # the FakeSearch that scripts it

    def fit(self, data, monitor, options):
        search, config = self.search, self.config
        search.fits.append(config)
        search.rows.append(len(data.train))
        model = self._model()
        logits = model.logits(data.valid)
        valid = measure_rows(logits, data.valid)
        for epoch in range(1, int(config.train.epochs) + 1):
            for seconds in [search.epoch_seconds(config) / search.steps] * search.steps:
                search.clock.now += seconds
                if epoch == 1:
                    monitor.check_time()
            monitor.on_progress(0)
            monitor.on_evaluation(Evaluation(epoch * len(data.train), epoch, valid))
            if monitor.out_of_time():
                break
        is_cut_short = epoch < config.train.epochs
        return Fit(model, config.with_training(epochs=epoch), valid, logits, is_cut_short=is_cut_short)

    def load(self, folder, schema, negative_rate, device):
        return FakeModel(self.search.clock, *json.loads((folder / "fake.json").read_text()))

    def count_parameters(self, data):
        return self.search.parameters(self.config) if self.search.knows_costs else None

    def untrained_model(self, data, batch_size):
        return self._model() if self.search.knows_costs else None

    def _model(self):
        scripts = (self.search.skill, self.search.parameters, self.search.latency)
        return FakeModel(self.search.clock, *(script(self.config) for script in scripts))


class FakeSearch:
    """Call it to search. A test scripts the learner by replacing the functions of a config below."""

    def __init__(self, folder, patch):
        self.skill = lambda config: config.train.learning_rate
        self.epoch_seconds = lambda config: 1
        self.parameters = lambda config: 10
        self.latency = lambda config: 0  # seconds
        self.steps = 1  # in an epoch
        self.knows_costs = True  # before training
        self.clock, self.fits, self.rows = FakeClock(), [], []  # each fit's config and training rows
        self._paths, self._studies = (folder / f"study-{n}" for n in count()), {}
        patch.setattr(FakeLearner, "search", self)
        patch.setitem(LEARNERS, "network", FakeLearner)
        patch.setattr("autoctr.study.storage.folder.create_study", self._create)
        patch.setattr("autoctr.study.storage.folder.Database", self._open)

    def _create(self, place, name, direction):
        self._studies[place] = optuna.create_study(study_name=name, direction=direction)

    def _open(self, place, name):
        return SimpleNamespace(study=self._studies[place], close=lambda: None)

    def __call__(
        self,
        trials=None,
        seconds=None,
        *,
        resume=False,
        model=TINY_MODEL,
        train=ANY_RATE,
        data=None,
        **search,
    ):
        data = {"group": "user"} if search.get("metric") in ("group_auc", "ndcg") else data or {}
        space = load_space({"model": model, "train": train, "data": data, "search": PLAIN | search})
        dataset = load_dataset(space.data, table=FRAME)
        self.path = self.path if resume else next(self._paths)
        budget = Budget(trials, seconds, self.clock)
        return run_search(
            SearchRequest(space, dataset, self.path, budget, Listener(), 1, tables={"table": FRAME})
        )

    @property
    def folder(self):
        return StudyFolder.open(self.path)
