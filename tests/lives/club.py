"""A club's database, with awkward names and stored forms, in which any kind of signal can be planted.

A few members stay throughout, and most for a week. Each day's outcome follows the signals that are planted,
and each signal is made of what was known before that day.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

START = datetime(2023, 1, 2)
DAYS, STAY = 182, 6
PRODUCTS = 12

TABLES = {
    "Members": {
        "key": "member id",
        "time": "Joined",
        "fixed": True,
        "roles": {"ends": "time"},
    },
    "order": {
        "key": "no",
        "time": "placed",
        "loaded_at": "loaded",
        "known_at": {"Amount €": "billed"},
        "formats": {"placed": "epoch milliseconds"},
        "fixed": True,
    },
    "products": {"key": "id", "fixed": True},
    "pings": {"time": "at", "formats": {"at": "iso"}, "fixed": True},
    "exams": {"key": "id", "fixed": True},
    "marks": {"time": "day", "formats": {"day": "yyyymmdd"}, "fixed": True},
    "duties": {"key": "id", "time": "set", "fixed": True},
    "done": {"time": "when"},
    "tags": {"key": "id"},
    "tagged": {"fixed": True},
    "teams": {"key": "name", "fixed": True},
    "visits": {"key": "id", "time": "came", "known_at": {"paid": "paid"}, "fixed": True},
    "bouts": {"time": "on", "fixed": True},
    "districts": {"key": "id", "fixed": True},
    "borders": {"fixed": True},
    "late pings": {
        "query": """SELECT who, pings.at, a FROM pings WHERE a > 0""",
        "time": "at",
        "fixed": True,
    },
}
LINKS = [
    *(
        {"from": f"{table}.who", "to": "Members.member id"}
        for table in ("order", "pings", "marks", "duties", "tagged", "visits", "late pings")
    ),
    *({"from": f"bouts.{side}", "to": "Members.member id"} for side in ("Winner", "Loser")),
    *({"from": end, "to": "districts.id"} for end in ("Members.district", "borders.From", "borders.To")),
    {"from": "order.product", "to": "products.id"},
    {"from": "marks.exam", "to": "exams.id"},
    {"from": "done.duty", "to": "duties.id"},
    {"from": "tagged.tag", "to": "tags.id"},
    {"from": "Members.team's name", "to": "teams.name", "match": "normalised"},
]


def forget_the_future(store, cutoff):
    """Leave only what was known before a midnight."""
    text, milliseconds = f"'{cutoff}'", int((cutoff - datetime(1970, 1, 1)).total_seconds() * 1000)
    store.sql(f"""
        DELETE FROM "order" WHERE placed >= {milliseconds} OR loaded >= {text};
        UPDATE "order" SET "Amount €" = NULL, billed = NULL WHERE billed >= {text};
        DELETE FROM pings WHERE "at" >= '{cutoff:%Y-%m-%d}';
        DELETE FROM marks WHERE day >= {cutoff:%Y%m%d};
        DELETE FROM bouts WHERE "on" >= {text};
        DELETE FROM duties WHERE "set" >= {text};
        DELETE FROM done WHERE "when" >= {text};
        DELETE FROM visits WHERE came >= {text};
        UPDATE visits SET paid = NULL WHERE paid >= {text};
        DELETE FROM tagged WHERE who IN (SELECT "member id" FROM "Members" WHERE "Joined" >= {text});
        DELETE FROM "Members" WHERE "Joined" >= {text};
        UPDATE outcomes SET yes = NULL, grade = NULL, amount = NULL WHERE "As Of" >= {text}""")


def moments(days):
    return np.datetime64(START, "s") + (np.asarray(days) * 86400).round().astype("timedelta64[s]").astype(
        "timedelta64[us]"
    )


@dataclass
class Club:
    """`member` and `day` have an item for each day of each membership."""

    seed: int
    regulars: int = 14
    visitors: int = 500
    tables: dict = field(default_factory=dict)
    signals: dict = field(default_factory=dict)

    def __post_init__(self):
        self.rng = rng = np.random.default_rng(self.seed)
        self.first = np.r_[np.full(self.regulars, 2), np.sort(rng.integers(2, DAYS - STAY, self.visitors))]
        self.stay = np.r_[np.full(self.regulars, DAYS - 2), np.full(self.visitors, STAY)]
        self.member = np.repeat(np.arange(len(self.first)), self.stay)
        self.day = np.concatenate(
            [first + np.arange(n) for first, n in zip(self.first, self.stay, strict=True)]
        )
        self.ids = np.array([f"m'{number:03}" for number in range(len(self.first))])
        self.who, self.home = self.ids[self.member], rng.uniform(0, 1, (2, len(self.ids)))
        for make in (self._members, self._pings, self._marks, self._duties, self._tags):
            make()
        bouts = np.random.default_rng(0).integers([self.regulars, self.regulars, DAYS - 2], size=(60, 3)).T
        self.tables["bouts"] = {
            "Winner": self.ids[bouts[0]],
            "Loser": self.ids[bouts[1]],
            "on": moments(bouts[2] + 1.5),
        }
        self.tables["Members"]["district"] = np.arange(len(self.ids)) % 5
        self.tables["districts"] = {"id": np.arange(5), "rent €": [1.5, None, 4.25, 2.0, 9.5]}
        self.tables["borders"] = {"From": [0, 1, 2, 3], "To": [1, 2, 3, 4]}
        self.signals["calendar"] = self.day % 7 >= 5

    def fill(self, store, planted):
        """Store the tables, with outcomes that follow the planted signals."""
        level = sum(_standard(self.signals[kind]) for kind in planted) / len(planted) ** 0.5
        for name, columns in (self.tables | self._outcomes(level)).items():
            store.load(name, pa.table(columns))

    def _members(self):
        rng, count = self.rng, len(self.ids)
        is_keen, team, rating = rng.random(count) < 0.4, rng.integers(150, size=count), rng.normal(size=150)
        filler = ["likes", "plays", "often", "walks", "reads", "cooks", "swims", "sings"]
        self.tables["teams"] = {"name": [f"Team {n} FC" for n in range(150)], "rating%": rating}
        self.tables["Members"] = {
            "member id": self.ids,
            "Joined": moments(self.first - 1.9),
            "ends": moments(self.first + self.stay - 0.5),
            "bio": [" ".join([*rng.choice(filler, 4), "keen" if keen else "calm"]) for keen in is_keen],
            "team's name": [f"TEAM {n}, fc" if n % 2 else f"team {n} f.c." for n in team],
            "lat": self.home[0],
            "lon": self.home[1],
        }
        self.signals |= {"items": is_keen[self.member], "matches": rating[team[self.member]]}

    def _pings(self):
        """One in the afternoon before each day of a membership, and for some one in the morning too."""
        rng, rows = self.rng, len(self.day)
        own = np.r_[np.arange(rows), np.flatnonzero(rng.random(rows) < 0.4)]
        member, day = self.member[own], self.day[own]
        a, b, speed, noise = rng.normal(size=(4, len(own))).round(3)
        place = rng.uniform(0, 1, (2, len(own))).round(4)
        habit, weather = rng.normal(size=(len(self.ids), 7)), rng.normal(size=DAYS)
        times = moments(
            day - 1 + np.where(np.arange(len(own)) < rows, 0.7, 0.4) + rng.uniform(0, 0.1, len(own))
        )
        self.tables["pings"] = {
            "who": self.ids[member],
            "at": np.datetime_as_string(times).tolist(),
            "a": a,
            "b": b + rng.normal(0, 4, len(self.ids))[member],
            "c": habit[member, (day - 1) % 7] + noise / 10,
            "d": weather[day] + rng.normal(0, 2, len(own)),
            "payload": [json.dumps({"Speed (km/h)": value}) for value in speed],
            "lat": place[0],
            "lon": place[1],
        }
        self.signals |= {
            "aggregate": np.bincount(own, a),
            "arithmetic": b[:rows],
            "json": speed[:rows],
            "distance": np.hypot(*(place[:, :rows] - self.home[:, self.member])),
            "season": habit[self.member, self.day % 7] * (self.member < self.regulars),
            "level": weather[self.day],
        }

    def _marks(self):
        """Exams differ far more than their candidates do."""
        rng = self.rng
        exam, skill = 3 * self.day + rng.integers(3, size=len(self.day)), rng.normal(size=len(self.day))
        days = (START + timedelta(int(day) - 1) for day in self.day)
        self.tables["exams"] = {"id": np.arange(3 * DAYS), "room": rng.integers(4, size=3 * DAYS)}
        self.tables["marks"] = {
            "who": self.who,
            "exam": exam,
            "day": [int(f"{day:%Y%m%d}") for day in days],
            "mark": (skill + rng.normal(0, 20, 3 * DAYS)[exam]).round(2),
        }
        self.signals["net"] = skill

    def _duties(self):
        """A duty that is not done by its time is done a day later."""
        rng = self.rng
        row = np.flatnonzero(rng.random(len(self.day)) < 0.8)
        due, is_late = self.day[row] - 0.3, rng.random(len(row)) < 0.4
        ahead, ids = rng.uniform(0.1, 1.5, len(row)), np.arange(len(row))
        self.tables["duties"] = {
            "id": ids,
            "who": self.who[row],
            "set": moments(due - 1.55),
            "due": moments(due),
        }
        self.tables["done"] = {"duty": ids, "when": moments(np.where(is_late, due + 1, due - ahead))}
        self.signals["overdue"] = np.bincount(row, is_late, len(self.day))

    def _tags(self):
        tags = np.array([self.rng.choice(120, 3, replace=False) for _ in self.ids])
        self.tables["tags"] = {"id": np.arange(120)}
        self.tables["tagged"] = {"who": self.ids.repeat(3), "tag": tags.ravel()}
        self.signals["records"] = self.rng.normal(size=120)[tags].sum(axis=1)[self.member]

    def _outcomes(self, level):
        """Orders are placed by day. Some are loaded, and all are billed, days later."""
        rng, rows = self.rng, len(level)
        noisy = level + rng.normal(0, 0.3, rows)
        row = np.repeat(np.arange(rows), np.clip(np.ceil(1.5 * noisy), 0, 4).astype(int))
        placed = self.day[row] + rng.uniform(0.4, 0.9, len(row))
        taste = self.member[row] + rng.geometric(0.6, len(row))
        return {
            "products": {"id": np.arange(PRODUCTS), "price": rng.integers(1, 9, PRODUCTS)},
            "order": {
                "no": np.arange(len(row)),
                "who": self.who[row],
                "product": taste % PRODUCTS,
                "placed": moments(placed).astype("datetime64[ms]").astype(np.int64),
                "loaded": moments(placed + rng.choice([0.01, 1.2, 5], len(row), p=[0.85, 0.1, 0.05])),
                "billed": moments(placed + rng.uniform(0.5, 2.5, len(row))),
                "Amount €": rng.uniform(9, 11, len(row)).round(2),
            },
            "visits": {
                "id": np.arange(rows),
                "who": self.who,
                "came": moments(self.day + 0.25),
                "paid": moments(self.day + np.where(noisy > 0, 0.8, 3)),
                "guests": rng.integers(3, size=rows),
            },
            "outcomes": {
                "who": self.who,
                "As Of": moments(self.day),
                "guests": rng.integers(3, size=rows),
                "yes": noisy > 0,
                "grade": np.array(["it's low", "mid", "HIGH"])[np.digitize(noisy, [-0.5, 0.5])],
                "amount": (100 * noisy).round(2),
            },
        }


def _standard(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std()
