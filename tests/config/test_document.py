import pytest

from autoctr.config.document import MAX_BYTES, dump_yaml, merge, parse_assignment, parse_yaml, read_document
from autoctr.errors import AutoCTRError


def read(text):
    return parse_yaml(text, lambda line: f"line {line}")


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("1.0e3", 1000.0), ("no", "no"), ("on", "on"), ("007", "007"), ("1:30", "1:30"),
     ("2024-01-01", "2024-01-01"), ("true", True), ("~", None), ("0", 0), ("1_000", 1000)],
)  # fmt: skip
def test_scalars_mean_what_was_typed(text, value):
    found = read(f"key: {text}")["key"]
    assert found == value and type(found) is type(value)
    assert read(dump_yaml({"key": value})) == {"key": value}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is already set at line 1"),
        ("a: 1\n\tb: 2", "line 2: not valid YAML"),
        ("a: *missing", "line 1: not valid YAML"),
        ("a: !!python/name:print ''", "not valid YAML"),
        ("a: " + "[" * 5000, "nested over"),
        ("a: &a [*a]", "aliases expand"),
        ("? [1]\n: 2", "plain name"),
    ],
)
def test_bad_yaml_is_refused_with_its_line(text, message):
    with pytest.raises(AutoCTRError, match=message):
        read(text)


def test_aliases_cannot_multiply_without_limit():
    lines = ["l0: &l0 [1, 1]"] + [f"l{i}: &l{i} [{', '.join([f'*l{i - 1}'] * 9)}]" for i in range(1, 12)]
    with pytest.raises(AutoCTRError, match="aliases expand"):
        read("\n".join(lines))


def test_files_as_editors_save_them(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes(b"\xef\xbb\xbfa: 1\r\n\r\nb: 2\r\n")
    assert read_document(path) == {"a": 1, "b": 2}
    for content, message in [
        ("a: 1".encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_BYTES + 1), "larger"),
        (b"", "expected"),
    ]:
        path.write_bytes(content)
        with pytest.raises(AutoCTRError, match=message):
            read_document(path)


def test_merge_keys_keep_their_origins():
    merged = read("a: &a {x: 1, y: 2}\nb:\n  <<: *a\n  y: 3")["b"]
    assert merged == {"x": 1, "y": 3}
    assert merged.origins == {"x": "line 1", "y": "line 4"}


def test_merge_replaces_a_different_block_and_reaches_into_lists():
    assert merge({"block": "mlp", "width": 3}, {"depth": 1}) == {"block": "mlp", "width": 3, "depth": 1}
    assert merge({"block": "mlp", "width": 3}, {"block": "fm"}) == {"block": "fm"}
    assert merge([{"a": 1}, {"b": 2}], {"1": {"b": 5}}) == [{"a": 1}, {"b": 5}]


def test_assignments():
    assert parse_assignment("a.b=[1, x]") == {"a": {"b": [1, "x"]}}
    assert parse_assignment("data.separator=|") == {"data": {"separator": "|"}}
    assert parse_assignment("data.date_format=%d/%m/%Y") == {"data": {"date_format": "%d/%m/%Y"}}
    with pytest.raises(AutoCTRError, match="expected key=value"):
        parse_assignment("depth")
