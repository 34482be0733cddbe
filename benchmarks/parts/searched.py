"""The plans that the search gives: their rate beside the fastest peer's, and on ten times the data."""

from pathlib import Path

import duckdb

from benchmarks.parts.peers import PEERS, measure_peer
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, usage
from benchmarks.suite import SEEDS, Suite

TASK, PEER, ENTITY = "retail/churn", "getml", "household_id"


def ten_times(suite: Suite, source: Path) -> Path:
    """Ten copies of every household, in the order of the original rows."""
    folder = suite.new_folder()
    for path in source.glob("*.parquet"):
        rows = duckdb.read_parquet(str(path))
        if keys := [name for name in (ENTITY, "basket_id") if name in rows.columns]:
            renumbered = ", ".join(f"{name} * 10 + copy AS {name}" for name in keys)
            copies = "SELECT *, UNNEST(RANGE(10)::INTEGER[]) AS copy FROM rows"
            rows = rows.query("rows", f"SELECT * EXCLUDE copy REPLACE ({renumbered}) FROM ({copies})")
        rows.to_parquet(str(folder / path.name), compression="zstd")
    return folder


def _rate(measured: Measured) -> float:
    """Feature values a second."""
    return measured["features"] * measured["rows"] / measured["seconds"]


def _measure(suite: Suite, seed: int, tenfold: Path) -> Measured:
    run = suite.new_folder() / "run"
    if not finished(
        found := suite.search(suite.blinded(TASK), suite.task_file(TASK), "--seed", seed, out=run)
    ):
        return found
    plan, out = run / "plan.json", run / "applied.parquet"
    transform = suite.timed("transform", plan, suite.folder(TASK), out) | {"features": found["features"]}
    peer = measure_peer(suite, TASK, PEER)
    return {
        "features": found["features"],
        "times_the_peer": _rate(transform) / _rate(peer),
        "apply": suite.timed("apply", plan, suite.folder(TASK), out) | {"output": ""},
        "apply_tenfold": suite.timed("apply", plan, tenfold, out) | {"output": ""},
    }


def run(suite: Suite, records: Records) -> None:
    tenfold = ten_times(suite, suite.blinded(TASK))
    for seed in SEEDS:
        records.take((seed,), _measure, suite, seed, tenfold)
    records.take(("search",), suite.search, tenfold, suite.task_file(TASK))


def report(records: Records) -> str:
    if not (runs := records.seeds()):
        return ""
    rates = [found["times_the_peer"] for found in runs]
    growth = [found["apply_tenfold"]["seconds"] / found["apply"]["seconds"] for found in runs]
    return (
        f"A searched plan gains less, since it has few features over several joins. Those of {len(runs)} "
        f"seeds for `{TASK}` compute {min(rates):.1f} to {max(rates):.1f} times as many values a second as "
        f"{PEERS[PEER]}. On ten copies of every household they take {min(growth):.1f} to {max(growth):.1f} "
        f"times as long, and the search takes {usage(records.get('search'))}."
    )
