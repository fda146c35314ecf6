"""Small simulated logs, and ways to look at what was made of them."""

import csv
import io

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.schema import Rows


def sample_columns(rows=200):
    rng = np.random.default_rng(0)
    return {
        "user": [f"u{n}" for n in rng.integers(0, 20, rows)],
        "item_id": rng.integers(0, 15, rows).tolist(),
        "price": np.round(rng.lognormal(5, 2, rows), 2).tolist(),
        "click": (rng.random(rows) < 0.4).astype(int).tolist(),
    }


def as_text(columns, separator=",", **dialect):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", **dialect)
    writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def save(folder, content, name="log.csv"):
    """`content` is bytes, text, a list of lines or a dict of columns."""
    if isinstance(content, dict):
        content = as_text(content)
    if isinstance(content, list):
        content = "\n".join(content) + "\n"
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def load(folder, content, name="log.csv", **settings):
    return load_dataset(DataConfig(path=save(folder, content, name), **settings))


def load_whole(folder, content, name="log.csv", **settings):
    """Every row trains, in file order, and every value gets an id."""
    path = save(folder, content, name)
    return load_dataset(
        DataConfig(path=path, valid=path, **{"min_count": 1, "find_copies": False, **settings})
    )


def read_all(encoder, source, **options):
    chunks = [vars(chunk.rows) for chunk in encoder.read(source, **options)]
    present = [name for name, array in chunks[0].items() if array is not None]
    return Rows(**{name: np.concatenate([chunk[name] for chunk in chunks]) for name in present})


def assert_same_rows(one, other):
    """Only a dataset's rows have times, requests, units and cutoffs."""
    for name, array in vars(one).items():
        if array is None and name in ("times", "requests", "units", "cutoffs", "unseen"):
            continue
        np.testing.assert_array_equal(array, getattr(other, name), err_msg=name)


def assert_same_dataset(one, other):
    assert one.schema == other.schema
    for part in ("train", "valid", "test"):
        assert_same_rows(getattr(one, part), getattr(other, part))


def kinds(dataset):
    return {column.name: column.kind for column in dataset.summary.columns}


def warnings(dataset):
    return "\n".join(dataset.summary.warnings)


def decoded(dataset, name, rows=None, as_keys=False):
    """A field's values as text (None if unknown), numbers or lists. By default, of the training rows."""
    schema, rows = dataset.schema, dataset.train if rows is None else rows

    def words(vocabulary):
        return [None, *dataset.encoder.vocabularies[vocabulary].values.to_pylist()]

    for position, field in enumerate(schema.numeric):
        if field.name == name and not as_keys:
            return rows.values[:, position].tolist()
    for position, field in enumerate(schema.categorical):
        if field.name == name:
            return np.array(words(field.vocabulary), object)[rows.ids[:, position]].tolist()
    start = 0
    for field in schema.sequences:
        if field.name == name:
            table = words(field.vocabulary)
            return [
                [table[n] for n in row if n >= 0] for row in rows.sequences[:, start : start + field.length]
            ]
        start += field.length
    raise KeyError(name)


def with_label(**columns):
    """The labels have no period, so that a column which has one does not give them away."""
    rows = len(next(iter(columns.values())))
    return {**columns, "click": [n.bit_count() % 2 for n in range(rows)]}
