"""The kinds of feature that go beyond an aggregate over linked tables, one to a module."""

from collections.abc import Mapping
from typing import Any

from sqlfeat.features.constants import Summaries
from sqlfeat.features.graph import Graph
from sqlfeat.features.templates import Templates
from sqlfeat.kinds.activity import Activity
from sqlfeat.kinds.calculations import Calculations
from sqlfeat.kinds.clusters import Clusters
from sqlfeat.kinds.growing import GrowingSchema
from sqlfeat.kinds.items import Items
from sqlfeat.kinds.kind import Kind
from sqlfeat.kinds.level import Level
from sqlfeat.kinds.matching import Matches
from sqlfeat.kinds.net import Net
from sqlfeat.kinds.overdue import Overdue
from sqlfeat.kinds.precedents import Precedents
from sqlfeat.kinds.ratings import Ratings
from sqlfeat.kinds.records import Records
from sqlfeat.kinds.rollup import Rollup
from sqlfeat.kinds.season import Season
from sqlfeat.kinds.spread import Spread
from sqlfeat.kinds.unfinished import Unfinished
from sqlfeat.schema.model import Schema

# They propose in this order, and each sees the tables and columns that those before it have added.
KINDS: Mapping[str, type[Kind]] = {
    "rollup": Rollup,
    "clusters": Clusters,
    "matches": Matches,
    "items": Items,
    "records": Records,
    "season": Season,
    "level": Level,
    "net": Net,
    "ratings": Ratings,
    "overdue": Overdue,
    "activity": Activity,
    "precedents": Precedents,
    "unfinished": Unfinished,
    "calculations": Calculations,
    "spread": Spread,
}


def refinement_graph(schema: Schema, summaries: Summaries, templates: Templates, **options: Any) -> Graph:
    """The graph of a schema, with all that the kinds propose for it. The options are those of `Graph`."""
    grown = GrowingSchema(schema, summaries)
    proposed = {body: name for name, kind in KINDS.items() for body in kind.propose(grown)}
    return Graph(grown.schema, summaries, templates, proposed, **options)
