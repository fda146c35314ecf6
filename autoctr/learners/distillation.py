"""`model.teacher`: synthetic rows that a blend labels for its student (Bucilă et al. 2006).

On its own training rows a teacher only repeats their labels, so what it has learnt shows on other rows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.config.config import Config
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.data.training import TrainingData, spread_over_classes
from autoctr.learners.base import Model, Monitor
from autoctr.learners.hardware import torch_threads

_SWAPPED_SHARE = 0.3  # of a row's groups of fields
_ROWS_TO_GROUP, _ROWS_PER_CHUNK = 5000, 20_000
_FEWEST_REPEATS, _MOST_EXCEPTIONS = 50, 0.02

Columns = list[tuple[str, slice]]  # each in an array of `Rows`


def labelled_by(
    models: Sequence[Model], weights: Sequence[float], config: Config, data: TrainingData, monitor: Monitor
) -> Rows:
    """Synthetic rows whose labels are the blend's probabilities, at the training rows' click rate."""
    assert config.model.kind == "network" and config.model.teacher
    rows = synthetic_rows(data.train, data.schema, config.model.teacher.rows, config.train.seed)
    logits = np.empty(len(rows))
    with torch_threads(config.train.threads):
        for start in range(0, len(rows), _ROWS_PER_CHUNK):
            monitor.check_time()
            span = slice(start, start + _ROWS_PER_CHUNK)
            logits[span] = np.average([model.logits(rows[span]) for model in models], axis=0, weights=weights)
    probabilities: NDArray[Any] = expit(logits - math.log(data.negative_rate)).astype(np.float32)
    return replace(rows, labels=probabilities)


def synthetic_rows(train: Rows, schema: Schema, count: int, seed: int) -> Rows:
    """Each is a training row that takes some of its groups of fields, and at least one, from another."""
    random, groups = np.random.default_rng([seed, 3]), dependent_groups(train, schema)
    rows = train[np.sort(random.integers(len(train), size=count))]
    donors, surely = random.integers(len(train), size=count), random.integers(len(groups), size=count)
    for number, group in enumerate(groups):
        swapped = np.flatnonzero((random.random(count) < _SWAPPED_SHARE) | (surely == number))
        for name, span in group:
            getattr(rows, name)[swapped, span] = getattr(train, name)[donors[swapped], span]
    return rows


def dependent_groups(train: Rows, schema: Schema) -> list[Columns]:
    """A field goes with the id that determines it, as a user's age goes with the user."""
    sample, fields = train[spread_over_classes(train, _ROWS_TO_GROUP)], _fields(schema)
    cells = [np.nan_to_num(getattr(sample, name)[:, span], nan=math.pi) for (name, span), *_ in fields]
    owners = list(range(len(fields)))
    for key in sorted(range(len(schema.categorical)), key=lambda key: -len(np.unique(cells[key]))):
        ids = cells[key][:, 0]
        order = np.argsort(ids, kind="stable")
        is_repeat = (np.diff(ids[order]) == 0) & (ids[order[1:]] != UNKNOWN)
        first, second = order[:-1][is_repeat], order[1:][is_repeat]
        if owners[key] != key or len(first) < _FEWEST_REPEATS:
            continue
        for field, own in enumerate(cells):
            by_chance = (own != np.roll(own, len(own) // 2, axis=0)).any(1).mean()
            is_determined = (own[first] != own[second]).any(1).mean() < _MOST_EXCEPTIONS * by_chance
            if is_determined and owners[field] == field:
                owners = [key if owner == field else owner for owner in owners]
    return [
        [column for field, owner in zip(fields, owners, strict=True) if owner == key for column in field]
        for key in sorted(set(owners))
    ]


def _fields(schema: Schema) -> list[Columns]:
    """The categorical ones come first. A field's own values come before what is derived from them."""
    ids = {one.name: [("ids", slice(n, n + 1))] for n, one in enumerate(schema.categorical)}
    for number, recent in enumerate(schema.recency):
        ids[recent.name].append(("recency", slice(number * recent.width, (number + 1) * recent.width)))
    numbers = [[("values", slice(n, n + 1))] for n in range(len(schema.numeric))]
    arrays = ("sequences", "entry_weights") if schema.has_entry_weights else ("sequences",)
    sequences = [[(name, span) for name in arrays] for _, span in schema.sequence_spans()]
    ends = accumulate((one.size for one in schema.vectors), initial=0)
    return [*ids.values(), *numbers, *sequences, *([("vectors", slice(*span))] for span in pairwise(ends))]
