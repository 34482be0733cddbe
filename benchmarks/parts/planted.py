"""Generated signals on few rows and on many: the default search against `all` and `filter`."""

from functools import partial

from numpy.random import default_rng

import sqlfeat
from benchmarks.processes import Measured
from benchmarks.records import Records, figure, table
from benchmarks.suite import Suite
from tests.support import planted

SIZES = (200, 5_000, 1_000_000)
TEST_ROWS = 3_000
STRATEGIES = ("auto", "all", "filter")
SIGNALS = {
    "20 weak columns of 30": planted.many_weak,
    "XOR of 2 columns of 30": planted.xor,
    "1 column of 100": partial(planted.needle, columns=100),
    "A lognormal amount (MAE)": planted.lognormal,
    "A mostly-zero amount (MAE)": planted.mostly_zero,
    "The mean of 1 event column of 30": lambda rng, rows: planted.shifted_mean(rng, rows, 3 * rows, 1.5),
    "1 kind of 8 in a long table": partial(planted.long_table, kinds=8),
}
TOO_LARGE = {("1 column of 100", 1_000_000), ("1 kind of 8 in a long table", 1_000_000)}


def _scores(signal: str, rows: int) -> Measured:
    """On few rows, one draw is mostly luck."""
    seeds = range(3 if rows < 1_000 else 1)
    found = dict.fromkeys(STRATEGIES, 0.0)
    for seed in seeds:
        problem = planted.with_test_rows(SIGNALS[signal], default_rng(seed), rows, TEST_ROWS)
        for strategy in STRATEGIES:
            found[strategy] += sqlfeat.search(*problem, strategy=strategy).test / len(seeds)
    return found


def run(suite: Suite, records: Records) -> None:
    for rows in map(int, suite.chosen(map(str, SIZES))):
        for signal in SIGNALS:
            if (signal, rows) not in TOO_LARGE:
                records.take((signal, rows), _scores, signal, rows)


def report(records: Records) -> str:
    def cell(signal: str, rows: int) -> str:
        found = records.get(signal, rows)
        return " / ".join(figure(found[name]) for name in STRATEGIES) if found else "not run"

    sizes = [rows for rows in SIZES if any(records.get(signal, rows) for signal in SIGNALS)]
    header = ["`auto` / `all` / `filter`", *(f"{rows:,} rows" for rows in sizes)]
    return table(header, [[signal, *(cell(signal, rows) for rows in sizes)] for signal in SIGNALS])
