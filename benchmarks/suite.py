"""What the parts work with. The real tasks' data is kept outside, for the sake of its terms."""

import json
import sys
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import referee
from benchmarks.processes import Measured, finished, measure
from sqlfeat import Task

MAIN_TASKS = (
    "retail/churn",
    "retail/repurchase",
    "flights/late",
    "baseball/salary",
    "papers/cites",
    "dblp/venue",
)
F1_TASKS = ("f1/dnf", "f1/top3", "f1/position")
REAL_TASKS = (
    *MAIN_TASKS,
    *F1_TASKS,
    "icu/mortality",
    "stack/upvoted",
    "oulad/dropout",
    "traffic/volume",
    "football/result",
    "bikes/departures",
    "cora/neural",
    "stack/engaged",
    "inspections/score",
)
SEEDS = range(3)
RESULT_FIELDS = ("features", "candidates_evaluated", "metric", "baseline", "valid", "test")
PROFILE_FIELDS = ("database", "transfer", "model", "python")
SQLFEAT = Path(sys.executable).with_name("sqlfeat")


@dataclass(frozen=True)
class Suite:
    home: Path  # holds data/
    earlier: Path | None  # the `sqlfeat` command of an earlier release
    peer_python: str  # with {} for a peer's name
    postgres: str | None
    generated: Path
    scratch: Path
    only: tuple[str, ...]
    repeats: int
    seconds: float
    gigabytes: float = 8

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those that `--only` names, or all if it names none of them."""
        names = list(names)
        return [name for name in names if name in self.only] or names

    def tasks(self, names: Iterable[str]) -> list[str]:
        """The chosen ones whose data is at hand."""
        if not (found := [name for name in self.chosen(names) if self.task_file(name).exists()]):
            raise SystemExit(f"{self.home} has none of this part's tasks. Run `make benchmark-data`.")
        return found

    def task_file(self, task: str) -> Path:
        return self.home.resolve() / f"data/{task}.toml"

    def folder(self, task: str) -> Path:
        return self.task_file(task).parent

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def measure(self, *command: Any) -> Measured:
        return measure(list(command), self.seconds, self.gigabytes)

    def score(self, task: str, features: Path | None) -> dict[str, Any]:
        table = pq.read_table(features) if features else None
        verdict = referee.score(self.folder(task), self.task_file(task), table)
        return {"metric": verdict["metric"], "score": verdict["test"]}

    def with_labels(self, task: str, changed: Callable[[pa.Table, dict[str, str]], pa.Table]) -> Path:
        """The task's folder with another label table, made from its own and the task's options."""
        options = tomllib.loads(self.task_file(task).read_text())["task"]
        copy, labels = self.new_folder(), self.folder(task) / f"{options['table']}.parquet"
        for path in set(self.folder(task).glob("*.parquet")) - {labels}:
            (copy / path.name).symlink_to(path)
        pq.write_table(changed(pq.read_table(labels), options), copy / labels.name)
        return copy

    def relabelled(self, task: str, targets: Callable[[pa.Table, dict[str, str]], pa.Array]) -> Path:
        def changed(table: pa.Table, options: dict[str, str]) -> pa.Table:
            target = options["target"]
            return table.set_column(table.column_names.index(target), target, targets(table, options))

        return self.with_labels(task, changed)

    def blinded(self, task: str) -> Path:
        """The task's folder with no label in its test rows."""

        def without_test(table: pa.Table, options: dict[str, str]) -> pa.Array:
            is_test = pc.equal(table[options["split"]], "test")
            return pc.if_else(is_test, pa.scalar(None), table[options["target"]])

        return self.relabelled(task, without_test)

    def search(
        self,
        database: Path | str,
        task_file: Path,
        *options: Any,
        out: Path | None = None,
        command: Path = SQLFEAT,
    ) -> Measured:
        """The whole `sqlfeat search` command, from start to exit."""
        out = out or self.new_folder() / "run"
        if command == SQLFEAT:  # an earlier release reads such tables unasked
            options += tuple(word for table in untimed_tables(task_file) for word in ("--fixed", table))
        found = self.measure(command, "search", database, "--task", task_file, "--out", out, *options)
        if finished(found):
            result = json.loads((out / "result.json").read_text())
            found |= {name: result[name] for name in RESULT_FIELDS}
            found["profile"] = {name: result["profile"][name] for name in PROFILE_FIELDS}
            found["trace"] = _changes(result["trace"])
        return found

    def refereed_search(self, task: str, *options: Any, command: Path = SQLFEAT) -> Measured:
        out = self.new_folder() / "run"
        found = self.search(self.blinded(task), self.task_file(task), *options, out=out, command=command)
        return found | self.score(task, out / "features.parquet") if finished(found) else found

    def timed(self, action: str, source: Path, database: Path | str, out: Path) -> Measured:
        """One of the actions of `benchmarks.timed`, in a process of its own."""
        arguments = action, source, database, out, self.repeats, self.gigabytes
        return self.measure(sys.executable, "-m", "benchmarks.timed", *arguments)


def untimed_tables(task_file: Path) -> list[str]:
    """The tasks are prepared so that nothing in these changes after a cutoff."""
    tables = tomllib.loads(task_file.read_text()).get("tables", {})
    return [name for name, options in tables.items() if "time" not in options]


def confirmed_task(task_file: Path) -> Task:
    """For a search through the API, what `Suite.search` says with `--fixed`."""
    return Task.load(task_file).model_copy(update={"fixed": tuple(untimed_tables(task_file))})


def _changes(trace: list[dict[str, Any]]) -> list[tuple[float, float]]:
    """The moments at which the validation score changed."""
    steps = [(step["seconds"], step["score"]) for step in trace if step["score"] is not None]
    return [next(run) for _, run in groupby(steps, key=lambda step: step[1])]
