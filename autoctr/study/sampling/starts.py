"""The configs that a search tries before it asks the sampler."""

import math
from contextlib import suppress

from autoctr.config.config import Config, build_config
from autoctr.config.train import GROUP_METRICS
from autoctr.config.transforms import TransformConfig
from autoctr.errors import AutoCTRError
from autoctr.space.locate import locate
from autoctr.space.space import Params, Space
from autoctr.study.listener import Listener
from autoctr.study.sampling.tried import params_of
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import ranked

_STEPS_PER_EPOCH = 128
_PAIR_CELLS = 12_000_000  # rows times pairs
_ANNEAL_EPOCHS, _AT_ROWS = 4, 100_000  # with Adam; a larger log needs fewer
_LITTLE_LISTWISE, _MUCH_LISTWISE = 0.2, 0.8
_FEWEST_COLUMNS, _LARGEST_SHARE = 10, 0.6
_OLD_TRIALS = 3


def listed_starts(space: Space, rows: int, columns: int, listener: Listener) -> list[tuple[str, Params]]:
    """The names and parameters of `search.start_from`, for trials on so many rows and columns."""
    has_recency = "model.recency" not in space.idle
    starts = [one for one in space.search.start_from if has_recency or not one.config.uses_recency]
    if "model.trends" not in space.idle:  # where values come and go, ignoring time is a poor start
        starts.sort(key=lambda one: not any(t.name in ("recency", "trends") for t in _transforms(one.config)))
    located = [(one.name, locate(space, fitted_start(one.config, space, rows, columns))) for one in starts]
    if outside := [name for name, candidate in located if candidate is None]:
        listener.note(f"Not starting from {', '.join(outside)}: outside this search's space.")
    return [(name, candidate.params) for name, candidate in located if candidate]


def _transforms(config: Config) -> list[TransformConfig]:
    return [transform for single, _ in config.singles() for transform in single.model.transforms]


def fitted_start(config: Config, space: Space, rows: int, columns: int) -> Config:
    return sized(_with_listwise(_with_enough_columns(_without_idle(config, space), columns), space), rows)


def _with_enough_columns(config: Config, columns: int) -> Config:
    """Leaving columns out makes a start quick on a wide log. A narrow one has none to spare."""
    model = config.model.model_copy()
    extras = model.model_extra or {}
    if (chosen := extras.get("columns")) and chosen.share:
        extras["columns"] = chosen.model_copy(
            update={"share": max(chosen.share, _FEWEST_COLUMNS / (columns or 1))}
        )
        if extras["columns"].share > _LARGEST_SHARE:
            del extras["columns"]
    return config.model_copy(update={"model": model})


def _without_idle(config: Config, space: Space) -> Config:
    """One list of starts serves logs with and without a split by time, or a pair of id columns."""
    model = config.model.model_copy()
    for key in space.idle:
        (model.model_extra or {}).pop(key.removeprefix("model."), None)
    return config.model_copy(update={"model": model})


def _with_listwise(config: Config, space: Space) -> Config:
    """A large share ranks best within requests, but costs overall AUC. A small one costs almost none."""
    if "listwise" not in config.training_keys - config.train.model_fields_set:
        return config
    ranks_within = space.search.metric in GROUP_METRICS
    return config.with_training(listwise=_MUCH_LISTWISE if ranks_within else _LITTLE_LISTWISE)


def sized(config: Config, rows: int) -> Config:
    """With as many pairs as suit the rows, and a batch size and a schedule unless it has its own."""
    is_open = config.train.batch_size == "auto" or "batch_size" not in config.train.model_fields_set
    if "batch_size" in config.training_keys and is_open:
        exponent = min(max(round(math.log2(rows / _STEPS_PER_EPOCH)), 8), 12)
        config = config.with_training(batch_size=2**exponent)
    if "anneal_epochs" in config.training_keys and config.train.anneal_epochs is None:
        config = config.with_training(anneal_epochs=max(round(_ANNEAL_EPOCHS * (_AT_ROWS / rows) ** 0.4), 1))
    if config.model.kind != "ensemble" and (statistics := config.model.statistics):
        statistics = statistics.model_copy(update={"pairs": min(statistics.pairs, _PAIR_CELLS // rows + 1)})
        config = config.model_copy(
            update={"model": config.model.model_copy(update={"statistics": statistics})}
        )
    return config


def best_as_starts(old: StudyFolder, space: Space) -> list[tuple[str, Params]]:
    """The old winner and runners-up, at the nearest points of the new space."""
    best = ranked(old.trials(), old.record.metric)
    if not best:
        raise AutoCTRError(f"--start-from: {old.path} has no finished trial. Leave the option out.")
    winner = old.record.winner and old.record.winner.trial
    best.sort(key=lambda entry: entry.trial != winner)
    trials, starts = {one.number: one for one in old.study.get_trials(deepcopy=False)}, []
    for entry in best[:_OLD_TRIALS]:
        assert entry.trial is not None and entry.config is not None
        with suppress(AutoCTRError):
            found = locate(space, build_config(entry.config)) or space.at(
                params_of(trials[entry.trial], space)
            )
            starts.append((f"{found.config.model.describe()}, from {old.path.resolve().name}", found.params))
    return starts
