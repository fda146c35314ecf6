"""Small simulated logs, already encoded, and a short way to train on them."""

from dataclasses import replace

import numpy as np

from autoctr.config.config import build_config
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import Vocabulary
from autoctr.data.training import TrainingData
from autoctr.learners.base import Monitor
from autoctr.learners.fit import fit
from tests.nn.helpers import make_schema, random_rows, sigmoid


def simulated(logits_of, schema=None, count=3000, seed=0):
    """Random rows that click with probability σ(logits_of(rows)). A third of them validate."""
    schema = schema or make_schema((6, 8, 4))
    rows = random_rows(schema, count, seed)
    clicks = np.random.default_rng(seed + 1).random(count) < sigmoid(logits_of(rows))
    rows = replace(rows, labels=clicks.astype(np.uint8))
    return TrainingData(schema, rows[count // 3 :], rows[: count // 3])


def pairwise(rows):
    """Neither field says anything alone."""
    return np.where((rows.ids[:, 0] + rows.ids[:, 1]) % 2, 2.0, -2.0)


def additive(rows):
    return 0.6 * (rows.ids[:, 0] - 2.5) + rows.ids[:, 1] % 2


def changed(data, change):
    """`change` gives the replaced arrays of one split."""
    return replace(
        data,
        **{
            name: replace(rows, **change(rows))
            for name in ("train", "valid")
            for rows in [getattr(data, name)]
        },
    )


def renumbered(data):
    """The same rows, after every vocabulary has been reversed and has gained a value."""
    sizes = {name: words.size for name, words in data.schema.vocabularies.items()}
    new_to_old = {name: np.r_[0, size - 1 : 0 : -1, 0].astype(np.int32) for name, size in sizes.items()}
    ids = Renumbering(new_to_old, {name: order[:-1] for name, order in new_to_old.items()})
    grown = {name: Vocabulary(size=size + 1) for name, size in sizes.items()}
    # A reversal is its own inverse.
    train, valid = (ids.with_old_ids(rows, data.schema) for rows in (data.train, data.valid))
    return replace(
        data, schema=data.schema.model_copy(update={"vocabularies": grown}), train=train, valid=valid
    ), ids


def train(model, data, monitor=None, **settings):
    return fit(
        build_config({"model": model, "train": {"device": "cpu", "threads": 1} | settings}), data, monitor
    )


def train_watched(model, data, **settings):
    checkpoints = []
    return train(model, data, Monitor(checkpoints.append), **settings), checkpoints
