"""What is found with no task file. The steps are `links`, `chinook` and `wide`."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

import sqlfeat
from benchmarks import wide_database
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, duration
from benchmarks.suite import F1_TASKS, MAIN_TASKS, SQLFEAT, Suite
from sqlfeat import Task
from sqlfeat.inspection import inspect_database, resolve
from sqlfeat.schema.model import Link

TASKS = (*MAIN_TASKS, *F1_TASKS, "mutagenesis/mutagenic")
WIDE_ROWS = 20_000
SCRATCH = "sqlfeat_benchmark_inference"  # a database, and a role that may only SELECT in it
DROP_CONSTRAINTS = """
DO $$ DECLARE each record; BEGIN
  FOR each IN SELECT * FROM pg_constraint WHERE connamespace = 'public'::regnamespace ORDER BY contype LOOP
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', each.conrelid::regclass, each.conname);
  END LOOP;
END $$
"""


def _bare(task: Task) -> Task:
    """What the command line's four options say."""
    return Task(table=task.table, target=task.target, time=task.time, split=task.split)


def _ends(link: Link) -> tuple[object, ...]:
    return link.child, link.parent, frozenset(zip(link.child_columns, link.parent_columns, strict=True))


def _compared(true: list[Link], found: list[Link]) -> Measured:
    def beyond(links: list[Link], others: list[Link]) -> list[str]:
        return [str(link) for link in links if _ends(link) not in map(_ends, others)]

    return {"links": len(true), "missed": beyond(true, found), "more": beyond(found, true)}


def _links(suite: Suite, name: str) -> Measured:
    task = Task.load(suite.task_file(name))
    with sqlfeat.connect(suite.folder(name)) as db:
        given, inferred = resolve(db, task), resolve(db, _bare(task))
    true, found = (
        {(table.name, table.time) for table in each.schema.tables if table.time and table.name != task.table}
        for each in (given, inferred)
    )
    return _compared(list(given.schema.links), list(inferred.schema.links)) | {
        "times": len(true),
        "times_found": len(true & found),
    }


@contextmanager
def _scratch_database(suite: Suite) -> Iterator[tuple[str, str]]:
    """Its URL for the owner, and for the reader."""
    if suite.postgres is None:
        raise SystemExit("This step needs --postgres, the URL of a scratch server.")
    owner = urlsplit(suite.postgres)._replace(path=f"/{SCRATCH}")
    reader = owner._replace(netloc=f"{SCRATCH}:{SCRATCH}@{owner.netloc.rpartition('@')[2]}")
    with psycopg.connect(suite.postgres, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {SCRATCH}")
        try:
            server.execute(f"CREATE ROLE {SCRATCH} LOGIN PASSWORD '{SCRATCH}'")
            server.execute(f"REVOKE TEMP ON DATABASE {SCRATCH} FROM PUBLIC")
            _execute(owner.geturl(), f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {SCRATCH}")
            yield owner.geturl(), reader.geturl()
        finally:
            server.execute(f"DROP DATABASE {SCRATCH} WITH (FORCE)")
            server.execute(f"DROP ROLE IF EXISTS {SCRATCH}")


def _execute(url: str, statements: str) -> None:
    with psycopg.connect(url) as connection:
        connection.execute(statements)


def _inspected_links(url: str) -> list[Link]:
    with sqlfeat.connect(url) as db:
        return list(inspect_database(db).links)


def _chinook(suite: Suite) -> Measured:
    with _scratch_database(suite) as (owner, reader):
        _execute(owner, (suite.home / "data/chinook/chinook.sql").read_text(encoding="utf-8") + ";ANALYZE")
        declared = _inspected_links(reader)
        _execute(owner, DROP_CONSTRAINTS)
        return _compared(declared, _inspected_links(reader))


def _wide(suite: Suite) -> Measured:
    with _scratch_database(suite) as (owner, reader):
        wide_database.create(owner, WIDE_ROWS)
        if not finished(found := suite.measure(SQLFEAT, "inspect", reader)):
            return found
        links = set(map(str, _inspected_links(reader)))
    del found["other_cores"]  # the server's work cannot be told from that of others
    true = set().union(*map(wide_database.true_links, wide_database.BUSINESSES))
    return found | {
        "links": len(true),
        "missed": sorted(true - links),
        "more": sorted(links - true),
    }


def run(suite: Suite, records: Records) -> None:
    steps = suite.chosen(["links", "chinook", "wide"])
    for task in suite.tasks(TASKS) if "links" in steps else ():
        records.take((task, "links"), _links, suite, task)
    for name, step in (("chinook", _chinook), ("wide", _wide)):
        if name in steps:
            records.take((name,), step, suite)


def _links_found(*runs: Measured) -> str:
    true = sum(found["links"] for found in runs)
    missed, more = (sum(len(found[name]) for found in runs) for name in ("missed", "more"))
    return f"{true - missed} of {true} links, and {more or 'no'} others"


def report(records: Records) -> str:
    lines = []
    if runs := {task: found for task in TASKS if (found := records.get(task, "links"))}:
        times, times_found = (
            sum(found[name] for found in runs.values()) for name in ("times", "times_found")
        )
        lines.append(
            f"Given only the label table, target, time and split of {len(runs)} tasks, sqlfeat finds "
            f"{times_found} of their task files' {times} times, {_links_found(*runs.values())}."
        )
    if found := records.finished("chinook"):
        lines.append(f"In Chinook, with its constraints dropped, it finds {_links_found(found)}.")
    if found := records.finished("wide"):
        lines.append(
            f"In a generated Postgres database of 300 tables of {WIDE_ROWS:,} rows, with no constraint or "
            f"index, `inspect` takes {duration(found)}. It finds {_links_found(found)}."
        )
    return "\n".join(f"- {line}" for line in lines)
