"""Digests and computed columns by brute force, from only the rows that a cutoff could see.

It has no versions, running sums or windows, so nothing that came later can reach a value.
"""

import json
import math
import re
import string
from collections import Counter
from datetime import date, datetime, time, timedelta
from functools import cache
from statistics import fmean

from sqlfeat.kinds.activity import Activity
from sqlfeat.kinds.calculations import Calculations
from sqlfeat.kinds.items import Items
from sqlfeat.kinds.net import Net
from sqlfeat.kinds.overdue import Overdue
from sqlfeat.kinds.ratings import Ratings
from sqlfeat.kinds.records import Records
from sqlfeat.kinds.spread import Spread
from sqlfeat.kinds.unfinished import Unfinished
from tests.support.oracle import Oracle, is_before

EPOCH = datetime(1970, 1, 1)
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
SEPARATORS = re.compile(f"[{re.escape(string.punctuation)} \t\r\n\xa0\u2013\u2014\u2018\u2019\u201c\u201d]")


class KindsOracle(Oracle):
    """For schemas whose rows are dated by a time of their own, or by nothing."""

    def __init__(self, schema, data):
        super().__init__(schema, data)
        self._stored, self._by_cutoff = data, {}

    def value(self, feature, label):
        return super().value(feature, _with_computed(self.schema.label_table, label))

    def _aggregate(self, feature, label, cutoff):
        if cutoff not in self._by_cutoff:
            self._by_cutoff[cutoff] = _Past(self.schema, self._stored, cutoff)
        label = _with_computed(self.schema.label_table, label | {self.schema.cutoff.name: cutoff})
        self.data = {name: self._by_cutoff[cutoff].rows(name) for name in feature.body.tables}
        return super()._aggregate(feature, label, cutoff)


class _Past:
    def __init__(self, schema, stored, cutoff):
        self.schema, self.stored, self.cutoff, self._rows = schema, stored, cutoff, {}

    def rows(self, name):
        if name not in self._rows:
            table = self.schema[name]
            if table.derivation is None:
                rows = [
                    r for r in self.stored[name] if not table.time or is_before(r[table.time], self.cutoff)
                ]
            else:
                make = getattr(self, f"_{table.derivation.kind}")
                rows = [dict(zip(table.stored, row, strict=False)) for row in make(table.derivation)]
            self._rows[name] = [_with_computed(table, row) for row in rows]
        return self._rows[name]

    def _known(self, name, row):
        return _instant(row[self.schema[name].time]) if self.schema[name].time else datetime.min

    def _items(self, items: Items):
        source = items.source or self.schema.label.table
        first = {}
        for row in self.rows(source) if items.source else self.stored[source]:
            for item in _pieces(row[items.column], items.path) if row[items.holder] is not None else ():
                pair = row[items.holder], item
                first[pair] = min(first.get(pair, datetime.max), self._known(source, row))
        return [(*pair, known) for pair, known in first.items()]

    def _records(self, records: Records):
        """A record stands as it was at the end of the last whole period in which its item had news."""
        period = timedelta(seconds=records.period)

        def end_of(moment):
            return EPOCH - (EPOCH - max(moment, EPOCH)) // period * period if period else EPOCH

        pairs = [
            (row[records.holder], row[records.item], self._known(records.items, row))
            for row in self.rows(records.items)
            if None not in (row[records.holder], row[records.item])
        ]
        wait = timedelta(
            seconds=max(self.schema[records.source][m.column or records.via].delay for m in records.measures)
        )
        seen = [(row, self._known(records.source, row) + wait) for row in self.rows(records.source)]
        counts_rows = any(measure.column is None for measure in records.measures)
        latest = {}
        for holder, item, known in pairs:
            news = [max(known, when) for row, when in seen if row[records.via] == holder] + [
                known
            ] * counts_rows
            if ends := [end for end in map(end_of, news) if end < self.cutoff]:
                latest[item] = max(latest.get(item, EPOCH), *ends)

        def values(measure, item, until):
            rows = [row for row, when in seen if when <= until]
            holders = [h for h, own, known in pairs if known <= until and item in (None, own)]
            if measure.column is None:
                each = Counter(row[records.via] for row in rows)
                return [math.log1p(each[holder]) for holder in holders]
            found = (row[measure.column] for h in holders for row in rows if row[records.via] == h)
            return [v if measure.equals is None else v == measure.equals for v in found if v is not None]

        def lift(measure, item, until):
            own, everyone = values(measure, item, until), values(measure, None, until)
            return (sum(own) - len(own) * fmean(everyone)) / (len(own) + 10) if everyone else None

        return [
            (item, *(lift(measure, item, until) for measure in records.measures), until, None)
            for item, until in latest.items()
        ]

    def _net(self, net: Net):
        rows = [row for row in self.rows(net.source) if row[net.group] is not None]

        def less_mean(row, column):
            then = self._known(net.source, row)
            peers = [
                r[column]
                for r in rows
                if r[net.group] == row[net.group] and self._known(net.source, r) <= then
            ]
            return None if row[column] is None else row[column] - fmean(v for v in peers if v is not None)

        return [
            (row[net.entity], *(less_mean(row, m.column) for m in net.measures), self._known(net.source, row))
            for row in rows
        ]

    def _ratings(self, ratings: Ratings):
        sides = []
        for row in self.rows(ratings.source):
            one, other = (row[side] for side in ratings.sides)
            if None not in (one, other, *(row[part.column] for part in ratings.outcome)) and one != other:
                parts = [
                    row[p.column] if p.equals is None else row[p.column] == p.equals for p in ratings.outcome
                ]
                lead, known = parts[0] - parts[1] if parts else 1, self._known(ratings.source, row)
                sides += [(one, other, lead, known), (other, one, -lead, known)]

        @cache
        def rating(entity, until, rounds):
            earlier = [side for side in sides if side[0] == entity and side[3] < until]
            times = sorted({known for *_, known in earlier})[-30:]
            leads = [rated(side, rounds - 1) for side in earlier if side[3] in times]
            return sum(leads) / (len(leads) + 2)

        def rated(side, rounds):
            _, opponent, lead, known = side
            return lead + (rating(opponent, known, rounds) if rounds else 0)

        return [(side[0], side[2], rated(side, 5), side[3]) for side in sides]

    def _spread(self, spread: Spread):
        pairs = {tuple(row[end] for end in spread.ends) for row in self.rows(spread.edges)}
        pairs = {pair[::way] for pair in pairs if None not in pair for way in (1, -1)}
        nodes = {row[self.schema[spread.nodes].key[0]]: row for row in self.rows(spread.nodes)}

        def stops(start, chance=1, steps=4):
            """Each stop of each walk, with its probability."""
            onward = [end for node, end in pairs if node == start] if steps else []
            for end in onward:
                yield end, chance / len(onward)
                yield from stops(end, chance / len(onward), steps - 1)

        def mean(measure, met):
            known = [
                (nodes[n][measure.column], p)
                for n, p in met
                if nodes.get(n, {}).get(measure.column) is not None
            ]
            values = [value if measure.equals is None else value == measure.equals for value, _ in known]
            return fmean(values, [chance for _, chance in known]) if known else None

        walks = {node: list(stops(node)) for node, _ in pairs}
        return [(node, *(mean(m, met) for m in spread.measures)) for node, met in walks.items()]

    def _overdue(self, overdue: Overdue):
        [entity_key], [due_key] = self.schema[overdue.entity].key, self.schema[overdue.source].key
        matched = {tuple(row[column] for column in overdue.via) for row in self.rows(overdue.matches)}
        return [
            (entity[entity_key], *(due[m.column] for m in overdue.measures), due_at, due_at, None)
            for entity in self.rows(overdue.entity)
            for due in self.rows(overdue.source)
            if entity[overdue.on[0]] is not None and entity[overdue.on[0]] == due[overdue.on[1]]
            if (due_at := _instant(due[overdue.due_at]))
            if (due[due_key], entity[entity_key])[: len(overdue.via)] not in matched
        ]

    def _has_passed(self, when):
        return when is not None and _instant(when) < self.cutoff

    def _unfinished(self, unfinished: Unfinished):
        return [
            (
                row[unfinished.entity],
                *(row[measure.column] for measure in unfinished.measures),
                self._known(unfinished.source, row),
                None,
            )
            for row in self.rows(unfinished.source)
            if not self._has_passed(row[unfinished.end])
        ]

    def _calculations(self, made: Calculations):
        source = self.schema[made.source]
        late = {source[name].known_at for measure in made.measures for name in measure.columns} - {None}
        rows = [
            (row, max([self._known(made.source, row), *(_instant(row[name]) for name in late)]))
            for row in self.rows(made.source)
            if all(self._has_passed(row[name]) for name in late)
        ]

        def calculated(measure, row, known):
            parts = [row[name] for name in measure.columns]
            if measure.operation == "step":
                earlier = [(r, k) for r, k in rows if r[made.entity] == row[made.entity] and k < known]
                last = max((k for _, k in earlier), default=None)
                before = (r[measure.columns[0]] for r, k in earlier if k == last)
                parts.append(max((value for value in before if value is not None), default=None))
            if None in parts:
                return None
            if measure.operation == "elapsed":
                end, start = (datetime.combine(p, time()) if type(p) is date else p for p in parts)
                return (end - start) / timedelta(days=1)
            if measure.operation == "rate":
                return parts[0] / parts[1] if parts[1] else None
            return parts[0] - parts[1]

        return [
            (row[made.entity], *(calculated(measure, row, known) for measure in made.measures), known)
            for row, known in rows
        ]

    def _activity(self, activity: Activity):
        rows = ((name, column, row) for name, column in activity.parts for row in self.rows(name))
        return list(dict.fromkeys((row[column], self._known(name, row)) for name, column, row in rows))


def _instant(when):
    return datetime.combine(when, time.max) if type(when) is date else when


def _pieces(text, path):
    if path is None:
        return {
            word for word in SEPARATORS.split((text or "").translate(ASCII_LOWER)) if 2 <= len(word) <= 40
        }
    members = _under(text, path)
    return {str(member) for member in members if member is not None} if isinstance(members, list) else ()


def _under(text, path):
    value = json.loads(text) if text else None
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with_computed(table, row):
    return row | {column.name: _computed(column, row) for column in table.columns if column.source}


def _computed(column, row):
    if column.expression is None:
        return row[column.name]
    if (value := _computed(column.expression.input, row)) is None:
        return None
    arguments = column.expression.arguments
    match column.expression.function:
        case "length":
            return len(value)
        case "json":
            return _under(value, arguments)
        case "json_length":
            return len(found) if isinstance(found := _under(value, arguments), list) else None
        case "number":
            return value if isinstance(value, int | float) else None
        case "period":
            monday = value.toordinal() - value.weekday()
            return {"day": value.toordinal(), "week": monday, "month": 12 * value.year + value.month}[
                arguments[0]
            ]
        case "phase":
            return (_instant(value) - EPOCH) // timedelta(seconds=arguments[0]) % arguments[1]
        case "like_days":
            seconds = 3600 * value.hour + 60 * value.minute + value.second
            return (seconds + 86400 * (value.weekday() >= 5)) // arguments[0]
        case "month":
            return value.month
    raise AssertionError(column)
