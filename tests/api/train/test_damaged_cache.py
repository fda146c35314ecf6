import shutil

import numpy as np
import pytest

import autoctr
from autoctr.data.store import RowWriter
from tests.api.train.days import DATA, day

LOG = day(0, 400)
CONFIG = {
    "data": DATA,
    "model": {"kind": "gbdt", "statistics": {"pairs": 2}, "rounds": 3, "min_child_weight": 1},
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.slow
def test_any_file_of_the_cache_is_built_again(cache):
    expected = autoctr.train(CONFIG, LOG).predict(LOG)
    files = {file: file.read_bytes() for file in cache.glob("*-v*/**/*") if file.is_file()}
    assert len(files) >= 13
    for number, (file, whole) in enumerate(sorted(files.items())):
        file.write_bytes(whole[:-3]) if number % 3 else file.unlink()
        np.testing.assert_array_equal(autoctr.train(CONFIG, LOG).predict(LOG), expected)
        assert "cutoffs" in file.parent.name or file.read_bytes() == whole  # only counting reads those


def test_what_a_kill_during_encoding_leaves_is_not_used(cache, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # a copy of the cache at the moment before any row is written
        write = RowWriter.write

        def copying(self, positions, rows):
            write(self, positions[:1], rows[:1])
            shutil.copytree(cache, tmp_path / "killed")
            write(self, positions, rows)

        patch.setattr(RowWriter, "write", copying)
        expected = autoctr.train(CONFIG, LOG).predict(LOG)
    assert list((tmp_path / "killed").rglob("ids.npy"))
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "killed"))
    np.testing.assert_array_equal(autoctr.train(CONFIG, LOG).predict(LOG), expected)
