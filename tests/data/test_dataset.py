import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from autoctr.config.data import DataConfig
from autoctr.data import dataset as module
from autoctr.data.dataset import dataset_folder, load_dataset
from autoctr.data.preprocessing.build import build
from autoctr.data.simulate import TRUE_PROBABILITY, write_simulated_log
from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, decoded, kinds, load, sample_columns, save, warnings


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_rows_are_mapped_read_only_and_the_summary_is_json(tmp_path):
    dataset = load(tmp_path, sample_columns())
    assert isinstance(dataset.train.ids, np.memmap)
    assert not dataset.train.ids.flags.writeable
    assert dataset.best_possible_auc is None
    assert json.loads(dataset.summary.model_dump_json())["rows"] == {"train": 160, "valid": 20, "test": 20}


def test_the_cache_goes_by_content_and_settings_and_not_by_path(tmp_path, cache, monkeypatch):
    columns = sample_columns()
    first = load(tmp_path, columns)
    with monkeypatch.context() as patch:
        patch.delattr(module, "build")
        moved = load(tmp_path, columns, "moved.csv", fingerprint=first.log_fingerprint)
    assert (moved.fingerprint, moved.summary.warnings) == (first.fingerprint, first.summary.warnings)
    assert moved.summary.source.endswith("moved.csv")
    assert load(tmp_path, columns, seed=1).fingerprint != first.fingerprint

    before = (tmp_path / "log.csv").stat()
    columns["click"] = [1 - click for click in columns["click"]]
    path = save(tmp_path, columns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = load_dataset(DataConfig(path=path, fingerprint=first.log_fingerprint))
    assert sum(changed.summary.positives.values()) == sum(columns["click"])
    assert "differ from those this config was exported with" in warnings(changed)


def test_a_table_is_cached_by_content_too():
    frame = pd.DataFrame(sample_columns())
    first = load_dataset(DataConfig(), table=frame).fingerprint
    assert load_dataset(DataConfig(), table=frame.copy()).fingerprint == first
    frame.loc[150, "user"] = "u19" if frame.loc[150, "user"] != "u19" else "u18"
    assert load_dataset(DataConfig(), table=frame).fingerprint != first


def test_a_failed_build_leaves_nothing_and_a_damaged_cache_is_rebuilt(tmp_path, cache):
    with pytest.raises(AutoCTRError):
        load(tmp_path, sample_columns(), columns={"user": "numeric"})
    assert not [path for path in cache.rglob("*") if path.is_file()]
    expected = np.array(load(tmp_path, sample_columns()).train.ids)
    for name in ("ids.npy", "dataset.json", "vocabularies.parquet"):
        (file,) = cache.rglob(name)
        file.write_bytes(file.read_bytes()[:200])
        np.testing.assert_array_equal(load(tmp_path, sample_columns()).train.ids, expected)


def test_builders_that_race_end_with_one_dataset(tmp_path, cache):
    config = DataConfig(path=save(tmp_path, sample_columns(5000)))
    with ThreadPoolExecutor(4) as pool:
        datasets = list(pool.map(load_dataset, [config] * 4))
    for dataset in datasets[1:]:
        assert_same_dataset(dataset, datasets[0])
    assert len(list(cache.rglob("ids.npy"))) == 1


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path, cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(AutoCTRError, match="AUTOCTR_CACHE"):
        load(tmp_path, sample_columns())


@pytest.mark.slow
def test_loading_needs_no_torch_and_writes_only_to_the_users_cache(tmp_path):
    path = save(
        tmp_path / "work", {**sample_columns(), "ts": pd.date_range("2024-01-01", periods=200, freq="h")}
    )
    script = (
        "import sys; from autoctr.data.dataset import *; "
        "print(load_dataset(DataConfig(path=sys.argv[1])).train.ids[:, -3].tolist(), 'torch' in sys.modules)"
    )
    environment = {
        **os.environ,
        "AUTOCTR_CACHE": "",
        "XDG_CACHE_HOME": str(tmp_path),
        "TZ": "America/New_York",
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", script, path], cwd=tmp_path / "work", env=environment
    )
    assert (
        printed.decode().strip() == f"{load_dataset(DataConfig(path=path)).train.ids[:, -3].tolist()} False"
    )
    assert [file.name for file in (tmp_path / "work").iterdir()] == ["log.csv"]
    assert list((tmp_path / "autoctr").rglob("ids.npy"))


def test_the_simulated_log_says_so_and_hides_its_probabilities(tmp_path):
    dataset = load_dataset(DataConfig(simulated_rows=3000, seed=2))
    assert "simulated" in dataset.summary.source
    assert TRUE_PROBABILITY not in kinds(dataset)
    write_simulated_log(tmp_path / "log.parquet", 3000, 2)
    assert pq.read_metadata(tmp_path / "log.parquet").num_rows == sum(dataset.summary.rows.values())
    exposed = load_dataset(DataConfig(path=tmp_path / "log.parquet", seed=2))
    truth = decoded(exposed, TRUE_PROBABILITY, exposed.test)
    assert dataset.best_possible_auc == pytest.approx(roc_auc_score(dataset.test.labels, truth))


def test_tables_make_the_same_keys_idle_as_paths_do():
    frame = pd.DataFrame(sample_columns())
    with pytest.raises(AutoCTRError, match=r"data\.valid_share has no effect"):
        load_dataset(DataConfig(valid_share=0.3), table=frame, valid=frame)
    with pytest.raises(AutoCTRError, match="without training rows"):
        load_dataset(DataConfig(), valid=frame)


def test_a_cached_array_with_zeroed_bytes_is_built_again(tmp_path):
    first = load(tmp_path, sample_columns(2000))
    expected, file = np.array(first.train.ids), dataset_folder(first.fingerprint) / "ids.npy"
    file.write_bytes(file.read_bytes()[:1000] + bytes(8000) + file.read_bytes()[9000:])
    np.testing.assert_array_equal(load(tmp_path, sample_columns(2000)).train.ids, expected)


def test_a_log_that_is_replaced_after_it_was_hashed_is_read_again(tmp_path, monkeypatch):
    def replace_and_build(*arguments):
        save(tmp_path, sample_columns(410))
        return build(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("autoctr.data.dataset.build", replace_and_build)
        assert sum(load(tmp_path, sample_columns(310)).summary.rows.values()) == 410
    assert sum(load(tmp_path, sample_columns(310)).summary.rows.values()) == 310
