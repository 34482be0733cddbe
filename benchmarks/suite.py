"""The real tasks and their referee, which are kept outside the repository for the sake of the data's terms."""

import json
import runpy
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.processes import Measured, finished, measure

MAIN_TASKS = (
    "retail/churn",
    "retail/repurchase",
    "flights/late",
    "baseball/salary",
    "papers/cites",
    "dblp/venue",
)
F1_TASKS = ("f1/dnf", "f1/top3", "f1/position")
SQLFEAT = Path(sys.executable).with_name("sqlfeat")


@dataclass(frozen=True)
class Suite:
    home: Path | None  # holds data/, referee.py and peers.py
    peer_python: str  # with {} for a peer's name
    scratch: Path
    only: tuple[str, ...]
    seconds: float
    gigabytes: float

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those that `--only` names, or all if it names none of them."""
        names = list(names)
        return [name for name in names if name in self.only] or names

    def file(self, name: str) -> Path:
        if self.home is None:
            raise SystemExit("This part needs --suite, the folder of data/, referee.py and peers.py.")
        return self.home.resolve() / name

    def task_file(self, task: str) -> Path:
        return self.file(f"data/{task}.toml")

    def folder(self, task: str) -> Path:
        return self.task_file(task).parent

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def measure(self, *command: Any) -> Measured:
        return measure(list(command), self.seconds, self.gigabytes)

    @cached_property
    def _referee(self) -> Any:
        return runpy.run_path(str(self.file("referee.py")))["score"]

    def score(self, task: str, features: Path | None) -> dict[str, Any]:
        table = pq.read_table(features) if features else None
        verdict = self._referee(self.folder(task), self.task_file(task), table)
        return {"metric": verdict["metric"], "score": verdict["test"]}

    def blinded(self, task: str) -> Path:
        """The task's folder with no label in its test rows."""
        options = tomllib.loads(self.task_file(task).read_text())["task"]
        copy, labels = self.new_folder(), self.folder(task) / f"{options['table']}.parquet"
        for path in set(self.folder(task).glob("*.parquet")) - {labels}:
            (copy / path.name).symlink_to(path)
        table, target = pq.read_table(labels), options["target"]
        kept = pc.if_else(pc.equal(table[options["split"]], "test"), pa.scalar(None), table[target])
        pq.write_table(table.set_column(table.column_names.index(target), target, kept), copy / labels.name)
        return copy

    def search(self, database: Path | str, task_file: Path, out: Path, *options: Any) -> Measured:
        """The whole `sqlfeat search` command, from start to exit."""
        found = self.measure(SQLFEAT, "search", database, "--task", task_file, "--out", out, *options)
        if finished(found):
            result = json.loads((out / "result.json").read_text())
            found |= {name: result[name] for name in ("features", "candidates_evaluated", "valid")}
        return found

    def refereed_search(self, task: str, *options: Any) -> Measured:
        out = self.new_folder() / "run"
        found = self.search(self.blinded(task), self.task_file(task), out, *options)
        return found | self.score(task, out / "features.parquet") if finished(found) else found
