"""The report and Optuna's dashboard in Chromium. `visit` fails a test on any error or outside request."""

import html
import json
import socket
import subprocess
import sys
import time

import numpy as np
import plotly.graph_objects as go
import pytest

import autoctr
from autoctr.api.report import write_report
from autoctr.report.analysis.internals import FieldView
from autoctr.report.page.parts import PageSection
from autoctr.report.page.render import write_page
from autoctr.report.sections.interpretation import field_figures
from tests.logs import simulated_frame
from tests.report import studies
from tests.report.studies import DEVICE, PRICE, RARE, SITE, START

pytestmark = pytest.mark.slow

# The texts of figures that cross their figure's edge, or another text. A box is a little larger than its ink.
UNREADABLE = """() => [...document.querySelectorAll(".plot")].flatMap(plot => {
  const edge = plot.getBoundingClientRect(), slack = 2;
  const texts = [...plot.querySelectorAll("svg text")].map(t => [t.textContent, t.getBoundingClientRect()])
    .filter(([words, box]) => words && box.width);
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
  return texts.filter(([, a]) => a.left < edge.left - slack || a.right > edge.right + slack
    || a.top < edge.top - slack || a.bottom > edge.bottom + slack
    || texts.some(([, b]) => a != b && overlap(a, b))
  ).map(([words]) => `${plot.closest("figure").firstElementChild.textContent}: ${words}`);
})"""


@pytest.fixture
def open_report(visit):
    def open_report(path, on_phone=False):
        page = visit(path.as_uri(), on_phone)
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
    traits = ("crossing", "mask", "fusion", "expert count", "depth", "loss weighting")
    for title in (
        "Lift of the winner",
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

    curves = figure(page, "Learning curves").locator(".plot").evaluate("plot => plot.data")
    points = [one for t in curves for one in zip(t["x"], t["y"], t["hovertext"], strict=True) if one[0]]
    assert len(points) > 10
    for rows, score, hover in points:
        assert hover.replace("<br>", "").endswith(f"AUC {score:.4f} after {rows:,} rows")
    assert "PED-ANOVA" in page.locator("#choices").inner_text()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").first.click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("pre").first.text_content()
    assert page.evaluate(UNREADABLE) == []


def test_on_a_phone_labels_are_whole_and_a_swipe_scrolls(searched, open_report):
    page = open_report(searched.folder / "report.html", on_phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(UNREADABLE) == []
    assert page.locator(".scrolls:has(table)").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    assert page.locator(".modebar-btn").count() == 0
    finger = page.context.new_cdp_session(page)
    for title in ("Learning curves", "Field-by-field"):
        plot = figure(page, title).locator(".plot")
        plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
        state = "plot => [scrollY, plot.layout.xaxis.range, plot.layout.yaxis.range]"
        top, *ranges = plot.evaluate(state)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
            touches = [] if kind == "touchEnd" else [{"x": 250, "y": 460 - 15 * step}]
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        page.wait_for_function("top => scrollY > top + 60", arg=top, timeout=5000)
        assert plot.evaluate(state)[1:] == ranges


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


def test_a_weight_map_of_many_fields_shows_its_scale_on_a_laptop(tmp_path, open_report):
    names, weights = [f"field {n}" for n in range(24)], np.random.default_rng(0).random((1, 24, 24))
    parts = field_figures(FieldView("cross", names, weights[0, :1], weights))
    write_page(tmp_path / "page.html", "", "", [PageSection("Inside", "", parts)])
    page = open_report(tmp_path / "page.html")
    assert page.locator(".scrolls").evaluate("one => one.scrollWidth <= one.clientWidth")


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
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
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
            shown = page.locator("body").inner_text()
            cut = "all => all.filter(one => one.scrollWidth > one.parentElement.clientWidth + 1).length"
            assert page.locator("table").evaluate_all(cut) == 0
            page.locator("a[href$='/studies/1/trials']").first.click()
            page.get_by_text("config {").wait_for()
            assert page.evaluate("document.documentElement.scrollWidth") <= 1280
            page.close()
        finally:
            server.terminate()
        assert server.stderr.read() == ""
    finalists = [one.run.title for one in searched.finalists]
    for words in (
        "<i>study",
        "validation AUC",
        f"best/ is {searched.selection.model.description}",
        "PED-ANOVA",
        *finalists,
    ):
        assert words in shown
    assert "Objective 0" not in shown and searched.study.user_attrs == {}


def test_a_comparison_is_drawn_and_its_segments_stay_text(open_report, tmp_path):
    bundle = autoctr.train({"model": {"kind": "gbdt", "rounds": 5}}, simulated_frame(600))
    rows = simulated_frame(900, 1).assign(score=0.4, shop=[SITE, PRICE, DEVICE] * 300)
    options = {"by": "shop", "require": "better", "importance": True, "output": tmp_path / "page.html"}
    autoctr.compare(bundle, rows, against="score", **options)
    page = open_report(tmp_path / "page.html")
    assert page.locator("h2").first.text_content() == "Passed: the new model is better"
    assert page.locator("figure:has(.point, .js-line)").count() == page.locator("figure").count() == 7
    assert set(figure(page, "AUC by segment").locator(".ytick text").all_text_contents()) == set(rows.shop)
    assert page.evaluate(UNREADABLE) == []
