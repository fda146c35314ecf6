"""A large log's validation rows as further training rows, without reading the log again."""

from dataclasses import replace

import numpy as np

from autoctr.config.train import LARGE_LOG
from autoctr.data.dataset import Dataset, dataset_folder, with_valid_rows_key
from autoctr.data.schema import UNKNOWN
from autoctr.data.store import map_rows

_ROWS_TO_JUDGE, _RARE_BELOW, _MOST_NEW = 100_000, 10, 0.01


def widened_in_place(dataset: Dataset) -> Dataset | None:
    """The same files and ids. None where encoding anew costs little, or would give a model more to learn."""
    plan, data = dataset.encoder.plan, dataset.training
    depends_on_split = data.split_by == "time" or plan.histories or plan.recency or data.negative_rate < 1
    if len(dataset.train) < LARGE_LOG or depends_on_split or _has_new_values(dataset):
        return None

    def joined(counts: dict[str, int]) -> dict[str, int]:
        rest = {part: count for part, count in counts.items() if part != "valid"}
        return rest | {"train": counts["train"] + counts["valid"]}

    summary, folder = dataset.summary, dataset_folder(dataset.fingerprint)
    summary = summary.model_copy(
        update={"rows": joined(summary.rows), "positives": joined(summary.positives)}
    )
    train, valid = map_rows(folder, summary.rows, dataset.schema)["train"], dataset.valid[:0]
    return replace(
        dataset,
        encoder=replace(dataset.encoder, learnt=dataset.encoder.learnt.with_validated(len(dataset.valid))),
        train=train,
        valid=valid,
        fingerprint=with_valid_rows_key(dataset.fingerprint),
        summary=summary,
        training=replace(data, train=train, valid=valid, cache=folder / "sample-with-valid"),
    )


def _has_new_values(dataset: Dataset) -> bool:
    """Whether a column has more unknown values among the validation rows than its rare ones explain."""
    train, valid = (rows.ids[:: len(rows) // _ROWS_TO_JUDGE + 1] for rows in (dataset.train, dataset.valid))
    schema = dataset.schema
    common = np.array(
        [schema.vocabularies[one.vocabulary].size_at(_RARE_BELOW) for one in schema.categorical]
    )
    rare = ((train == UNKNOWN) | (train >= common)).mean(0)
    return bool(((valid == UNKNOWN).mean(0) > rare + _MOST_NEW).any())
