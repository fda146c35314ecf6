"""The report and Optuna's dashboard in Chromium. `visit` fails a test on any error or outside request."""

import html
import json
import socket
import subprocess
import sys
import time

import plotly.graph_objects as go
import pytest

from autoctr.api.report import write_report
from tests.report import studies
from tests.report.studies import DEVICE, PRICE, RARE, SITE, START

pytestmark = pytest.mark.slow


@pytest.fixture
def open_report(visit):
    def open_report(path):
        page = visit(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        return page

    return open_report


def figure(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=title))


def hover_text(page, mark):
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    return page.locator(".hoverlayer .hovertext").text_content()


def test_every_figure_is_drawn_and_names_stay_text(searched, open_report):
    page = open_report(searched.folder / "report.html")
    assert page.locator("section").first.get_attribute("id") == "verdict"
    titles = page.locator("figure h3").all_text_contents()
    traits = ("crossing type", "mask", "fusion", "expert count", "depth", "loss weighting")
    for title in (
        "The winner's lift",
        *("Best AUC against time", "Learning curves", "AUC against parameters", "AUC against latency"),
        *("Parameters of the space", *(f"AUC by {trait}" for trait in traits)),
        *("ROC", "Calibration", "Per-user AUC", "Permutation importance", "Field strength by layer"),
        *("Field-by-field weight map", "The mask's sparsity", "Brokers"),
    ):
        assert any(shown.startswith(title) for shown in titles), title
    assert page.locator("figure:has(.point, .js-line, .hm image)").count() == len(titles)
    for spec in page.locator("figure script").all_text_contents():
        go.Figure(*json.loads(spec))  # the browser would ignore a misspelt key
    assert {"embedding", "cross", "broker", "fusion", "head"} <= set(
        page.locator(".box > b").all_text_contents()
    )

    names = {SITE, PRICE, DEVICE, RARE, "user"}
    for title in ("Permutation importance", "Field strength", "Field-by-field"):
        assert set(figure(page, title).locator(".ytick text").all_text_contents()) == names
    assert names | {START} <= set(page.locator("td").all_text_contents())
    assert page.locator("h1").text_content() == "Study <i>study"
    assert page.locator("main a[href], main img, main sup, main i").count() == 0
    assert hover_text(page, figure(page, "Permutation").locator(".point").first).startswith(SITE)
    hovers = (
        figure(page, "against time").locator(".plot").evaluate("plot => plot.data.flatMap(t => t.hovertext)")
    )
    assert any(html.escape(START) in (text or "") for text in hovers)

    weights = figure(page, "Field-by-field")
    first_layer = weights.locator(".hm image").get_attribute("href")
    weights.locator(".updatemenu-header").click()
    weights.locator(".updatemenu-dropdown-button", has_text="layer 2").click()
    page.wait_for_function(
        "([image, before]) => image.getAttribute('href') != before",
        arg=[weights.locator(".hm image").element_handle(), first_layer],
    )
    with page.expect_download():
        weights.locator(".modebar-btn").first.click()

    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")


@pytest.mark.parametrize(
    ("change", "heading", "words", "has_figures"),
    [
        (studies.make_running, "leader so far", "1 running", True),
        (studies.make_empty, "No trial has ended yet", "No trial has started", False),
        (studies.make_all_pruned, "No trial has given a model", "pruned", True),
    ],
    ids=["running", "empty", "all pruned"],
)
def test_an_unfinished_study_opens(study, open_report, change, heading, words, has_figures):
    change(study)
    page = open_report(write_report(study))
    assert heading in page.locator("#verdict h2").text_content()
    assert words in page.locator("#verdict").inner_text()
    assert bool(figure(page, "Learning curves").locator(".point").count()) == has_figures


def test_a_study_whose_trials_all_failed_opens_and_says_why(tmp_path, open_report):
    studies.search_in_vain(tmp_path)
    verdict = open_report(write_report(tmp_path)).locator("#verdict").inner_text()
    assert (
        "No trial has given a model" in verdict and "3 trials" in verdict and "no history column" in verdict
    )


def test_the_dashboard_draws_a_study(searched, visit):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "autoctr", "dashboard", searched.folder, "--port", str(port)]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            page = visit(f"http://127.0.0.1:{port}/")
            page.locator("a[href$='/studies/1']").first.click()
            page.wait_for_selector("#graph-hyperparameter-importances .point", state="attached")
            page.wait_for_selector("#graph-intermediate-values .js-line", state="attached")
            page.get_by_text("train.learning_rate").first.wait_for()
            page.close()
        finally:
            server.terminate()
