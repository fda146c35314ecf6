"""Rules about names that hold across the whole source. import-linter checks the direction of imports."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "autoctr"
NAMED_TUPLE_METHODS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}


@pytest.fixture(scope="module")
def nodes():
    """Every syntax node of the source, with the path of its file."""
    trees = {path.relative_to(SOURCE): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}
    return [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]


def package_of(path):
    return path.parts[0].removesuffix(".py")


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_METHODS


def private_uses(nodes):
    """Private names imported from another package, and private attributes that only others define."""
    owners = defaultdict(set)
    for path, node in nodes:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name, ctx=ast.Store())
            ):
                owners[name].add(package_of(path))
    for path, node in nodes:
        match node:
            case ast.ImportFrom(module=str(module)) if module.startswith("autoctr"):
                if module.split(".")[1:2] != [package_of(path)]:
                    yield from (f"{path}: {one.name}" for one in node.names if is_private(one.name))
            case ast.Attribute(attr=name) if is_private(name):
                if owners[name] and package_of(path) not in owners[name]:
                    yield f"{path}: {name}"


@pytest.mark.slow
def test_no_package_uses_the_private_names_of_another(nodes):
    assert list(private_uses(nodes)) == []


def test_the_check_finds_imports_and_attributes():
    files = {
        Path("a/owner.py"): "_LIMIT = 1\ndef start(self): self._model = None",
        Path("a/sibling.py"): "from autoctr.a.owner import _LIMIT\nbundle._model",
        Path("b.py"): "from autoctr.a.owner import _LIMIT\nbundle._model = None",
    }
    found = private_uses([(path, node) for path, text in files.items() for node in ast.walk(ast.parse(text))])
    assert list(found) == ["b.py: _LIMIT", "b.py: _model"]


def test_no_two_public_classes_share_a_name(nodes):
    homes = defaultdict(list)
    for path, node in nodes:
        if isinstance(node, ast.ClassDef) and not is_private(node.name):
            homes[node.name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
