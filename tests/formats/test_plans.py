"""A config that was exported without a plan reads its log as the release that exported it did."""

from pathlib import Path

import pytest

from autoctr.config.config import build_config, load_config
from autoctr.config.data import DataConfig
from autoctr.config.defaults import present_defaults
from autoctr.config.document import parse_assignment
from autoctr.data.dataset import load_dataset
from autoctr.migrations.releases import defaults_of
from autoctr.space.load import load_data_section
from tests.data.logs import save

ROWS = range(3000)
COLUMNS = {
    "f1": [1 + int(60 * (n / 3000) ** 6) for n in ROWS],
    "x": [f"[0.{n % 7}, 1.5]" for n in ROWS],
    "build": [("2.1", "2.10", "3.5")[n % 3] for n in ROWS],
    "tags": [f"a{n % 3}:0.5|b{n % 5}:2" for n in ROWS],
    "signup": [f"2020-01-{1 + n * 7 % 28:02} {n % 24:02}:{n % 59:02}:00" for n in ROWS],
    "shown": [f"2024-05-{1 + n // 120:02} {n // 5 % 24:02}:00:00" for n in ROWS],
    "bought": [int(n % 11 < 3) for n in ROWS],
    "click": [int(n % 11 < 3) for n in ROWS],
}
# What each release computed for these columns: fingerprint, fields, and the sum of the validation rows' ids.
RELEASED = {
    1: (
        "2f0809f02e893d1d",
        "signup.hour shown.hour shown.weekday shown.weekend bought / f1 build / x tags / ",
        8168,
    ),
    2: (
        "bfd06abeb14eafae",
        "f1 build signup.hour shown.hour shown.weekday shown.weekend bought / f1 / tags / x",
        11608,
    ),
}


def seen(dataset):
    schema = dataset.schema
    kinds = schema.categorical, schema.numeric, schema.sequences, schema.vectors
    return " / ".join(" ".join(one.name for one in kind) for kind in kinds), int(dataset.valid.ids.sum())


@pytest.mark.parametrize("version", RELEASED)
def test_it_gets_the_fields_and_rows_that_it_had_and_is_exported_with_them(version, tmp_path):
    data = {"path": str(save(tmp_path, COLUMNS)), "fingerprint": RELEASED[version][0]}
    config = build_config({"version": version, "data": data, "model": "lr"})
    dataset = load_dataset(config.data)
    assert dataset.schema.model_age is None
    assert seen(dataset) == RELEASED[version][1:] and "fingerprint" not in str(dataset.summary.warnings)
    (tmp_path / "again.yaml").write_text(
        config.model_copy(update={"data": dataset.pinned(config.data)}).to_yaml()
    )
    assert load_dataset(load_config(tmp_path / "again.yaml").data).fingerprint == dataset.fingerprint


def test_it_is_inspected_as_it_is_trained_unless_its_plan_is_discarded(tmp_path):
    path, file = save(tmp_path, COLUMNS), tmp_path / "old.yaml"
    file.write_text(
        f"version: 1\nmodel: lr\ndata: {{path: {Path(path).name}, fingerprint: {RELEASED[1][0]}}}"
    )
    assert seen(load_dataset(load_data_section(str(file), []))) == RELEASED[1][1:]
    discarded = load_config(file, [parse_assignment("data.plan=null")])
    assert load_dataset(discarded.data).plan == load_dataset(DataConfig(path=path)).plan


def test_format_1_keeps_the_rows_that_it_read_between_stray_quotes(tmp_path):
    queries = [{5: '"red shoes', 25: 'tv 55"'}.get(n, f"q{n % 9}") for n in range(300)]
    path = tmp_path / "log.tsv"
    path.write_bytes(("query\tclick\n" + "".join(f"{q}\t{n % 2}\n" for n, q in enumerate(queries))).encode())
    old = build_config(
        {"version": 1, "data": {"path": path, "fingerprint": "7cef3fbb38614d72"}, "model": "lr"}
    )
    rows = [sum(load_dataset(one).summary.rows.values()) for one in (old.data, DataConfig(path=path))]
    assert rows == [280, 300]


def test_on_other_rows_it_gets_todays_rules(tmp_path):
    path = save(tmp_path, {name: values[:2000] for name, values in COLUMNS.items()})
    old = build_config({"version": 2, "data": {"path": path, "fingerprint": RELEASED[2][0]}, "model": "lr"})
    assert load_dataset(old.data).plan == load_dataset(DataConfig(path=path)).plan


def test_every_type_whose_defaults_were_stored_still_has_its_name():
    assert defaults_of(2).keys() <= present_defaults().keys()
