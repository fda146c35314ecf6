import shutil

import pyarrow as pa
import pyarrow.dataset
import pytest

from autoctr.config.data import DataConfig
from autoctr.config.reading import Reading
from autoctr.data.dataset import load_dataset
from autoctr.data.fingerprint import content_digest
from autoctr.data.readers.source import Source
from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, decoded, kinds, load, read_all, sample_columns, save
from tests.data.readers.reading import cells, opened

COLUMNS = {
    "site": [f"s{n % 3}" for n in range(400)],
    "click": [n % 2 for n in range(400)],
    "dt": [f"2024-05-{1 + n // 40:02}" for n in range(400)],
    "country": [["de", "fr"][n // 20 % 2] for n in range(400)],
}


def partitioned(folder, columns=COLUMNS, by=("dt", "country"), form="parquet"):
    pyarrow.dataset.write_dataset(
        pa.table(columns), folder, format=form, partitioning=list(by), partitioning_flavor="hive"
    )
    return folder


@pytest.mark.parametrize("form", ["parquet", "csv", "feather"])
@pytest.mark.parametrize("pattern", ["", "/*/*/part-*"])
def test_a_partitioned_folder_is_the_table_that_was_written(tmp_path, form, pattern):
    dataset = load_dataset(DataConfig(path=f"{partitioned(tmp_path / 'log', form=form)}{pattern}"))
    assert_same_dataset(dataset, load(tmp_path, COLUMNS))
    assert kinds(dataset)["country"] == "categorical"
    assert "'dt'" in dataset.summary.split


def test_partition_values_are_unescaped_and_may_be_missing(tmp_path):
    folder = partitioned(tmp_path / "run=7", {"n": [1, 2, 3], "place": ["a/b c", None, "007"]}, ["place"])
    found = cells(opened(folder))
    assert list(found) == ["n", "place"]
    assert dict(zip(*found.values(), strict=True)) == {"1": "a/b c", "2": "", "3": "007"}


def test_a_lone_part_is_scored_with_a_warning(tmp_path):
    dataset = load_dataset(DataConfig(path=str(partitioned(tmp_path / "log"))))
    [part] = (tmp_path / "log/dt=2024-05-02/country=fr").iterdir()
    moved = shutil.copy(part, tmp_path)
    for path, country, words in ((part, "fr", "taken from the names"), (moved, None, "read as empty")):
        assert decoded(dataset, "country", read_all(dataset.encoder, path)) == [country] * 20
        list(stream := dataset.encoder.read(path))
        assert any(f"'country' is {words}" in warning for warning in stream.warnings)


def test_the_fingerprint_follows_partition_values_but_not_the_folder(tmp_path):
    def fingerprint(folder):
        return load_dataset(DataConfig(path=str(folder))).fingerprint

    folder = partitioned(tmp_path / "log")
    before, digest = fingerprint(folder), content_digest(Source(folder, Reading()), ())
    folder = folder.rename(tmp_path / "copy=1")
    assert fingerprint(folder) == before
    (folder / "dt=2024-05-10/country=fr").rename(folder / "dt=2024-05-10/country=it")
    assert fingerprint(folder) != before
    assert content_digest(Source(folder, Reading()), ()) == digest  # which the first release's studies stored


def test_a_list_of_paths_is_one_log_in_the_order_given(tmp_path):
    columns = sample_columns()
    paths = [
        save(tmp_path, {name: column[:120] for name, column in columns.items()}, "z.csv"),
        save(tmp_path, {name: column[120:] for name, column in reversed(columns.items())}, "more/a.csv"),
    ]
    dataset = load_dataset(DataConfig(path=[paths[0], str(tmp_path / "more")]))
    assert_same_dataset(dataset, load(tmp_path, columns))
    with pytest.raises(AutoCTRError, match=r"a\.csv is given twice"):
        load_dataset(DataConfig(path=[*paths, str(tmp_path / "more")]))
