"""Fitting the fields that are read from one column each."""

from dataclasses import replace
from itertools import chain

import numpy as np

from autoctr.data import progress
from autoctr.data.encoding.plan import FieldInput
from autoctr.data.parsing.cells import CellError, Cells
from autoctr.data.parsing.lists import as_separators, split_entries
from autoctr.data.parsing.numbers import read_numbers
from autoctr.data.parsing.times import time_part, unreadable_times
from autoctr.data.parsing.vectors import longest_size, read_vectors, usual_size
from autoctr.data.preprocessing.evidence import ColumnEvidence, KindChoice
from autoctr.data.preprocessing.fields import DEFAULT_COLUMN, FittedFields, quantiles_of, summarise
from autoctr.data.preprocessing.kinds import KindChooser
from autoctr.data.preprocessing.stated import left_open
from autoctr.data.readers.base import MOST_COLUMNS
from autoctr.data.readers.names import declared_kinds
from autoctr.data.schema import NumericField, SequenceField, VectorField
from autoctr.data.summary import ColumnSummary

_LONGEST_BY_DEFAULT = {"multi": 256, "history": 50}
_MOST_VECTOR_ROWS = 100_000  # enough for a mean and a spread


def add_columns(fields: FittedFields, kinds: KindChooser) -> None:
    config, staged = fields.data.config, fields.data.staged
    # History columns go first, because their entries count towards their targets' vocabularies.
    histories = [name for name, column in config.columns.items() if column.kind == "history"]
    others, constant = [name for name in staged.columns if name not in histories], []

    def fitted(name: str) -> tuple[str, KindChoice, FittedFields]:
        own = FittedFields(fields.data, fields.history_entries)
        with staged.locating_errors(name):
            column, choice = kinds.choose(name)
            if choice.kind == "vector":
                _add_vector(own, name, choice)
            else:
                _add_column(own, column, choice)
        if plan := left_open(column, choice):
            own.planned[name] = plan
        return name, choice, own

    for name, choice, own in chain(map(fitted, histories), staged.map(fitted, others)):
        fields.extend(own)
        constant += [f"'{name}'"] * choice.is_constant
        progress.report("fitting", len(fields.summaries), len(staged.columns), "columns")
    staged.rewrites = {name: staged.rewrites[name] for name in staged.columns if name in staged.rewrites}
    fields.summaries = {name: fields.summaries[name] for name in staged.columns}
    if constant:
        fields.warnings.append(f"Constant in the training rows, and so left out: {', '.join(constant)}.")


def _add_column(fields: FittedFields, column: ColumnEvidence, choice: KindChoice) -> None:
    if choice.rewrite:
        column.staged.rewrites[column.name] = choice.rewrite
        column = replace(column)  # forgets the cells as they were spelt
    name, cells, keys, trains = column.name, column.cells, column.keys, column.trains
    fields.warnings += filter(None, [choice.warning])
    missing_share = None
    if "categorical" in (choice.kind, choice.also):
        fields.add_categorical(name, (FieldInput(column=name),), keys)
    if "numeric" in (choice.kind, choice.also):
        missing_share = _add_number(fields, name, cells)
    elif choice.kind == "time":
        missing_share = _add_time_parts(fields, name, cells, choice.parts)
    elif choice.kind in ("multi", "history"):
        missing_share = _add_list(fields, name, choice, cells[trains])
    fields.summaries[name] = summarise(name, choice.kind, choice.reason, keys, missing_share)


def _add_number(fields: FittedFields, name: str, cells: Cells) -> float:
    """Returns the share of training rows without a value, as the next two functions do."""
    values, is_text = read_numbers(cells, fields.data.staged.decimal(name))
    counts = cells[fields.data.trains].counts
    if name in fields.data.config.monotone and counts[is_text].sum() > counts[~np.isnan(values)].sum():
        row, value = cells.first(is_text)
        raise CellError(
            row,
            f"data.monotone needs numbers, and most cells here are text, such as '{value}'. Write ordered "
            "categories as numbers, or remove the column there.",
        )
    if counts[is_text].any() and not counts[~np.isnan(values)].any():
        row, value = cells.first(is_text)
        raise CellError(row, f"'{value}' is not a number, nor is any cell here. Check the column.")
    fields.numeric.append(NumericField(name=name, quantiles=quantiles_of(values, counts)))
    return float(counts[np.isnan(values)].sum() / counts.sum())


def _add_time_parts(fields: FittedFields, name: str, cells: Cells, parts: tuple[str, ...]) -> float:
    data = fields.data
    formats = {part: data.times[name].for_part(part) for part in ("hour", *parts)}
    seconds = {known: data.staged.seconds(name, known)[data.trains] for known in set(formats.values())}
    if (missing := np.isnan(seconds[formats["hour"]])).all():
        raise unreadable_times(cells)
    for part in parts:
        if np.count_nonzero((keys := time_part(seconds[formats[part]], part)).counts) > 1:
            field = f"{name}.{part}"
            while field in (*data.staged.columns, *data.config.crosses, *data.config.histories):
                field += "_"
            fields.add_categorical(field, (FieldInput(column=name, part=part),), keys)
    return float(missing.mean())


def _add_list(fields: FittedFields, name: str, choice: KindChoice, training: Cells) -> float:
    own = fields.data.config.columns.get(name, DEFAULT_COLUMN)
    entries = split_entries(training.values, as_separators(choice.separator), weighted=choice.weighted)
    counts = entries.counts(training.counts)
    if own.target:
        fields.history_entries[own.target].append((entries.keys.values, counts))
    else:
        fields.fit_vocabulary(name, entries.keys.values, counts)
    lengths = entries.lengths[training.codes]
    usual = int(np.quantile(lengths, 0.999, method="higher"))
    length = own.length or max(1, min(usual, _LONGEST_BY_DEFAULT[choice.kind]))
    if own.length is None and (cut := int((lengths > length).sum())):
        fields.warnings.append(
            f"{cut:,} training rows have more than {length} entries in '{name}' and keep the "
            f"{'last' if own.target else 'first'} {length}. Set its length in data.columns."
        )
    weight_unit = None
    if choice.weighted:
        sizes = np.abs(entries.weights[training.counts[entries.owners] > 0])
        weight_unit = float(np.median(sizes)) if len(sizes) else 1.0
    fields.separators[name] = choice.separator
    fields.sequences.append(
        SequenceField(
            name=name,
            kind="history" if own.target else "multi",
            vocabulary=own.target or name,
            length=length,
            target=own.target,
            weight_unit=weight_unit,
        )
    )
    return float((lengths == 0).mean())


def _add_vector(fields: FittedFields, name: str, choice: KindChoice) -> None:
    """Works a batch at a time, since the text of all vectors may not fit in memory."""
    staged, trains = fields.data.staged, fields.data.trains
    size = usual_size(staged.head(name))
    if padded := choice.padded or declared_kinds([name]).get(name) == "vector":  # as RecBole pads its lists
        pieces = (batch.columns[name][trains[batch.span]].compacted() for batch in staged.batches)
        most = _LONGEST_BY_DEFAULT["multi"] if choice.padded else MOST_COLUMNS
        size = min(max(longest_size(cells.values) for cells in pieces), most)
    if not size:
        raise CellError(0, "a vector is a list of numbers, such as [0.1, 0.2], and there is none here.")
    step = -(-int(trains.sum()) // _MOST_VECTOR_ROWS)
    counts, sums, squares = np.zeros((3, size))
    rows = missing = 0
    for batch in staged.batches:
        cells = batch.columns[name][trains[batch.span]][::step].compacted()
        vectors = (
            read_vectors(cells.values, size, padded=padded).values[cells.codes].astype(float)
        )  # [N,size]
        known = ~np.isnan(vectors)
        counts += known.sum(0)
        sums += np.nansum(vectors, 0)
        squares += np.nansum(vectors**2, 0)
        rows, missing = rows + len(cells), missing + int((~known.any(1)).sum())
    means = sums / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - means**2, 0))
    spreads[spreads <= 1e-6 * np.abs(means)] = 1  # constant, up to rounding
    fields.vectors.append(
        VectorField(name=name, means=tuple(means.tolist()), spreads=tuple(spreads.tolist()), padded=padded)
    )
    distinct = min(max(len(batch.columns[name].values) for batch in staged.batches), int(trains.sum()))
    reason = f"{choice.reason}; {size} numbers each"
    fields.summaries[name] = ColumnSummary(
        name=name, kind="vector", reason=reason, distinct=distinct, missing_share=missing / rows
    )
