"""Bodies that no join of stored tables gives. Each is a step from the label row, and leads no further."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from sqlfeat.features.digests import activity, levels, nets, overdue, records, seasons
from sqlfeat.features.digests.extension import Extension
from sqlfeat.features.model import Body
from sqlfeat.features.summary import Summaries
from sqlfeat.schema.model import Schema

Kind = Literal["items", "records", "season", "level", "net", "overdue", "activity"]


def with_digests(
    schema: Schema, summaries: Summaries, near: Sequence[Body]
) -> tuple[Schema, dict[Body, Kind]]:
    """`near` are the joins of one stored table that give a label row many rows."""
    grown = Extension(schema)
    makers: dict[Kind, Callable[[], Iterable[Body]]] = {
        "items": lambda: records.item_bodies(grown),
        "records": lambda: records.bodies(grown, summaries),
        "season": lambda: seasons.bodies(grown, near),
        "level": lambda: levels.bodies(grown, near),
        "net": lambda: nets.bodies(grown),
        "overdue": lambda: overdue.bodies(grown),
        "activity": lambda: activity.bodies(grown, near),
    }
    bodies = {body: kind for kind, make in makers.items() for body in make()}
    return grown.schema, bodies
