"""The whole of a table of events, for its recent level."""

from collections.abc import Iterator, Sequence

from sqlfeat.features.digests.extension import Extension
from sqlfeat.features.model import Body

_FEWEST_CUTOFFS = 100  # a level is one number for each cutoff, and a model would learn fewer by heart


def bodies(grown: Extension, near: Sequence[Body]) -> Iterator[Body]:
    schema = grown.schema
    if schema.cutoff is None or 0 < schema.cutoff.distinct < _FEWEST_CUTOFFS:
        return
    for body in near:
        table = schema[body.tables[0]]
        size = table.size_of(ref.column for equal in body.equalities for ref in equal if ref.instance == 0)
        if table.time and size and size.distinct > 1:
            yield Body(body.tables, ())
