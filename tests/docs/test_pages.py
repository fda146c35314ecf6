"""Each page's commands and Python run from top to bottom, on simulated files and with small budgets."""

import argparse
import re
import runpy
import sys
import tomllib
import types
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import typer

import autoctr
from autoctr import cli
from autoctr.config.document import parse_assignment
from autoctr.config.json_schema import config_schema
from autoctr.config.plan import DataPlan
from autoctr.space.load import load_space
from autoctr.space.settings import SearchConfig
from tests.docs.pages import PAGES, ROOT, blocks, inline_code, words_of

COMMANDS = typer.main.get_command(cli.app).commands
SHELLS = ("sh", "console")
SHORT_ABLATION = ["--set", "train.epochs=1", "--time", "0.5s"]
SHORT_SEARCH = {"train.epochs": 1, "search.finalists": 1, "search.seeds": 1}


def simulated_log(rows, first_day=0):
    random = np.random.default_rng(first_day)
    user, item, site, device = (random.integers(count, size=rows) for count in (40, 20, 6, 3))
    price = random.normal(size=rows)
    seconds = 86_400 * first_day + np.sort(random.integers(7 * 86_400, size=rows))
    return pd.DataFrame(
        {
            "time": (np.datetime64("2024-05-01T00:00:00") + seconds).astype(str),
            "user": [f"u{n}" for n in user],
            "item": [f"i{n}" for n in item],
            "site": [f"s{n}" for n in site],
            "device": np.array(["phone", "tablet", "desk"])[device],
            "price": price.round(2),
            "click": (random.logistic(size=rows) < site % 2 * 2 + price - 1.5).astype(int),
        }
    )


def with_overrides(arguments, added):
    given = arguments.get("overrides") or ()
    if isinstance(given, dict):
        return arguments | {"overrides": given | added}
    return arguments | {"overrides": [*given, *(f"{key}={value}" for key, value in added.items())]}


@pytest.fixture(autouse=True)
def reader(tmp_path, monkeypatch):
    """A reader's folder, and searches that end at once. The commands call these same functions."""
    monkeypatch.chdir(tmp_path)
    simulated_log(1200).to_csv("clicks.csv", index=False)
    simulated_log(300, first_day=7).to_csv("tomorrow.csv", index=False)
    pd.DataFrame({"user": [f"u{n}" for n in range(40)], "plan": ["free", "paid"] * 20}).to_csv("users.csv")
    pd.DataFrame({"id": [f"i{n}" for n in range(20)], "brand": list("abcd") * 5}).to_csv("items.csv")
    Path("best.yaml").write_text(
        "{data: {path: clicks.csv, label: click}, model: dcn_v3, train: {epochs: 1}}"
    )
    for folder in ("examples", "search_spaces"):
        Path(folder).symlink_to(ROOT / folder)
    search = autoctr.search

    def short_search(space="auto", data=None, **arguments):
        is_simulated = data is None and load_space(space).data.path is None
        arguments = with_overrides(
            arguments, SHORT_SEARCH | ({"data.simulated_rows": 1200} if is_simulated else {})
        )
        return search(space, data, **arguments | {"trials": 2})

    monkeypatch.setattr(autoctr, "search", short_search)


def provide_earlier_results(code):
    """What a page takes for granted, unless this code is about to make it."""
    if re.search(r"(?<!--study )(?<!study=\")studies/clicks", code) and not Path("studies/clicks").exists():
        autoctr.search("auto", "clicks.csv", label="click", study="studies/clicks")
    if re.search(r"(?<!-o)(?<!--output)[ \"]model(\"\)| |$)", code) and not Path("model").exists():
        autoctr.train("best.yaml", output="model")


class ParsedError(Exception):
    """Stops a benchmark once it has accepted its arguments."""


def parse(words):
    if words[0] == "autoctr":
        return COMMANDS[words[1]].make_context(words[1], words[2:]).params
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ParsedError):
        parse_args = argparse.ArgumentParser.parse_args

        def parse_and_stop(parser):
            raise ParsedError(parse_args(parser, words[3:]))

        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        patch.delitem(sys.modules, words[2], raising=False)
        runpy.run_module(words[2], run_name="__main__")
    return None


def run_autoctr(words):
    given = parse(words)
    for data in given.get("data") or ():
        if not Path(data).exists():
            simulated_log(1200).rename(columns={"click": (given["label"] or ["click"])[0]}).to_csv(
                data, index=False
            )
    provide_earlier_results(" ".join(words))
    with pytest.raises(SystemExit) as ending:
        cli.main(words[1:] + (SHORT_ABLATION if words[1] == "ablate" and not given["only_list"] else []))
    assert not ending.value.code, words


def run_command(words, parse_only):
    match words:
        case ["autoctr", "dashboard", *_] | ["python", "-m", _, *_]:
            parse(words)  # these serve for ever, or need outside data
        case ["autoctr", *_]:
            (parse if parse_only else run_autoctr)(words)
        case ["python", script, *arguments]:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sys, "argv", [script, *arguments])
                runpy.run_path(script, run_name="__main__")
        case ["pip", "install", *targets] | ["uv", "pip", "install", *targets]:  # see tests/package
            folder = ROOT / "scorer" if "./scorer" in targets[0] else ROOT
            extras = tomllib.loads((folder / "pyproject.toml").read_text())["project"][
                "optional-dependencies"
            ]
            assert set(re.findall(r"\w+", " ".join(re.findall(r"\[.*?\]", " ".join(targets))))) <= set(extras)
        case ["pytest", *_]:
            assert " ".join(words) in (ROOT / ".ci" / "run").read_text()
        case _:
            assert parse_only, f"no test runs {words}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page != "tutorial.md"])  # that has its own test
def test_blocks_run(page, monkeypatch):
    program = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", program)
    program.autoctr, program.frame, program.new_rows = (
        autoctr,
        *map(pd.read_csv, ("clicks.csv", "tomorrow.csv")),
    )
    for block in blocks(page):
        assert block.language in (*SHELLS, "python", "yaml", "sql", "json", "text"), block
        if block.language in SHELLS:
            for words in block.commands():
                run_command(words, block.parse_only)
        elif block.language == "python":
            code = compile(block.code, page, "exec")
            if not block.parse_only:
                provide_earlier_results(block.code)
                exec(code, vars(program))
        elif named := re.match(r"# (\w+\.yaml)\b", block.code):
            Path(named[1]).write_text(block.code, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_exist(page):
    for code in inline_code(page):
        if re.match(r"(\./run )?python -m benchmarks", code):
            parse(words_of(code))
        elif named := re.match(r"autoctr (\w+)", code):
            flags = {flag for parameter in COMMANDS[named[1]].params for flag in parameter.opts}
            assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", code)) <= {*flags, "--help"}, code
        elif named := re.match(r"autoctr\.(\w+)(\(|$)", code):
            assert named[1] in (*autoctr.__all__, "__all__"), code


def test_every_command_flag_and_public_name_is_documented():
    text = "\n".join(PAGES.values())
    names = [f"autoctr {name}" for name in COMMANDS]
    flags = [
        one.opts for command in COMMANDS.values() for one in command.params if one.opts[0].startswith("-")
    ]
    assert not [name for name in names if name not in text]
    assert not [
        spellings for spellings in flags if not any(re.search(rf"{one}\b", text) for one in spellings)
    ]
    assert not [name for name in autoctr.__all__ if f"`{name}" not in PAGES["reference.md"]]


def keys_of(schema):
    if isinstance(schema, list):
        return set().union(*map(keys_of, schema))
    if isinstance(schema, dict):
        return set(schema.get("properties", ())) | keys_of(list(schema.values()))
    return set()


def test_every_key_is_documented():
    code = [one for page in PAGES for one in inline_code(page)]
    code += [block.code for page in PAGES for block in blocks(page) if block.language == "yaml"]
    named = set(re.findall(r"\w+", " ".join(code)))
    written_by_autoctr = keys_of(DataPlan.model_json_schema())
    assert not keys_of([config_schema(), SearchConfig.model_json_schema()]) - written_by_autoctr - named


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_one_line_lets_dcn_family_draw_cooccurrence():
    (words,) = [
        one for block in blocks("features.md") if "dcn_family" in block.code for one in block.commands()
    ]
    spaces = load_space("dcn_family"), load_space("dcn_family", [parse_assignment(words[-1])])
    random = Random(0)
    plain, added = (
        {"cooccurrence" in one.sample(random).config.model.model_extra for _ in range(8)} for one in spaces
    )
    assert (plain, added) == ({False}, {False, True})
