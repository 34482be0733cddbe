"""Planted leaks, and honest columns that look like them, under names that mean nothing."""

from collections import Counter
from typing import get_args

from benchmarks.leaks import HONEST, LEAKS, Kind, Verdict, verdict
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import Suite

SEEDS = range(1000, 1020)  # the tests use others
VERDICTS = get_args(Verdict)


def _counts(kind: Kind) -> Measured:
    found = Counter(verdict(kind, seed) for seed in SEEDS)
    return {name: found[name] for name in VERDICTS}


def run(suite: Suite, records: Records) -> None:
    kinds = {kind.__name__: kind for kind in (*LEAKS, *HONEST)}
    for name in suite.chosen(kinds):
        records.take((name,), _counts, kinds[name])


def report(records: Records) -> str:
    def row(heading: str, kinds: tuple[Kind, ...], wrong: Verdict) -> list[object]:
        found = {kind.__name__: counts for kind in kinds if (counts := records.get(kind.__name__))}
        errors = "; ".join(
            f"{name.replace('_', ' ')} ({counts[wrong]})" for name, counts in found.items() if counts[wrong]
        )
        totals = (sum(counts[name] for counts in found.values()) for name in VERDICTS)
        return [f"{len(found)} kinds of {heading}", *totals, errors or "None"]

    header = ["Shops", "Kept out or hidden", "Unproven", "Read", "Wrongly read or kept out"]
    return table(header, [row("leak", LEAKS, "read"), row("honest column", HONEST, "kept out")])
