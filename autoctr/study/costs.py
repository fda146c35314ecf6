"""Measuring what a model takes to serve: its size, its latency and the time of a whole request.

Exporting a network takes seconds, so a request is timed in two parts: the scorer's own encoding, once for a
study, and each model's scoring on one thread.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autoctr.bundle.provenance import provenance_of, save_provenance
from autoctr.config.config import Config
from autoctr.config.data import DataConfig
from autoctr.data.cache import cannot_write, scratch_folder
from autoctr.data.dataset import Dataset, training_log
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.event_reading import with_event_log
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.learners.faults import explaining_faults
from autoctr.learners.hardware import pick_device, torch_threads
from autoctr.learners.registry import load_model, save_model
from autoctr.serving.request import encode_candidates
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Clock
from autoctr.study.storage.records import Costs

LATENCY_ROWS = 100
_SHARE_OF_LATENCY = 0.4
_TIMINGS, _REQUESTS = 7, 15
_BYTES_TO_DESCRIBE = 4000  # at most: a model's lines in config.yaml and bundle.json
_ENCODER_MEGABYTES: dict[str, float] = {}  # by the dataset's fingerprint


@dataclass(frozen=True)
class CostMeter:
    candidates: int | None = None  # of a request, if requests are timed
    encoding_ms: tuple[float, float] = (0, 0)  # without and with recency
    measures_megabytes: bool = False

    @classmethod
    def of(cls, settings: SearchConfig, encoding_ms: tuple[float, float] | None) -> "CostMeter":
        candidates = settings.request_candidates if settings.max_request_ms else None
        return cls(candidates, encoding_ms or (0, 0), bool(settings.max_megabytes))

    def of_encoding(self, config: Config, dataset: Dataset) -> Costs:
        """What any model of this dataset costs at least."""
        costs = Costs()
        if self.measures_megabytes:
            if dataset.fingerprint not in _ENCODER_MEGABYTES:
                provenance = _megabytes(partial(save_provenance, provenance_of(dataset)))
                _ENCODER_MEGABYTES[dataset.fingerprint] = _megabytes(dataset.encoder.save) + provenance
            costs.megabytes = costs.encoder_megabytes = _ENCODER_MEGABYTES[dataset.fingerprint]
        if self.candidates:
            costs.request_ms = costs.encoding_ms = self.encoding_ms[config.uses_recency]
        return costs

    @explaining_faults()
    def measure(self, model: Model, config: Config, dataset: Dataset, clock: Clock) -> Costs:
        rows, costs = (
            dataset.valid if len(dataset.valid) else dataset.train,
            self.of_encoding(config, dataset),
        )
        costs.parameters = model.parameter_count
        costs.latency_ms = _scoring_ms(model, rows, LATENCY_ROWS, clock)
        if costs.megabytes is not None:
            own = _megabytes(lambda folder: save_model(model, folder))
            described = (1 + len(config.teachers())) * _BYTES_TO_DESCRIBE / 1e6
            costs.megabytes = round(costs.megabytes + own + described, 6)
        if self.candidates and costs.request_ms is not None:
            served = _on_cpu(model, config, dataset)
            with torch_threads(1):  # trees follow torch's count
                scoring = _scoring_ms(served, rows, self.candidates, clock)
            costs.request_ms = round(costs.request_ms + scoring, 3)
        return costs


def seconds_to_score(models: Iterable[Costs], rows: int) -> float:
    """For many rows at once, which is quicker a row than the latency suggests."""
    return _SHARE_OF_LATENCY * sum(model.latency_ms or 0 for model in models) / 1000 * rows / LATENCY_ROWS


def _scoring_ms(model: Model, rows: Rows, count: int, clock: Clock) -> float:
    batch, seconds = rows[np.arange(count) % len(rows)], []
    for _ in range(_TIMINGS):
        started = clock()
        model.raw_logits(batch)
        seconds.append(clock() - started)
    return round(1000 * float(np.median(seconds)), 3)


def _megabytes(save: Callable[[Path], None]) -> float:
    try:
        with scratch_folder() as scratch:
            (folder := scratch / "saved").mkdir()
            save(folder)
            return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    except OSError as error:
        raise cannot_write(error.strerror or error) from None


def _on_cpu(model: Model, config: Config, dataset: Dataset) -> Model:
    """A scorer uses no GPU."""
    if pick_device(config.train.device).type == "cpu":
        return model
    with scratch_folder() as scratch:
        save_model(model, scratch)
        return load_model(scratch, config, dataset.schema, 1, "cpu")


def measure_encoding(
    dataset: Dataset, data: DataConfig, tables: Mapping[str, Any], candidates: int, clock: Clock
) -> tuple[float, float]:
    """The median milliseconds that `Scorer.rank` takes to encode a request, without and with recency.

    The candidates are the log's first rows. They share their time, and every other field is their own.
    """
    encoder = dataset.encoder
    rows = _first_rows(encoder, training_log(data, tables.get("table")), data, _REQUESTS * candidates)
    plain = _encoding_ms(with_event_log(encoder, None), rows, candidates, clock)
    return plain, _encoding_ms(encoder, rows, candidates, clock) if encoder.event_log else plain


def _first_rows(encoder: Encoder, log: object, data: DataConfig, most: int) -> list[dict[str, Any]]:
    """With numbers as numbers, as a server would parse them."""
    fields, reading = encoder.cache.picker.wanted, data.reading.model_dump(exclude_defaults=True)
    chunk = next(iter(encoder.read(log, keep=fields, overrides=reading)))
    encoded, schema = chunk.rows[:most], encoder.schema
    columns = dict(zip(fields, (own.to_pylist() for own in chunk.kept[:most].columns), strict=True))
    numbers = dict(zip((one.name for one in schema.numeric), encoded.values.T.tolist(), strict=True))
    if encoded.vectors is not None:
        parts = np.hsplit(encoded.vectors, np.cumsum([one.size for one in schema.vectors]))
        numbers |= {one.name: part.tolist() for one, part in zip(schema.vectors, parts, strict=False)}
    columns |= {
        name: own for name, own in numbers.items() if name in columns.keys() - encoder.plan.times.keys()
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _encoding_ms(encoder: Encoder, rows: list[dict[str, Any]], candidates: int, clock: Clock) -> float:
    encoder, seconds = replace(encoder), []  # with an empty cache
    encoder.build_indexes()
    for first in range(0, _REQUESTS * candidates, candidates):
        own = [rows[(first + number) % len(rows)] for number in range(candidates)]
        context = {name: cell for name, cell in own[0].items() if name in encoder.plan.times}
        own = [{name: cell for name, cell in row.items() if name not in context} for row in own]
        with suppress(AutoCTRError):  # a log may hold cells that a request must not
            started = clock()
            list(encode_candidates(encoder, context, own))
            seconds.append(clock() - started)
    if not seconds:
        raise AutoCTRError(
            "search.max_request_ms: no request can be made of the log's first rows, since each has a cell "
            "that cannot be read. `autoctr inspect` lists such cells. Correct them, or use max_latency_ms."
        )
    return round(1000 * float(np.median(seconds)), 3)
