"""The same work when one household holds half of all events."""

from benchmarks.generator import Shop
from benchmarks.parts.scale import SIZES, measure
from benchmarks.records import Records, duration, ratio, table
from benchmarks.suite import Suite

CASES = (("apply", "weekly"), ("apply", "own"), ("search", "weekly"))
CUTOFFS = {"weekly": "35, a week apart", "own": "One for each label row"}


def _usual(records: Records, step: str, cutoffs: str):
    return records.of("scale").get("1.5M", step) if step == "search" else records.get(step, cutoffs, 0)


def run(suite: Suite, records: Records) -> None:
    for step, cutoffs in CASES:
        if step in suite.chosen(["apply", "search"]):
            for percent in [50] if step == "search" else [0, 50]:
                shop = Shop(SIZES["1.5M"], percent, own_cutoffs=cutoffs == "own")
                records.take((step, cutoffs, percent), measure, suite, shop, step)


def report(records: Records) -> str:
    rows = []
    for step, cutoffs in CASES:
        usual, hot = _usual(records, step, cutoffs), records.get(step, cutoffs, 50)
        rows.append([f"`{step}`", CUTOFFS[cutoffs], duration(usual), duration(hot), ratio(hot, usual)])
    return table(["Command", "Cutoffs", "Usual keys", "One hot key", "Ratio"], rows)
