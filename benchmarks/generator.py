"""A shop's database of any size, with skewed keys: `python -m benchmarks.generator FOLDER EVENTS`.

Households and label rows grow with the events. Households' activity is log-normal and drifts from week to
week, so the past says something about the target: no purchase in the two weeks after the cutoff.
Products' popularity follows Zipf's law.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sqlfeat

WEEKS, FIRST_CUTOFF, HORIZON = 52, 14, 2
EVENTS_PER_HOUSEHOLD, LINES_PER_BASKET, PRODUCTS = 650, 10, 90_000
START, WEEK_SECONDS = np.datetime64("2017-01-02", "us"), 7 * 86400
TASK = sqlfeat.Task(
    table="labels",
    target="churned",
    time="cutoff",
    split="split",
    tables={
        "households": {"key": "household_id"},
        "products": {"key": "product_id"},
        "transactions": {"time": "bought_at"},
    },
    links=[
        {"from": "labels.household_id", "to": "households.household_id"},
        {"from": "transactions.household_id", "to": "households.household_id"},
        {"from": "transactions.product_id", "to": "products.product_id"},
    ],
)


@dataclass(frozen=True)
class Shop:
    events: int
    hot_percent: int = 0  # of all events, which go to one household
    own_cutoffs: bool = False  # each label row has a cutoff of its own, in place of Monday midnight
    seed: int = 0

    def within(self, home: Path) -> Path:
        """Its folder, which is written unless it is there."""
        folder = home / f"{self.events}-hot{self.hot_percent}-own{self.own_cutoffs:d}-seed{self.seed}"
        if not (folder / "task.toml").exists():
            self.write(folder)
        return folder

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        random, households = np.random.default_rng(self.seed), max(self.events // EVENTS_PER_HOUSEHOLD, 2)
        products = {
            "product_id": np.arange(PRODUCTS),
            "brand": random.choice(["National", "Private"], PRODUCTS, p=[0.75, 0.25]),
            "department": random.choice([f"department {number}" for number in range(20)], PRODUCTS),
        }
        pq.write_table(pa.table(products), folder / "products.parquet")
        sizes = {"household_id": np.arange(households), "size": random.integers(1, 6, households)}
        pq.write_table(pa.table(sizes), folder / "households.parquet")

        habit, mood = random.normal(size=(2, households))
        active = np.zeros((WEEKS, households), bool)
        with pq.ParquetWriter(folder / "transactions.parquet", self._week(random, 0, habit).schema) as writer:
            for week in range(WEEKS):
                mood = 0.9 * mood + random.normal(0, 0.44, households)
                rows = self._week(random, week, habit + mood)
                active[week, rows["household_id"].to_numpy()] = True
                writer.write_table(rows, row_group_size=122_880)
        pq.write_table(self._labels(random, active), folder / "labels.parquet", row_group_size=122_880)
        TASK.save(folder / "task.toml")

    def _week(self, random: np.random.Generator, week: int, log_activity: np.ndarray) -> pa.Table:
        lines = (self.events + week) // WEEKS
        baskets, share = lines // LINES_PER_BASKET + 1, np.exp(log_activity)
        buyers = random.choice(len(share), baskets, p=share / share.sum())
        buyers[random.random(baskets) < self.hot_percent / 100] = 0
        times = _time(week, np.sort(random.integers(WEEK_SECONDS, size=baskets)))
        basket = np.sort(random.integers(baskets, size=lines))
        sales = random.lognormal(0.8, 0.8, lines).round(2)
        return pa.table(
            {
                "household_id": buyers[basket],
                "basket_id": week * self.events + basket,
                "product_id": (PRODUCTS ** random.random(lines)).astype(np.int64),
                "quantity": random.geometric(0.7, lines),
                "sales_value": sales,
                "retail_disc": (sales * random.choice([0, 0, 0.1, 0.3], lines)).round(2),
                "bought_at": times[basket],
            }
        )

    def _labels(self, random: np.random.Generator, active: np.ndarray) -> pa.Table:
        weeks, households = range(FIRST_CUTOFF, WEEKS - HORIZON - 1), active.shape[1]
        parts = []
        for week in weeks:
            early = random.integers(WEEK_SECONDS, size=households) * self.own_cutoffs
            split = "test" if week in weeks[-6:] else "valid" if week in weeks[-12:] else "train"
            columns = {
                "household_id": np.arange(households),
                "cutoff": _time(week, -early),
                "churned": (~active[week : week + HORIZON].any(axis=0)).astype(np.int32),
                "split": pa.repeat(split, households),
            }
            parts.append(pa.table(columns))
        return pa.concat_tables(parts)


def _time(week: int, seconds: np.ndarray) -> np.ndarray:
    return START + (week * WEEK_SECONDS + seconds).astype("timedelta64[s]")


if __name__ == "__main__":
    Shop(int(sys.argv[2])).write(Path(sys.argv[1]))
