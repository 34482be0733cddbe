"""The manual's task files are valid, and it names every option and limit."""

import re
from pathlib import Path

import pytest

from sqlfeat import Task
from sqlfeat.schema import limits
from sqlfeat.schema.task import LinkOptions, Recipe, TableOptions

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize("page", ["task-file", "time-and-leakage"])
def test_each_example_loads(page, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for text in examples:
        start = "" if "[task]" in text else '[task]\ntable = "labels"\ntarget = "y"\n'
        (tmp_path / "task.toml").write_text(start + text)
        task = Task.load(tmp_path / "task.toml")
        assert task.tables or task.recipe


@pytest.mark.parametrize(
    ("heading", "options"),
    {"[task]": Task, "[tables.NAME]": TableOptions, "[[links]]": LinkOptions, "[recipe]": Recipe}.items(),
)
def test_every_option_is_documented(heading, options):
    names = {field.alias or name for name, field in options.model_fields.items()}
    documented = set(re.findall(r"`(\w+)`", section("task-file", f"`{heading}`")))
    assert names - {"recipe", "tables", "links"} <= documented


def test_every_limit_is_documented():
    documented = re.findall(r"\| ([\d,]+)[a-zA-Z ]*\|", section("limits", "Sizes that are refused"))
    assert {f"{value:,}" for name, value in vars(limits).items() if name.isupper()} <= set(documented)
