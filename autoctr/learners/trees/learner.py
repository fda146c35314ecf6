"""The learner of `kind: gbdt` and `kind: gbdt_lr`."""

from pathlib import Path

from autoctr.config.config import Config
from autoctr.config.model import TreesConfig
from autoctr.config.train import Device
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Schema
from autoctr.data.training import TrainingData
from autoctr.learners.base import Fit, Model, Monitor, Schedule
from autoctr.learners.hardware import pick_device
from autoctr.learners.learner import Exporter, Learner
from autoctr.learners.options import FitOptions
from autoctr.learners.registry import register_learner
from autoctr.learners.training_rows import as_learnt
from autoctr.learners.trees.boosting import TreeModel, fit_trees
from autoctr.learners.trees.threads import tree_threads
from autoctr.learners.trees.warm_start import renumber_trees


@register_learner("gbdt", "gbdt_lr")
class TreeLearner(Learner):
    def fit(self, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
        data = as_learnt(data, self.config.train, is_warm_start=options.start is not None)
        with tree_threads(self.config.train.threads):
            return fit_trees(self.config, data, monitor, options)

    def load(self, folder: Path, schema: Schema, negative_rate: float, device: Device | None) -> Model:
        pick_device(device or "cpu")  # trees score on the CPU, but asking for a missing GPU is an error
        return TreeModel.load(folder, self.config, schema, negative_rate)

    def check_warm_start(self, model: Model) -> None:
        """Any trees can be renumbered."""

    def warm_start(self, model: Model, schema: Schema, ids: Renumbering, negative_rate: float) -> Model:
        assert isinstance(self.config.model, TreesConfig)
        return renumber_trees(model, self.config.model, schema, ids, negative_rate)

    def export(self, model: Model, exporter: Exporter) -> None:
        exporter.add_trees(model)

    def shortened(self, schedule: Schedule, share: float) -> Config | None:
        rounds = int(share * schedule.length)
        return self._with_settings(rounds=rounds) if rounds > 0 else None

    def _with_settings(self, **changes: int) -> Config:
        return self.config.model_copy(update={"model": self.config.model.model_copy(update=changes)})
