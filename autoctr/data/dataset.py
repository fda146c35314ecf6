"""A click log that has been read, split and encoded once, for all trials and workers to share."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from autoctr.config.data import DataConfig
from autoctr.config.plan import DataPlan
from autoctr.data import simulate
from autoctr.data.cache import (
    Lease,
    cache_folder,
    cannot_write,
    datasets_home,
    publish,
    scratch_folder,
    verify,
)
from autoctr.data.encoding.encoder import Encoder
from autoctr.data.fingerprint import fingerprint_of, short_hash
from autoctr.data.joins.reading import KeyedTable, side_sources
from autoctr.data.joins.source import JoinedSource, Joins
from autoctr.data.preprocessing.build import build
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.preprocessing.split import TEST, Split
from autoctr.data.schema import Rows, Schema
from autoctr.data.store import map_rows
from autoctr.data.summary import DatasetSummary
from autoctr.data.training import SplitBy, TrainingData, at_true_rate, has_both_classes_in_each
from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.metrics.auc import auc
from autoctr.migrations.plans import recognised

CACHE_VERSION = 8  # raise it whenever the same data and settings would be encoded differently
_ATTEMPTS = 3  # a log that changes while it is read is read again
_RECORD = "dataset.json"
_VALID_ROWS = "valid"


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    encoder: Encoder
    train: Rows
    valid: Rows
    test: Rows | None
    fingerprint: str  # the cache's key: of the log, the plan and any base encoder
    best_possible_auc: float | None  # known only for the simulated log
    summary: DatasetSummary
    training: TrainingData  # the part that learners get, without the test rows
    plan: DataPlan
    matched: str | None = None  # `data.fingerprint`, if it is that of these rows and settings

    @property
    def log_fingerprint(self) -> str:
        """The fingerprint of the rows and settings, without the parts for the plan and a base encoder."""
        return self.fingerprint.partition("-")[0]

    def pinned(self, config: DataConfig) -> DataConfig:
        """These settings with what was decided about the log, so that they give the same dataset again."""
        return config.model_copy(update={"fingerprint": self.log_fingerprint, "plan": self.plan})

    def why_no_folds(self, folds: int) -> str | None:
        if self.training.split_by == "time":
            return "the rows are split by time, and a fold's model would learn from its future"
        if self.encoder.plan.histories:  # on coin flips, this gave an out-of-fold AUC of up to 0.54
            return "data.histories would show a fold's clicks to its model, in the histories of later rows"
        numbers = self.training.fold_numbers(folds)
        has_both = has_both_classes_in_each(self.train, numbers, folds)
        return None if has_both else f"one of the {folds} folds would lack clicks or non-clicks"


class _DatasetRecord(BaseModel):
    version: int = CACHE_VERSION
    summary: DatasetSummary
    best_possible_auc: float | None
    split_by: SplitBy
    source_negative_rate: float = 1.0
    plan: DataPlan


class _Inference(BaseModel):
    """Leads from settings that leave something to infer to the dataset, which is kept under its full plan."""

    key: str
    summary: DatasetSummary


@cache
def _leased_for_good(entry: Path) -> Lease:
    return Lease([entry])


def _simulated_log(config: DataConfig) -> Path:
    recipe = hashlib.sha256(Path(simulate.__file__).read_bytes()).hexdigest()[:12]
    path = cache_folder() / "simulated" / f"{config.simulated_rows}-{config.seed}-{recipe}.parquet"
    _leased_for_good(path)
    if not path.exists():
        with replacing(path) as partial:
            simulate.write_simulated_log(partial, config.simulated_rows, config.seed)
    return path


def training_log(config: DataConfig, table: object = None) -> object:
    """The table or the paths that the training rows were read from."""
    return (config.path or _simulated_log(config)) if table is None else table


def _best_possible_auc(log: Path, split: Split) -> float | None:
    tested = split.parts == TEST
    if not tested.any():
        return None
    table = pq.ParquetFile(log).read(["click", simulate.TRUE_PROBABILITY]).filter(tested)
    return auc(table[simulate.TRUE_PROBABILITY].to_numpy(), table["click"].to_numpy())


def _cache_key(fingerprint: str, plan: DataPlan | None, base: BaseEncoder | None) -> str:
    parts = [fingerprint, plan and short_hash(plan.model_dump(mode="json", exclude_defaults=True))[:8]]
    if base:
        rows = "all" if base.trains_all_rows else _VALID_ROWS * base.trains_valid_rows
        parts += [(base.warm_start_digest or "")[:16], "refit" * base.learns_held_out_rows, rows]
    return "-".join(part for part in parts if part)


def with_valid_rows_key(fingerprint: str) -> str:
    """The cache key of the same log with its validation rows among the training rows."""
    return f"{fingerprint}-{_VALID_ROWS}"


def _write_record(
    folder: Path,
    config: DataConfig,
    summary: DatasetSummary,
    split: Split,
    plan: DataPlan,
    simulated_log: Path | None,
) -> None:
    best = _best_possible_auc(simulated_log, split) if simulated_log else None
    split_by: SplitBy = "time" if split.is_by_time else "group" if config.split == "group" else "row"
    record = _DatasetRecord(
        summary=summary,
        best_possible_auc=best,
        split_by=split_by,
        plan=plan,
        source_negative_rate=config.source_negative_rate,
    )
    (folder / _RECORD).write_text(record.model_dump_json(), "utf-8")


def _open(folder: Path, fingerprint: str, lease: Lease) -> Dataset:
    record = _DatasetRecord.model_validate_json((folder / _RECORD).read_bytes())
    encoder = Encoder.load(folder)
    sizes = record.summary.rows | {"valid": record.summary.rows.get("valid", 0)}
    parts = {
        name: rows if name == "train" else at_true_rate(rows, record.source_negative_rate)
        for name, rows in map_rows(folder, sizes, encoder.schema).items()
    }
    schema, train, valid, test = encoder.schema, parts["train"], parts["valid"], parts.get("test")
    training = TrainingData(schema, train, valid, encoder.negative_rate, record.split_by, folder)
    lease.keep_with(train)
    best = record.best_possible_auc
    return Dataset(
        schema, encoder, train, valid, test, fingerprint, best, record.summary, training, record.plan
    )


def dataset_folder(fingerprint: str) -> Path:
    return datasets_home() / f"datasets-v{CACHE_VERSION}" / fingerprint


def cached_dataset(fingerprint: str) -> Dataset | None:
    """The encoded dataset with this fingerprint, without reading the log. None if it is gone or damaged."""
    lease = Lease([dataset_folder(fingerprint)])
    try:
        verify(dataset_folder(fingerprint))
        return _open(dataset_folder(fingerprint), fingerprint, lease)
    except (OSError, ValueError, EOFError, AutoCTRError):
        return None


def cached_or_cleared(fingerprint: str) -> Dataset | None:
    """As `cached_dataset`, but a damaged one is deleted, to make way for a new one."""
    folder = dataset_folder(fingerprint)
    if not folder.is_dir():  # checked first, so that a dataset published meanwhile is not deleted
        return None
    if (dataset := cached_dataset(fingerprint)) is None:
        shutil.rmtree(folder, ignore_errors=True)
    return dataset


def _sources(config: DataConfig, origins: Mapping[str, object], joins: Joins) -> dict[str, JoinedSource]:
    return {
        name: JoinedSource(one, config.reading, joins, f"the {name} table") for name, one in origins.items()
    }


def _inference_file(asked: str) -> Path:
    return dataset_folder(asked).parent.parent / f"inferred-v{CACHE_VERSION}" / f"{asked}.json"


def _found(asked: str) -> Dataset | None:
    try:
        inference = _Inference.model_validate_json(_inference_file(asked).read_bytes())
    except (OSError, ValueError):
        return cached_or_cleared(asked)
    dataset = cached_or_cleared(inference.key)
    return dataset and replace(dataset, summary=inference.summary)


def _cached(
    given: DataConfig,
    origins: Mapping[str, object],
    simulated_log: Path | None,
    base: BaseEncoder | None,
    side_tables: Sequence[KeyedTable],
) -> Dataset:
    """Open the dataset from the cache, building it first if it is not there."""

    def look_at_files() -> tuple[dict[str, JoinedSource], str, DataConfig]:
        sides = side_sources(given.joins, side_tables, may_be_stored=base is not None)
        sources = _sources(given, origins, Joins(sides, base.encoder.side_tables if base else None))
        fingerprint = fingerprint_of(given, sources, sides)
        return sources, fingerprint, recognised(given, fingerprint, sources, sides)

    for _ in range(_ATTEMPTS):
        sources, fingerprint, config = look_at_files()
        if simulated_log:
            sources["train"].name = "the built-in simulated click log"
        if config.plan and config.fingerprint != fingerprint:
            config = config.model_copy(update={"plan": config.plan.for_other_rows()})
        if config.plan and config.plan.reading:
            config = config.model_copy(update=config.plan.reading.model_dump(exclude_defaults=True))
            for source in sources.values():
                source.reading = config.reading
        asked = _cache_key(fingerprint, config.plan, base)
        if not (dataset := _found(asked)):
            with scratch_folder() as scratch:
                built = scratch / "dataset"
                summary, split, plan = build(config, sources, scratch, built, base)
                pa.default_memory_pool().release_unused()  # or it would be lacking in training
                has_files = any(isinstance(one, str | Path | tuple) for one in origins.values())
                has_files |= any(join.path for join in config.joins)
                if has_files and look_at_files()[1] != fingerprint:
                    continue
                _write_record(built, config, summary, split, plan, simulated_log)
                key = _cache_key(fingerprint, plan, base)
                lease = Lease([dataset_folder(key)])
                cached_or_cleared(key)
                publish(built, dataset_folder(key))
            if key != asked:
                with replacing(_inference_file(asked)) as partial:
                    partial.write_text(_Inference(key=key, summary=summary).model_dump_json(), "utf-8")
            dataset = replace(_open(dataset_folder(key), key, lease), summary=summary)
        summary = dataset.summary.model_copy(update={"source": sources["train"].name})  # files may have moved
        matched = given.fingerprint if config.fingerprint == fingerprint else None
        return replace(dataset, summary=summary, matched=matched)
    raise AutoCTRError(
        f"{sources['train'].name} keeps changing while it is read. Wait until it is written, or use a copy."
    )


def _check_tables(config: DataConfig, origins: Mapping[str, object]) -> None:
    """Refuse keys that have no effect beside the given tables, as the config does for paths."""
    unused = {"train": "simulated_rows", "valid": "split valid_share test_share", "test": "test_share"}
    for name in origins:
        for key in unused[name].split():
            if getattr(config, key) != DataConfig.model_fields[key].default:
                raise AutoCTRError(f"data.{key} has no effect when the {name} rows are given. Remove it.")
    if origins and "train" not in origins:
        raise AutoCTRError(
            "Validation or test rows were given without training rows. Add --data or data.path."
        )


def load_dataset(
    config: DataConfig,
    base: BaseEncoder | None = None,
    /,
    *,
    table: object = None,
    valid: object = None,
    test: object = None,
    joins: Sequence[KeyedTable] = (),
) -> Dataset:
    """`table`, `valid` and `test` are pandas, Polars or Arrow tables that stand in for the config's paths.

    `joins` are such tables with their keys, for the config's joins that have no path.
    """
    choices = {"train": (table, config.path), "valid": (valid, config.valid), "test": (test, config.test)}
    origins = {name: path if given is None else given for name, (given, path) in choices.items()}
    origins = {name: origin for name, origin in origins.items() if origin is not None}
    _check_tables(config, origins)
    try:
        simulated_log = None
        if not origins:
            origins["train"] = simulated_log = _simulated_log(config)
            hidden = (*config.ignore, simulate.TRUE_PROBABILITY)
            config = config.model_copy(update={"label": config.label or "click", "ignore": hidden})
        dataset = _cached(config, origins, simulated_log, base, joins)
    except OSError as error:  # sources turn their own errors into messages, so this is from the cache
        raise cannot_write(error.strerror or error) from None
    if config.fingerprint != dataset.matched:
        dataset.summary.warnings.append(
            f"The data or its settings differ from those this config was exported with (fingerprint "
            f"{dataset.log_fingerprint}, not {config.fingerprint}), so its scores will differ too."
        )
    return dataset
