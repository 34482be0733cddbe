"""Links that nobody declared: proposed by names or by values, and accepted by how well they match."""

from collections import defaultdict
from collections.abc import Iterator

from sqlfeat.errors import QueryError
from sqlfeat.inspection.clues import REASONS, Candidate, Clue, Key, KeyIndex
from sqlfeat.inspection.doubts import listed
from sqlfeat.inspection.draft import Draft, can_join
from sqlfeat.inspection.keys import could_identify, likely_composite_keys, likely_keys
from sqlfeat.inspection.probes import PROBE_VALUES, TableColumn
from sqlfeat.inspection.stated import rate_words
from sqlfeat.schema.model import Column, Link, Table, Type
from sqlfeat.schema.words import is_id_like, is_own_id, names_table, words

GOOD_MATCH = 0.9
CANDIDATES_TRIED = 5  # for one column
SECONDS_FOR_CHECK = 120  # a guess is not worth a longer statement


def infer_links(draft: Draft) -> None:
    keys = [
        Key(table, table[name], position == 0)
        for table in draft.tables.values()
        for position, name in enumerate(likely_keys(draft, table))
    ]
    _link_composites(draft)
    unnamed = _link_by_names(draft, KeyIndex(keys))
    _link_by_values(draft, unnamed, [key for key in keys if key.is_first])
    _report_repeated_keys(draft, unnamed)
    _report_loose_identifiers(draft, unnamed)


def _link_by_names(draft: Draft, keys: KeyIndex) -> list[TableColumn]:
    """Return the columns that are left with no link, and are no key."""
    left = []
    for table in draft.tables.values():
        own = {key.column.name: key for key in keys.by_table[table.name]}
        linked = {link.child_columns for link in draft.links if link.child == table.name}
        for column in could_identify(draft, table):
            if (column.name,) in linked or column.name == table.time:
                continue
            found = keys.candidates(table, column)
            if as_key := own.get(column.name):
                found = [(clue, key) for clue, key in found if _outranks(draft, key, as_key)]
            if not _link_best(draft, table, column, found) and not as_key:
                left.append((table, column.name))
    return left


def _standing(draft: Draft, key: Key) -> tuple[bool, bool, int, str]:
    return key.is_own_id, key.is_first, draft.probes.profile(key.table, key.column.name).rows, key.table.name


def _outranks(draft: Draft, key: Key, other: Key) -> bool:
    """Of two unique columns, which is the parent. A strict order, so that one-to-one links form no circle."""
    if key.table is other.table:
        return key.is_first
    return not other.is_own_id and _standing(draft, key) > _standing(draft, other)


def _link_best(draft: Draft, table: Table, column: Column, found: list[Candidate]) -> bool:
    def priority(candidate: Candidate) -> tuple[object, ...]:
        clue, key = candidate
        return clue, _namespace(draft, key.table) == _namespace(draft, table), _standing(draft, key)

    refusals = []
    for clue, key in sorted(found, key=priority, reverse=True)[:CANDIDATES_TRIED]:
        link = Link(table.name, (column.name,), key.table.name, (key.column.name,))
        if not can_join(column, key.column):
            refusal = f"the types are {column.type} and {key.column.type}"
        elif not (refusal := _try(draft, link, clue, _least_match(clue, column))):
            return True
        if clue >= Clue.SAME_NAME and (is_id_like(column.name) or can_join(column, key.column)):
            refusals.append(f"{link} was not linked: {refusal}.")
    # The doubt is filed under both ends, since either may be left out for want of this link.
    parents = [] if table.name == draft.label else [key.table.name for _, key in found]
    for name in (table.name, *parents):
        for refusal in refusals[:1]:
            draft.doubt(name, refusal)
    return False


def _namespace(draft: Draft, table: Table) -> str:
    return draft.catalog.full_name(table.name).removesuffix(table.relation)


def _least_match(clue: Clue, column: Column) -> float:
    """A parent may cover only some of the entities; but small integers overlap by chance."""
    if clue is Clue.TABLE_NAME and is_id_like(column.name):
        return 0.1
    if clue >= Clue.SAME_NAME:
        return 0.5 if column.type.is_number else 0.1
    return GOOD_MATCH


def _try(draft: Draft, link: Link, clue: Clue, least: float) -> str:
    """Add the link, or say why not."""
    child, parent = draft.tables[link.child], draft.tables[link.parent]
    try:
        with draft.probes.limited_to(SECONDS_FOR_CHECK):
            if rounding := draft.rounding(link):
                return rounding
            rate = draft.probes.match_rate(child, link.child_columns, parent, link.parent_columns)
            # An empty column has only its name to speak for it.
            is_borne_out = clue is Clue.TABLE_NAME if rate is None else rate >= least
            if not is_borne_out:
                return rate_words(rate)
            if repetition := draft.repetition(parent, link.parent_columns):
                return f"the parent's column is not unique ({repetition})"
    except QueryError as error:
        return f"it could not be checked ({error})"
    draft.links[link] = f"{REASONS[clue]}; {rate_words(rate)}"
    if clue is Clue.ACTOR and parent[link.parent_columns[0]].type.is_number:
        draft.doubt(link.child, f"link {link}: this is a guess from its name. Remove it if it is wrong.")
    if rate is not None and rate < 0.5:
        draft.doubt(link.child, f"link {link}: only {rate_words(rate)}. Remove it if it is wrong.")
    return ""


def _link_composites(draft: Draft) -> None:
    by_words = {name: {words(c.name): c for c in draft.usable(table)} for name, table in draft.tables.items()}

    def links_to(parent: Table, key: tuple[str, ...]) -> Iterator[Link]:
        for child, columns in by_words.items():
            own = [columns[words(name)] for name in key if words(name) in columns]
            is_whole = len(own) == len(key) and all(map(can_join, own, (parent[name] for name in key)))
            if is_whole and child != parent.name:
                yield Link(child, tuple(column.name for column in own), parent.name, key)

    for parent in draft.tables.values():
        if not parent.key and any(is_own_id(name, parent.relation) for name in likely_keys(draft, parent)):
            continue
        for key in likely_composite_keys(draft, parent):
            if (links := list(links_to(parent, key))) and not draft.repetition(parent, key):
                joined = [{link.child, link.parent} for link in draft.links]
                for link in links:
                    if {link.child, link.parent} not in joined:
                        _try(draft, link, Clue.SAME_NAME, GOOD_MATCH)
                break


def _link_by_values(draft: Draft, columns: list[TableColumn], keys: list[Key]) -> None:
    """Only values that would not match by chance count: text, UUIDs, and large integers with gaps."""

    def is_telling(table: Table, name: str, is_key: bool) -> bool:
        kind, profile = table[name].type, draft.probes.profile(table, name)
        if kind.is_number:
            is_sparse = profile.distinct < 0.2 * (profile.high - profile.low)
            is_large = kind is Type.INTEGER and profile.low >= 1000 and profile.distinct >= 10
            return is_large and (is_sparse or not is_key)
        is_long = kind is Type.UUID or profile.length >= (2 if profile.distinct >= 10 else 3)
        return is_long and profile.distinct >= 2

    keys = [key for key in keys if is_telling(key.table, key.column.name, True)]
    kinds = {key.column.type for key in keys}
    columns = [(t, name) for t, name in columns if t[name].type in kinds and is_telling(t, name, False)]
    found = defaultdict[int, list[Candidate]](list)
    try:
        with draft.probes.limited_to(SECONDS_FOR_CHECK):
            shared = sorted(draft.probes.shared_values(columns, [(k.table, k.column.name) for k in keys]))
    except QueryError as error:
        draft.warn(f"Links were sought by name alone, since comparing values failed: {error}.")
        return
    for child, parent, count in shared:
        sought = min(draft.probes.profile(*columns[child]).distinct, PROBE_VALUES)
        if count >= max(2, 0.7 * sought):
            found[child].append((Clue.VALUES, keys[parent]))
    for child, candidates in found.items():
        table, name = columns[child]
        _link_best(draft, table, table[name], candidates)


def _report_loose_identifiers(draft: Draft, unnamed: list[TableColumn]) -> None:
    loose = defaultdict[str, list[str]](list)
    for table, name in unnamed:
        if is_id_like(name) and name not in draft.linked_columns(table.name):
            loose[table.name].append(name)
    for name, columns in loose.items():
        draft.evidence[name].append(f"no table was found for {listed(columns)} to refer to")


def _report_repeated_keys(draft: Draft, unlinked: list[TableColumn]) -> None:
    """Say why `orders.user_id` was not linked to a `users.id` that repeats."""
    for parent, key in _repeated_keys(draft):
        for table, name in unlinked:
            if table is not parent and is_id_like(name) and names_table(name, parent.relation):
                is_linked = name in draft.linked_columns(table.name)
                if not is_linked and (repetition := draft.repetition(parent, (key,))):
                    doubt = (
                        f"{Link(table.name, (name,), parent.name, (key,))} was not linked: "
                        f"{parent.name}.{key} is not unique ({repetition}), so sums would double."
                    )
                    draft.doubt(table.name, doubt)
                    draft.doubt(parent.name, doubt)


def _repeated_keys(draft: Draft) -> Iterator[TableColumn]:
    referenced = {link.parent for link in draft.links}
    for table in draft.tables.values():
        if table.name not in referenced and not table.key:
            for column in could_identify(draft, table):
                if is_own_id(column.name, table.relation) and column.name not in likely_keys(draft, table):
                    yield table, column.name
