"""The project as users get it: built, and installed away from the checkout."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import autoctr
from autoctr.config.presets import preset_names
from tests.logs import simulated_frame

ROOT = Path(__file__).parents[2]
# Dependencies come from the environment of the tests, so nothing is downloaded.
INSTALL = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-compile",
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(package):
    files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package).as_posix(): path.read_bytes() for path in files}


@pytest.mark.slow
def test_a_wheel_and_a_git_url_give_the_whole_package_and_it_runs(tmp_path):
    # This builds the sdist, and then the wheel from it.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    run(*INSTALL, "--target", tmp_path / "wheel", *tmp_path.glob("*.whl"))

    repository = tmp_path / "repository"
    git = [
        "git",
        "-C",
        repository,
        "--work-tree",
        ROOT,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@invalid",
    ]
    run("git", "init", repository)
    run(*git, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    run(*INSTALL, "--target", tmp_path / "git", f"git+{repository.as_uri()}")

    spaces = {f"search_spaces/{name}": content for name, content in contents(ROOT / "search_spaces").items()}
    for installed in ("wheel", "git"):
        assert contents(tmp_path / installed / "autoctr") == contents(ROOT / "autoctr") | spaces

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "wheel")}}
    found = run(sys.executable, "-c", "import autoctr; print(autoctr.__file__)", **elsewhere)
    assert Path(found.strip()).is_relative_to(tmp_path)
    command = tmp_path / "wheel" / "bin" / "autoctr"
    assert tuple(json.loads(run(command, "models", "--json", **elsewhere))["models"]) == preset_names()
    simulated_frame().to_csv(tmp_path / "clicks.csv", index=False)
    search = "search --space search_spaces/trees.yaml --data clicks.csv --trials 2 --study study --json"
    short = "--set search.baselines=[] --set search.seeds=1"  # a network would compile its kernels again
    result = json.loads(run(command, *search.split(), *short.split(), **elsewhere))
    assert result["test"]["auc"] > 0.7 and not [one for one in result["warnings"] if "report" in one]
    assert autoctr.load(tmp_path / "study" / "best").metrics["test"] == result["test"]


@pytest.mark.slow
def test_every_imported_library_is_declared():
    def normal(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-").replace(".", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [listed for name, listed in project["optional-dependencies"].items() if name != "dev"]
    declared = {normal(one) for listed in (project["dependencies"], *extras) for one in listed}
    declared |= {"autoctr", "distributed", "pydantic-core"}  # pinned by dask and by pydantic
    declared.add("pandas")  # only for Parquet columns of its own types, where the error says to install it
    imported = set()
    for path in ROOT.glob("autoctr/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
                )
                imported |= {name.partition(".")[0] for name in names}
    owners = packages_distributions()
    libraries = imported - sys.stdlib_module_names
    assert not [name for name in libraries if declared.isdisjoint(map(normal, [name, *owners.get(name, [])]))]


@pytest.mark.parametrize("arguments", [["--help"], ["search", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "autoctr", *arguments], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "Usage: autoctr" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "torch", "optuna", "pyarrow", "sklearn", "rich", "ruamel", "duckdb"}


def test_every_public_name_can_be_imported():
    assert [getattr(autoctr, name).__name__ for name in dir(autoctr)] == sorted(autoctr.__all__)
    assert not hasattr(autoctr, "serach")


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("safetensors", "0.5.0"),
        ("sqlalchemy", "2.0.0"),
        ("pyarrow", "18.0.0"),
        ("xgboost", "3.4.0"),
        ("optuna", "5.9.0"),
    ],
)
def test_versions_known_to_fail_or_likely_to_are_not_allowed(name, broken):
    assert broken not in requirements()[name].specifier


def test_an_installed_gpu_build_of_xgboost_satisfies_the_requirement():
    assert "xgboost-cpu" not in requirements() and requirements()["xgboost"].marker is None


def requirements():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {one.name: one for one in map(Requirement, listed)}
