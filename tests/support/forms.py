"""The forms that a feature's SQL can take, run by the engine's own driver."""

from collections.abc import Iterable, Iterator, Mapping

from sqlfeat.compiler.planner import Preference
from sqlfeat.compiler.shapes import SHAPES
from sqlfeat.compiler.sql import render
from sqlfeat.compiler.statement import feature_query
from sqlfeat.features.model import Feature
from sqlfeat.features.templates import builtin_templates
from sqlfeat.schema.model import Schema
from tests.support.stores import Store

Columns = dict[str, list[float | None]]
PREFERRED = {shape: Preference(shape) for shape in SHAPES} | {
    f"{shape} on periods": Preference(shape, on_periods=True)
    for shape in ("running", "blocks", "merged_pairs")
}
FORMS = {"plain": {"plain": True}, "tuned": {}} | {name: {"prefer": each} for name, each in PREFERRED.items()}


def by_sql(
    store: Store, schema: Schema, features: Mapping[str, Feature], forms: Iterable[str]
) -> Iterator[tuple[str, Columns]]:
    """The result of each form whose text differs from those before it, in the order of the label's `n`."""
    texts = {}
    for form in forms:
        query = feature_query(schema, builtin_templates(), features, store.dialect, **FORMS[form])
        texts.setdefault(render(query, store.dialect, pretty=True), form)
    number = list(schema.label_table.by_name).index("n")
    for text, form in texts.items():
        rows = sorted(store.sql(text), key=lambda row: row[number])
        yield form, {name: [row[i - len(features)] for row in rows] for i, name in enumerate(features)}
