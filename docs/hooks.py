"""The site's pages that are not files of this folder: the README, the changelog and the commands' help."""

import re
from pathlib import Path

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from sqlfeat.cli import app

ROOT = Path(__file__).parents[1]
WIDTH = 100


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {
        "index.md": re.sub(r'(?<=[("])docs/', "", _read("README.md")),
        "changelog.md": _read("CHANGELOG.md"),
        "commands.md": _commands(),
        "LICENSE": _read("LICENSE"),
    }
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def _read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


def _commands() -> str:
    sections = [
        f"## {name}\n\n```text\n{command.get_help(context)}\n```"
        for name, command in typer.main.get_group(app).commands.items()
        for context in [typer.Context(command, info_name=f"sqlfeat {name}", terminal_width=WIDTH)]
    ]
    return "\n\n".join(["# Commands", "`sqlfeat COMMAND --help` prints the same.", *sections])
