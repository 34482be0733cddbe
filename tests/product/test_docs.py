"""The examples in the README and the guides run as they are written, on smaller data."""

import inspect
import json
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path

import duckdb
import pytest
import yaml

import sqlfeat
from sqlfeat import cli
from sqlfeat.demo import DATABASE, TASK, write_demo
from tests.product import shop

pytestmark = pytest.mark.xdist_group("docs")
ROOT = Path(__file__).parents[2]
SHRINK = """DELETE FROM flights WHERE asked_at < '2013-06-14';
    DELETE FROM departures WHERE departed_at < '2013-06-13';
    DELETE FROM weather WHERE observed_at < '2013-06-13'"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder)
    with duckdb.connect(folder / "flights.duckdb") as connection:
        connection.execute(SHRINK)
    with (folder / "printed.txt").open("w") as printed, redirect_stdout(printed):
        assert cli.run(["demo", "--out", str(folder)]) == 0
    return folder


def run_examples(text: str, sqlfeat_cli, run_sql=lambda _: None) -> list:
    names, commands = {}, []
    for language, code in re.findall(r"^```(sh|python|sql|toml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
        if language == "toml" and (saved_as := re.search(r"save this as `(.*)`", text)):
            Path(saved_as[1]).write_text(code)
        if language == "sql":
            run_sql(code)
        for line in re.findall(r"^sqlfeat (?!demo)(.*(?:\n .*)*)", code, re.MULTILINE):
            words = shlex.split(re.sub(r" > \S+$", "", line), comments=True)
            if "FEATURE" in words:
                words[words.index("FEATURE")] = next(iter(sqlfeat.Plan.load(words[1]).features))
            commands.append(sqlfeat_cli(*words))
            assert commands[-1].code == 3 * line.endswith("# exits with 3"), (line, commands[-1])
    assert names or commands
    return commands


def test_the_demo_names_its_report_and_a_next_step_that_works(demo, sqlfeat_cli):
    printed = (demo / "printed.txt").read_text()
    assert Path(re.search("^Open (.*)", printed, re.MULTILINE)[1]).exists()
    assert "Wrote 110 rows" in sqlfeat_cli(*shlex.split(printed.partition("try: sqlfeat")[2])).out


def test_a_second_demo_keeps_the_files_that_are_there(tmp_path):
    for name in (DATABASE, TASK):
        (tmp_path / name).write_text("mine")
    write_demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


@pytest.mark.parametrize(
    "page",
    [
        "tutorial",
        "review",
        "model",
        "deployment",
        "serving",
        "monitoring",
        "api",
        "task-file",
        "databases",
        "audit",
    ],
)
@pytest.mark.thorough
def test_a_guide_runs_in_the_demo_folder(page, demo, sqlfeat_cli):
    shutil.copytree(demo, ".", dirs_exist_ok=True)
    run_examples((ROOT / "docs" / f"{page}.md").read_text(), sqlfeat_cli)


@pytest.mark.parametrize("page", ["churn", "forecast", "recommendations"])
@pytest.mark.thorough
def test_a_recipes_guide_runs_on_the_whole_history(page, sqlfeat_cli):
    write_demo(Path())
    text = (ROOT / "docs" / f"{page}.md").read_text()
    short = re.sub("^sqlfeat search", r"\g<0> --max-candidates 40", text, flags=re.MULTILINE)
    printed = "".join(each.out for each in run_examples(short, sqlfeat_cli))
    assert "Wrote" in printed
    assert all(question in printed for question in re.findall(r"^Every .*", text, re.MULTILINE))


@pytest.mark.thorough
def test_the_readme_runs_on_postgres(postgres_store, sqlfeat_cli):
    shop.fill_at_random(postgres_store)
    postgres_store.sql("""
        CREATE TABLE loans AS SELECT customer, cutoff AS granted_at, churned AS defaulted FROM labels;
        CREATE TABLE applications AS SELECT customer, granted_at FROM loans LIMIT 5;
        DROP TABLE labels""")
    text = (
        (ROOT / "README.md").read_text().replace("postgresql://analyst@localhost/shop", postgres_store.source)
    )
    run_examples(text, sqlfeat_cli)
    rows = postgres_store.sql("SELECT * FROM application_features")
    assert len(rows) == 5 and len(rows[0]) > 2


@pytest.mark.thorough
def test_the_nightly_job_runs_on_postgres(postgres_store, sqlfeat_cli):
    runpy.run_path(str(ROOT / "docker" / "load_demo.py"))["load"](postgres_store.source)
    postgres_store.sql(f"{SHRINK}; ANALYZE")
    text = (ROOT / "docs" / "production.md").read_text()
    text = re.sub(r"\$DB|postgresql://analyst@localhost/flights", postgres_store.source, text)
    printed = "".join(each.out for each in run_examples(text, sqlfeat_cli, postgres_store.sql))
    assert re.findall(r"Added (\d+) rows", printed) == ["110", "0", "110"]
    assert "Alarm: departures.delay: its unit may have changed" in printed and "its gain is" in printed


@pytest.mark.thorough
def test_the_compose_file_loads_the_demo_and_searches_it(postgres_store, sqlfeat_cli):
    services = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
    load = runpy.run_path(str(ROOT / "docker" / "load_demo.py"))["load"]
    load(postgres_store.source)
    postgres_store.sql(SHRINK + "; ANALYZE")
    load(postgres_store.source)
    assert postgres_store.sql("SELECT MIN(asked_at) >= '2013-06-14' FROM flights") == [(True,)]

    [url] = services["load"]["command"]
    command = [postgres_store.source if word == url else word for word in services["search"]["command"]]
    assert sqlfeat_cli(*command).code == 0
    assert Path("run/report.html").exists()


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^#)"]*)#?([^)"]*)', page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, file)


def test_the_public_names_and_their_parameters_are_the_documented_ones():
    documented = set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "api.md").read_text()))
    public = {name: getattr(sqlfeat, name) for name in sqlfeat.__all__}
    for kind in (sqlfeat.Plan, sqlfeat.Result):
        names = [*dir(kind), *(field.name for field in fields(kind))]
        members = {name: getattr(kind, name, None) for name in names if not name.startswith("_")}
        public |= {f"{kind.__name__}.{name}": member for name, member in members.items()}
    for full_name, member in public.items():
        name = full_name.rpartition(".")[2]
        assert name in documented or name + _parameters(member) in documented, full_name


def _parameters(function) -> str:
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature([inspect.Parameter(each.name, each.kind) for each in own]))


def test_every_key_of_result_json_is_documented(saved_run):
    table = (ROOT / "docs" / "runs.md").read_text().partition("## result.json")[2]
    keys = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]+)\|", table, re.MULTILINE)))
    assert set(keys) == set(json.loads((saved_run / "result.json").read_text()))
