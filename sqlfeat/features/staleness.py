"""What it does to a feature when its tables end long before the cutoff."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from sqlglot import exp

from sqlfeat.features.feature import Aggregate, Feature, Span, aggregates
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Schema

_SPAN_PER_GAP = 4  # a span that loses less than a quarter of its length keeps its meaning


@dataclass(frozen=True)
class Staleness:
    schema: Schema
    templates: Templates
    gaps: Mapping[str, float]  # from a table's last row to the cutoffs to be scored, where that is long

    @classmethod
    def total(cls, schema: Schema, templates: Templates) -> "Staleness":
        return cls(schema, templates, {table.name: inf for table in schema.tables if table.time})

    def gap(self, aggregate: Aggregate) -> float:
        """How long before the cutoff the freshest of the aggregate's tables ends."""
        timed = (name for name in aggregate.body.tables if self.schema[name].time)
        return min(map(self._gap_of, timed), default=0) if self.gaps else 0

    def spares(self, feature: Feature) -> bool:
        """Whether it keeps its meaning. A span would be empty, and a recency out of its range."""
        return all(map(self._spares, aggregates(feature)))

    def _spares(self, aggregate: Aggregate) -> bool:
        if not (gap := self.gap(aggregate)):
            return True
        if isinstance(aggregate.window, Span):
            return aggregate.window.length >= _SPAN_PER_GAP * gap
        template = self.templates[aggregate.function]
        is_recency = template.unit == "time" and template.definition.find(exp.Max)
        return not (is_recency or aggregate.lag)

    def _gap_of(self, table: str) -> float:
        sources = self.schema[table].traits.sources
        return self.gaps.get(table) or min(map(self._gap_of, sources), default=0)
