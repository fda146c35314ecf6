import pytest

from autoctr.config.config import build_config, load_config
from autoctr.config.document import parse_assignment
from autoctr.config.joins import Join
from autoctr.errors import AutoCTRError


@pytest.mark.parametrize(
    ("text", "path", "key", "table_key"),
    [
        ("users.csv:user_id", "users.csv", ("user_id",), ()),
        (r"C:\data\users.csv:user id", r"C:\data\users.csv", ("user id",), ()),
        ("dt=2024-05-01T10:00/ads:ad_id=id", "dt=2024-05-01T10:00/ads", ("ad_id",), ("id",)),
        ("stock.csv:shop, item=sku", "stock.csv", ("shop", "item"), ("shop", "sku")),
        ("ml.user:user_id:token", "ml.user", ("user_id",), ()),
        (r"C:\sessions.csv:token", r"C:\sessions.csv", ("token",), ()),
    ],
)
def test_file_and_key(text, path, key, table_key):
    assert Join.model_validate(text) == Join(path=path, key=key, table_key=table_key)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("users.csv", "FILE:KEY"),
        (r"C:\users.csv", "FILE:KEY"),
        ("users.csv:a,", "name of a column"),
        ({"path": "u.csv"}, "joins.0.key: this key is required"),
        ({"path": "u.csv", "key": ["a", "b"], "table_key": "c"}, "one column for each"),
        ({"path": "u.csv", "key": "a", "date_format": "day_first"}, "data.date_format"),
    ],
)
def test_mistakes(entry, message):
    with pytest.raises(AutoCTRError, match=message):
        build_config({"data": {"joins": [entry]}, "model": "lr"})


def test_paths_count_from_the_config_and_survive_its_export(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "{model: lr, data: {path: log.csv, joins: [users.csv:user=id, {path: [a.csv, b.csv], key: item}]}}"
    )
    config = load_config(tmp_path / "a.yaml", [parse_assignment("data.joins.0.encoding=cp1252")])
    users, items = config.data.joins
    assert (users.path, users.table_key, users.encoding) == (str(tmp_path / "users.csv"), ("id",), "cp1252")
    assert items.path == (str(tmp_path / "a.csv"), str(tmp_path / "b.csv"))
    (tmp_path / "b.yaml").write_text(config.to_yaml())
    assert load_config(tmp_path / "b.yaml").data == config.data
