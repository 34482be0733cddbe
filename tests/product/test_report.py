"""report.html, in headless Chromium."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import sqlfeat
from sqlfeat.compiler.dialects import POSTGRES
from sqlfeat.execution.indexes import suggested_indexes
from sqlfeat.features.model import Aggregate, Body, Span, aggregates
from sqlfeat.models.base import Truth
from sqlfeat.models.learner import Learner
from sqlfeat.models.objective import Objective
from sqlfeat.report.charts import numerals
from sqlfeat.report.distributions import Bin, category_bins, drift, quantile_bins
from sqlfeat.report.duplicates import near_duplicates
from tests.conftest import unavailable
from tests.product import racing, shop

pytestmark = pytest.mark.xdist_group("report")
MARKUP = "</script><b>"
ODD_NAME = f"""{MARKUP}"it's=$(size)"""
BROKEN_WORDS = r"""nodes => nodes.flatMap(node => [...node.childNodes]).flatMap(text =>
    [...text.textContent.matchAll(/\w+/g)].filter(({ 0: word, index }) => {
        const range = new Range();
        range.setStart(text, index);
        range.setEnd(text, index + word.length);
        return range.getClientRects().length > 1;
    }))"""
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def odd_frames():
    frames = shop.random_tables()
    frames["orders"] = frames["orders"].rename_columns({"amount": MARKUP})
    frames["labels"] = frames["labels"].rename_columns({"churned": f"{MARKUP}y"})
    return frames


@pytest.fixture(scope="module")
def odd(odd_frames):
    """The target, a column and a feature have names that would break a careless page."""
    task = shop.TASK.model_copy(update={"target": f"{MARKUP}y"})
    found = sqlfeat.search(odd_frames, task, max_candidates=30).plan
    reading = next(name for name in found.features if MARKUP in found.describe(name))
    plan = found.keep(reading).rename(reading, ODD_NAME)
    plan = plan.add("clock", "EPOCH(label.cutoff)").add("half_null", "NULLIF(label.customer % 2, 0)")
    return sqlfeat.score(odd_frames, task, plan)


@pytest.fixture(scope="module")
def odd_run(odd, tmp_path_factory):
    odd.save(folder := tmp_path_factory.mktemp("odd") / "a run's folder")
    return folder


@pytest.fixture(scope="module")
def races(tmp_path_factory):
    with sqlfeat.connect(racing.tables()) as db:
        sqlfeat.score(db, racing.TASK, racing.plan(db)).save(folder := tmp_path_factory.mktemp("races"))
    return folder


@pytest.fixture(scope="module")
def values(races):
    return pd.read_parquet(races / "features.parquet")


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)):
        unavailable("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Whatever a test does on it, a page asks for nothing else and logs nothing."""
    requests, logged = [], []
    with browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]) as context:

        def open_report(run, width=1280, link=""):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", logged.append)
            page.on("pageerror", logged.append)
            page.goto((run / "report.html").as_uri() + link)
            return page

        yield open_report
    assert all(url.endswith("/report.html") for url in requests) and logged == []


def shown(page) -> list[str]:
    return page.locator(".name:visible").all_inner_texts()


def found(page, text) -> set[str]:
    page.get_by_role("searchbox").fill(text)
    return set(shown(page))


def row(page, name):
    return page.locator(f"[data-name={json.dumps(name)}]")


def cells(table) -> list[list[str]]:
    return table.evaluate("t => [...t.tBodies[0].rows].map(r => [...r.cells].map(c => c.textContent.trim()))")


def boxes(locator) -> list[dict]:
    """Of the texts themselves, which may overflow their elements."""
    return locator.evaluate_all("""nodes => nodes.map(node => {
        const range = new Range();
        range.selectNodeContents(node);
        const { left, right, top, bottom, width } = range.getBoundingClientRect();
        return { left, right, top, bottom, width, size: parseFloat(getComputedStyle(node).fontSize) };
    }).filter(box => box.width)""")


def overlap(one, other) -> bool:
    spans = (("left", "right"), ("top", "bottom"))
    return all(min(one[end], other[end]) - max(one[start], other[start]) > 1 for start, end in spans)


def test_features_are_searched_and_sorted(visit, odd_run):
    page = visit(odd_run)
    assert shown(page)[0] == ODD_NAME
    page.locator("[data-sort=name]").click()
    assert shown(page)[1:] == ["clock", "half_null"]
    page.locator("[data-sort=name]").press("Enter")
    assert shown(page)[:2] == ["half_null", "clock"]
    page.locator("[data-sort=drift]").click()
    assert shown(page)[0] == "clock"

    assert found(page, "nullif CUSTOMER %") == {"half_null"}
    expect(page.get_by_role("status")).to_contain_text("1 of 3")
    assert len(found(page, "")) == 3


def test_a_search_for_a_table_or_a_join_finds_the_features_that_read_it(visit, races):
    page = visit(races)
    assert "driverStandingsId" in row(page, "form").locator(".sql").text_content()
    features = sqlfeat.Plan.load(races).features.items()
    readers = {name for name, each in features if any("drivers" in p.body.tables for p in aggregates(each))}
    assert found(page, "Drivers") == readers and "form" not in readers
    for join in ("standings.raceId = races.raceId", "races.raceid=standings.raceid"):
        assert found(page, join) == found(page, "races") >= {"laps", "points_per_lap"}
        assert "points" not in shown(page)
    assert found(page, "label.driverId = drivers.driverId") & {"debut", "points"} == {"debut"}


def test_every_features_sql_runs_as_pasted(visit, races, values):
    page, connection = visit(races), duckdb.connect()
    for name, table in racing.tables().items():
        connection.register(name, table)
    feature = row(page, "points")
    expect(feature.locator(".sql")).to_be_hidden()
    feature.locator(".name").click()
    feature.get_by_role("button", name="Copy").click()
    expect(feature.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == feature.locator(".sql").text_content()

    for name, sql in zip(shown(page), page.locator(".detail .sql").all_text_contents(), strict=True):
        pasted = connection.sql(sql).df()
        keys = list(pasted.columns[:-1])
        both = pasted.merge(values.drop_duplicates(keys), on=keys, suffixes=("", "_stored"))
        assert len(both) == 100
        np.testing.assert_allclose(both[name], both[f"{name}_stored"], rtol=1e-6)


def test_every_number_in_a_plot_is_that_of_features_parquet(visit, races, values):
    page = visit(races)
    names = [name for name in shown(page) if name != "team_code"]
    assert len(names) > 10
    for name in names:
        feature, x = row(page, name), values[name].astype(np.float32)
        rest = values.assign(x=x).sort_values("x")  # with the NULLs last
        plot = cells(feature.locator(".plot"))
        for label, count, _, share in plot:
            group, rest = rest[: int(count.replace(",", ""))], rest[int(count.replace(",", "")) :]
            assert abs(group.retired.mean() * 100 - int(share[:-1])) <= 0.5, name
            if label == "NULL":
                assert group.x.isna().all()
            else:
                assert float(label.replace(",", "")) == pytest.approx(group.x.iloc[len(group) // 2], rel=5e-3)
                assert not (rest.x == group.x.max()).any()
        assert len(rest) < 20 and len({label for label, *_ in plot}) == len(plot)
        caption = f"The dashed line is {values.retired.mean():.0%}, over {len(values):,} labelled rows."
        assert feature.locator("figcaption").text_content() == caption
        distance = drift(*(x[values.split == part].to_numpy() for part in ("train", "test")))
        nulls, drifted = feature.locator("[data-title=NULL], [data-title=Drift]").all_inner_texts()
        assert drifted == f"{distance:.2f}" and nulls in (f"{x.isna().mean():.0%}", "<1%")


def test_a_code_has_a_bar_for_each_value_by_name(visit, races, values):
    feature = row(visit(races), "team_code")
    feature.locator(".name").click()
    teams = values.replace({"team": {"Wolf": "any other, or none"}}).groupby("team").retired
    assert cells(feature.locator(".plot")) == [
        [team, str(len(retired)), "", f"{retired.mean():.0%}"] for team, retired in teams
    ]
    widths = [bar.bounding_box()["width"] for bar in feature.locator(".track span").all()]
    assert np.divide(widths, max(widths)) == pytest.approx(teams.mean() / teams.mean().max(), abs=0.01)


def test_the_score_against_the_number_of_features_can_be_had_from_features_parquet(visit, races, values):
    page = visit(races)
    best_first = list(json.loads((races / "result.json").read_text())["importance"])
    learner = Learner.of(Objective.of("binary", 2, None))
    fold = tuple(np.flatnonzero(values.split == part) for part in ("train", "valid"))
    seen = values[values.split != "test"]
    truth = Truth(values.retired.to_numpy(float), np.ones(len(values)))
    own = values.team.map({team: code for code, team in enumerate(seen.team[fold[0]].value_counts().index)})
    scores = cells(page.locator("#size table"))
    assert [int(size) for size, _ in scores] == [0, 1, 2, 4, 8, len(best_first)]
    for size, score in scores:
        x = np.column_stack([own, values[best_first[: int(size)]]]).astype(np.float32)
        assert float(score) == pytest.approx(learner.validate(x, truth, [fold]), abs=0.001)
    titles = page.locator("#size circle title").all_text_contents()
    assert titles == [f"{score} with {size}" for size, score in scores]


def test_the_cutoff_and_the_dates_of_the_split_are_given(visit, races, values):
    page, parts = visit(races), values.groupby("split").entered_at
    expect(page.locator("#cutoff")).to_contain_text("each row's entered_at")
    assert cells(page.locator("#split")) == [
        [title, f"{len(times):,}", f"{times.min():%F} to {times.max():%F}"]
        for title, part in (("Training", "train"), ("Validation", "valid"), ("Test", "test"))
        for times in [parts.get_group(part)]
    ]


def test_a_feature_shows_its_provenance_its_duplicates_and_its_loss_of_values(visit, races, values):
    page = visit(races)
    tags = {name: row(page, name).locator(".tag").all_inner_texts() for name in shown(page)}
    assert [tags[name][0] for name in ("points", "laps", "debut")] == [
        "dated",
        "fixed",
        "unproven: drivers.debut",
    ]
    before = values.lately[values.split == "train"].isna().mean()
    loss = f"NULL in 100% of test rows, and {before:.0%} of training rows"
    assert loss in tags["lately"] and "lately" in page.locator(".warning").first.inner_text()

    twins = [name for name in tags if name in ("points", "points_again")]
    assert (
        row(page, twins[1]).locator(".like").count() == 1 and not row(page, "debut").locator(".like").count()
    )
    between = shown(page)[shown(page).index(twins[0]) + 1 : shown(page).index(twins[1])]
    assert all(row(page, name).locator(".like").count() for name in between)


def test_the_joins_shares_add_up_and_each_leads_to_its_features(visit, races):
    page = visit(races)
    shares = page.locator("#joins .node:not(.muted) .share").all_inner_texts()
    assert sum(int(share.strip().replace("<1", "0")[:-1]) for share in shares) == 100
    joins, reached = page.locator("[data-join]").all(), set()
    for join in joins:
        join.click()
        assert len(shown(page)) == int(join.inner_text())
        reached |= set(shown(page))
    assert len(joins) > 6 and reached == found(page, "") - {"team_code"}


@pytest.mark.parametrize("width", [390, 1920])
def test_diagrams_and_plots_are_whole_and_legible(visit, races, width):
    page = visit(races, width)
    page.get_by_role("button", name="Open all").click()
    diagram = " ".join(row(page, "laps").locator(".tree").inner_text().split())
    assert diagram.endswith(
        "driverId = label.driverId reads raced_at races on raceId = standings.raceId reads laps"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for texts in (".tree code", ".plot th, .plot td", ".chart text"):
        placed = boxes(page.locator(texts))
        assert all(box["left"] >= 0 and box["right"] <= width and box["size"] >= 11 for box in placed)
        assert not any(overlap(*pair) for pair in combinations(placed, 2)), texts
    assert page.locator(".chart").first.bounding_box()["width"] >= 360  # or its text would shrink
    assert all(re.fullmatch(r"20\d\d", label) for label, *_ in cells(row(page, "debut").locator(".plot")))


def test_a_phone_keeps_every_figure_and_flag(visit, races):
    feature = row(visit(races, 390), "lately")
    assert feature.locator(".summary .number:visible").count() == 4
    assert feature.locator(".high:visible").count() == feature.locator(".flag:visible").count() == 2
    titles = feature.locator(".summary .number").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell, '::before').content)"
    )
    assert titles == ['"Importance"', '"AUC alone"', '"NULL"', '"Drift"']


def test_a_search_that_keeps_nothing_has_a_flat_chart(visit, tmp_path):
    frames = shop.random_tables()
    noise = np.random.default_rng(1).random(len(frames["labels"])) < 0.5
    frames["labels"] = frames["labels"].drop_columns("churned").append_column("churned", [noise])
    result = sqlfeat.search(frames, shop.TASK, max_candidates=20)
    result.save(tmp_path)
    page = visit(tmp_path)
    assert not result.plan.features and any(step.score for step in result._verdict.outcome.trace)
    assert page.locator("#search .line").evaluate("line => line.getBBox().height") == 0
    expect(page.locator("#joins h2")).to_have_text("The tables that were searched")
    expect(page.locator("footer")).to_contain_text(" on duckdb. ")


def test_joins_are_not_said_to_pay_off_where_the_score_does_not(visit, odd, odd_frames, odd_run, tmp_path):
    sqlfeat.score(odd_frames, odd.task, replace(shop.plan(), schema=odd.plan.schema).keep("recent")).save(
        tmp_path
    )
    expect(visit(tmp_path).locator("#joins h2")).to_have_text("The joins that the features use")
    expect(visit(odd_run).locator("#joins h2")).to_have_text("The joins that paid off")


def test_print_shows_every_feature_open_and_says_if_some_are_left_out(visit, races):
    page = visit(races, 700)
    total = len(shown(page))
    row(page, "laps").get_by_role("button", name="Reject").click()
    row(page, "laps").get_by_role("textbox").fill("too dear")
    count = len(found(page, "races"))
    page.emulate_media(media="print")
    assert page.locator(".detail:visible").count() == count < total
    expect(page.get_by_role("searchbox")).to_be_hidden()
    expect(page.get_by_role("status")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text(f"{count} of {total} match “races”")
    assert row(page, "laps").locator(".verdict :visible, .printed-note").all_inner_texts() == [
        "too dear",
        "Reject",
    ]
    # Chromium repeats such a heading on each sheet.
    heading = page.locator("#feature-table > thead")
    expect(heading).to_have_css("display", "table-header-group")
    expect(heading).to_have_css("break-inside", "avoid")
    assert page.locator(".tree code").evaluate_all(BROKEN_WORDS) == []


def test_a_feature_has_a_link_of_its_own(visit, odd_run):
    page = visit(odd_run)
    link = row(page, ODD_NAME).locator(".permalink").get_attribute("href")
    opened = visit(odd_run, link=link)
    assert opened.locator(".detail:visible").count() == 1
    expect(row(opened, ODD_NAME).locator(".sql")).to_be_in_viewport()


def test_decisions_leave_the_page_as_a_command_and_as_a_file(visit, odd_run, odd_frames, sqlfeat_cli):
    for name, frame in odd_frames.items():
        Path("my data").mkdir(exist_ok=True)
        frame.to_pandas().to_parquet(f"my data/{name}.parquet")
    page, note = visit(odd_run), f"it's `late` & {MARKUP} = $HOME"
    expect(page.locator("#command")).to_be_hidden()
    for name, verdict in (
        (ODD_NAME, "Keep"),
        ("clock", "Reject"),
        ("half_null", "Keep"),
        ("half_null", "Keep"),
    ):
        row(page, name).get_by_role("button", name=verdict).click()
    row(page, ODD_NAME).get_by_role("textbox").fill(note)
    page.reload()
    expect(page.locator("#to-decisions")).to_contain_text("1 kept, 1 rejected.")
    page.get_by_label("Database").fill("my data")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save decisions.json").click()
    saving.value.save_as(saving.value.suggested_filename)

    for command in page.locator("#decided pre").all_text_contents():
        script = f"sqlfeat() {{ printf '%s\\0' \"$@\"; }}; {command}"
        words = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
        assert "2 features take" in sqlfeat_cli(*words.split("\0")[:-1]).out
        decided = odd_run.with_name(f"{odd_run.name}-decided")
        assert [(d.name, d.verdict, d.note) for d in sqlfeat.Plan.load(decided).decisions] == [
            (ODD_NAME, "keep", note),
            ("clock", "reject", ""),
        ]
    after = visit(decided)
    expect(after.locator("#rejected li")).to_have_text("clock")
    expect(row(after, ODD_NAME).get_by_role("textbox")).to_have_value(note)


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(visit, odd, odd_run):
    page = visit(odd_run, 360)
    expect(page.locator("h1")).to_contain_text(f"to {odd.test:.3f}")
    page.get_by_role("button", name="Open all").click()
    assert MARKUP in page.title()
    for part in (".sentence", ".sql", ".detail figure h3", ".detail .tree"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    assert (page.locator("b").count(), page.locator("script").count()) == (0, 1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_result_in_a_notebook_shows_names_as_text(odd):
    html = odd._repr_html_()
    assert f"{odd.test:.3f}" in html and "&lt;/script&gt;&lt;b&gt;" in html and MARKUP not in html


def test_a_plot_keeps_equal_values_together_and_drift_counts_nulls():
    x = np.repeat([0, 5, np.nan], [60, 20, 20])
    assert quantile_bins(x, (x == 5).astype(float)) == [Bin(0, 60, 0), Bin(5, 20, 1), Bin(None, 20, 0)]
    assert drift(x[:40], x[60:]) == 0.5


def test_a_value_of_few_rows_has_no_bar_of_its_own():
    x = np.repeat([1, 2, np.nan], [30, 10, 10])
    assert category_bins(x, (x == 2).astype(float), 2) == [Bin(1, 30, 0), Bin(None, 20, 0.5)]


def test_labels_get_the_digits_that_tell_them_apart():
    assert numerals([0.5, 1 / 3, 2009, 12_345.6]) == ["0.5", "0.333", "2009", "12,346"]
    assert numerals([1.0001, 1.0002, 1.0002, 1e-9]) == ["1.0001", "1.0002", "1.0002", "1e-09"]


def test_shared_nulls_make_no_near_duplicates():
    x = np.random.default_rng(0).normal(size=(1_000, 3))
    x[:, 2] = np.exp(x[:, 0])
    x[100:] = np.nan
    assert near_duplicates(x, [0, 1, 2]) == {2: (0, pytest.approx(1))}


def test_an_index_is_suggested_for_each_way_into_a_large_table(postgres_store):
    plan = shop.plan()
    assert suggested_indexes(plan.schema, plan.features.values(), POSTGRES) == []
    large = plan.schema.with_tables([replace(plan.schema["orders"], rows=10**6)])
    [statement] = suggested_indexes(large, plan.features.values(), POSTGRES)
    shop.fill(postgres_store)
    postgres_store.sql(statement)
    [(made,)] = postgres_store.sql("SELECT indexdef FROM pg_indexes WHERE tablename = 'orders'")
    assert made.endswith("(customer, placed) INCLUDE (amount)")


def test_a_window_over_a_whole_table_gets_an_index_on_its_time():
    schema = shop.plan().schema
    large = schema.with_tables([replace(schema["orders"], rows=10**6)])
    latest = Aggregate("count", Body(("orders",), ()), window=Span(3600), clock=0)
    assert suggested_indexes(large, [latest], POSTGRES) == ["CREATE INDEX CONCURRENTLY ON orders(placed);"]
