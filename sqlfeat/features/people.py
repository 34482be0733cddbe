"""Keys that name a person, and sensitive values. No condition, code or summary may single one out."""

from collections.abc import Collection

from sqlfeat.features.feature import Feature, LabelColumn, aggregates, leaves
from sqlfeat.schema.model import ColumnName, Role, Schema, Table
from sqlfeat.schema.words import entity, is_id_like, subject, vocabulary, words

PEOPLE = vocabulary(
    "account actor agent applicant author borrower buyer candidate cardholder client contact customer "
    "doctor donor driver editor employee guest holder household login manager member owner passenger "
    "patient person player profile recipient rider seller sender staff student subscriber teacher user "
    "username visitor worker"
)
_PARTICULARS = vocabulary("birth birthday birthdate dob email firstname forename lastname surname gender sex")


def is_personal(schema: Schema, table: str, column: str) -> bool:
    """Whether the column names a person, judged by its name or by the table that it refers to."""
    links = [link for link in schema.links_from(table) if column in link.child_columns]
    is_key = bool(links) or schema[table][column].role is Role.IDENTIFIER or is_id_like(column)
    if not is_key or schema[table][column].role is Role.NUMBER:
        return False
    return not PEOPLE.isdisjoint(subject(column)[-1:]) or any(lists_people(schema, k.parent) for k in links)


def has_particulars(table: Table) -> bool:
    """Whether it has columns that only a person has."""
    names = (words(column.name) for column in table.columns)
    return not _PARTICULARS.isdisjoint(word for name in names for word in (*name, "".join(name)))


def lists_people(schema: Schema, name: str) -> bool:
    return entity(schema[name].relation)[-1] in PEOPLE or has_particulars(schema[name])


def may_show(schema: Schema, feature: Feature, columns: Collection[ColumnName]) -> bool:
    """Whether the feature's values could be those of one of the columns."""
    read = {(schema.label.table, leaf.column) for leaf in leaves(feature) if isinstance(leaf, LabelColumn)}
    for aggregate in aggregates(feature):
        if aggregate.value:
            table = aggregate.body.table(schema, aggregate.value.instance)
            read.add((table.name, aggregate.value.column))
            read |= {pair for pair in columns if pair[0] in table.traits.sources}
    return not read.isdisjoint(columns)
