import os
import shutil
from unittest.mock import patch

import pytest
from playwright.sync_api import sync_playwright

import autoctr
from autoctr.api.report import write_report
from autoctr.config.config import build_config
from autoctr.report.analysis.hyperparameters import FEWEST_TRIALS
from tests.report.studies import FRAME, SPACE


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A finished study with every kind of figure. Tests that change it take `study`.

    Its baselines are single stumps, so that a network wins by far on any processor.
    """
    folder = tmp_path_factory.mktemp("report") / "<i>study"
    stump = build_config({"model": {"kind": "gbdt", "rounds": 1, "max_depth": 1}})
    with (
        patch("autoctr.study.baselines.baseline_config", return_value=stump),
        patch("optuna.Trial.should_prune", lambda trial: trial.number >= FEWEST_TRIALS),
    ):
        result = autoctr.search(SPACE, FRAME, label="click", study=folder, trials=10)
    assert result.winner.valid["auc"] > max(one.valid["auc"] for one in result.baselines) + 0.04
    write_report(folder)
    return result


@pytest.fixture
def study(searched, tmp_path):
    return shutil.copytree(searched.folder, tmp_path / "study")


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as own, own.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. It must log no error, open no dialog, and ask for nothing outside its own address."""
    laptop = browser.new_context(viewport={"width": 1280, "height": 900})
    phone = browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True)
    faults = []

    def visit(address, on_phone=False):
        def allow_only_own(route):
            if route.request.url.startswith(address):
                route.continue_()
            else:
                faults.append(f"requested {route.request.url}")
                route.abort()

        page = (phone if on_phone else laptop).new_page()
        page.route("**/*", allow_only_own)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield visit
    laptop.close()
    phone.close()
    assert faults == []
