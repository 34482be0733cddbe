"""The same work when one household holds half of all events."""

from benchmarks.generator import Shop
from benchmarks.parts.scale import SIZES, measure
from benchmarks.records import Records, ratio
from benchmarks.suite import Suite

CASES = (("apply", "weekly"), ("apply", "own"), ("search", "weekly"))


def run(suite: Suite, records: Records) -> None:
    for step, cutoffs in CASES:
        if step in suite.chosen(["apply", "search"]):
            for percent in (0, 50):
                shop = Shop(SIZES["1.5M"], percent, own_cutoffs=cutoffs == "own")
                records.take((step, cutoffs, percent), measure, suite, shop, step)


def report(records: Records) -> str:
    weekly, own, search = (ratio(records.get(*case, 50), records.get(*case, 0)) for case in CASES)
    return (
        f"Where one household has half of 1.5 million events, a search takes {search} times as long. "
        f"`apply` takes {weekly} times as long for weekly cutoffs, and {own} for a cutoff in each label row."
    )
