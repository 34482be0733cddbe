"""report.html, in headless Chromium."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import sqlfeat
from sqlfeat.compiler.dialects import POSTGRES
from sqlfeat.execution.indexes import suggested_indexes
from sqlfeat.report.distributions import Bin, distribution
from tests.conftest import unavailable
from tests.product import shop

pytestmark = pytest.mark.xdist_group("report")
MARKUP = "</script><b>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def scored():
    """The target, a column and a feature have names that would break a careless page."""
    frames = shop.random_tables()
    frames["orders"] = frames["orders"].rename_columns({"amount": MARKUP})
    frames["labels"] = frames["labels"].rename_columns({"churned": f"{MARKUP}y"})
    task = shop.TASK.model_copy(update={"target": f"{MARKUP}y"})
    found = sqlfeat.search(frames, task, max_candidates=30).plan
    reading = next(name for name in found.features if MARKUP in found.describe(name))
    plan = found.keep(reading).rename(reading, f'{MARKUP}"size')
    plan = plan.add("clock", "EPOCH(label.cutoff)").add("half_null", "NULLIF(label.customer % 2, 0)")
    return sqlfeat.score(frames, task, plan)


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)):
        unavailable("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, scored, tmp_path):
    """Whatever a test does on it, the page asks for nothing else and logs nothing."""
    scored.save(tmp_path)
    url, requests, logged = (tmp_path / "report.html").as_uri(), [], []
    with browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", logged.append)
        page.on("pageerror", logged.append)
        page.goto(url)
        yield page
    assert (requests, logged) == ([url], [])


def shown(page) -> list[str]:
    return page.locator(".name:visible").all_inner_texts()


def test_features_are_searched_and_sorted(page):
    assert shown(page)[0] == f'{MARKUP}"size'
    page.get_by_role("button", name="Feature").click()
    assert shown(page)[1:] == ["clock", "half_null"]
    page.get_by_role("button", name="Feature").click()
    assert shown(page)[:2] == ["half_null", "clock"]
    page.get_by_role("button", name="Drift").click()
    assert shown(page)[0] == "clock"

    page.get_by_role("searchbox").fill("nullif CUSTOMER %")
    assert shown(page) == ["half_null"]
    expect(page.get_by_role("status")).to_have_text("1 of 3")
    page.get_by_role("searchbox").fill("")
    assert len(shown(page)) == 3


def test_a_feature_opens_to_sql_that_can_be_copied(page, scored):
    feature = page.locator("#feature-table tbody").first
    expect(feature.locator(".sql")).to_be_hidden()
    feature.locator(".name").click()
    expect(feature.locator("svg rect").first).to_be_visible()
    expect(feature.locator(".path")).to_contain_text("orders.customer")
    feature.get_by_role("button", name="Copy").click()
    expect(feature.locator(".copy")).to_have_text("Copied")

    copied = scored.plan.add("copied", page.evaluate("navigator.clipboard.readText()"))
    values = copied.transform(scored._source).to_pydict()
    assert values["copied"] == pytest.approx(values[f'{MARKUP}"size'])


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(page, scored):
    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator("h1")).to_contain_text(f"to {scored.test:.3f}")
    page.get_by_role("button", name="Open all").click()
    assert MARKUP in page.title()
    for part in (".sentence", ".sql", ".detail figure h3", ".schema .label"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    assert (page.locator("b").count(), page.locator("script").count()) == (0, 1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_print_shows_every_feature_open(page):
    page.emulate_media(media="print")
    assert page.locator(".detail:visible").count() == 3
    expect(page.get_by_role("searchbox")).to_be_hidden()


def test_a_result_in_a_notebook_shows_names_as_text(scored):
    html = scored._repr_html_()
    assert f"{scored.test:.3f}" in html and "&lt;/script&gt;&lt;b&gt;" in html and MARKUP not in html


def test_a_plot_keeps_equal_values_together_and_drift_counts_nulls():
    x = np.repeat([0, 5, np.nan], [60, 20, 20])
    found = distribution(x, (x == 5).astype(float), np.arange(40), np.arange(60, 100))
    assert found.bins == [Bin(0, 60, 0), Bin(5, 20, 1), Bin(None, 20, 0)]
    assert (found.nulls, found.drift) == (0.2, 0.5)


def test_an_index_is_suggested_for_each_way_into_a_large_table(postgres_store):
    plan = shop.plan()
    assert suggested_indexes(plan.schema, plan.features.values(), POSTGRES) == []
    large = plan.schema.with_tables([replace(plan.schema["orders"], rows=10**6)])
    [statement] = suggested_indexes(large, plan.features.values(), POSTGRES)
    shop.fill(postgres_store)
    postgres_store.sql(statement)
    [(made,)] = postgres_store.sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'orders'")
    assert made.endswith("(customer, placed) INCLUDE (amount)")
