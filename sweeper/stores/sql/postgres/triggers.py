"""Names the tables that a deletion's triggers and rules may touch, from the words in their source.

This is for the dry run only. The guards go by what the server counts.
"""

import re
from collections.abc import Iterator

from sweeper.databases.postgres import array, oids
from sweeper.stores.sql.cascades import WRITES, Triggered
from sweeper.stores.sql.postgres.catalog import Catalog, Relation
from sweeper.stores.sql.postgres.schema import PostgresTableInfo

_ANY_TABLE = "*"
_EVENTS = {"insert": (4, "3"), "delete": (8, "4"), "update": (16, "2"), "truncate": (32, "")}
"""The bit in a trigger's `tgtype`, and a rule's `ev_type`."""
_FUNCTION = "p.oid, p.prosrc, CASE WHEN lanname IN ('sql', 'plpgsql') THEN pg_get_functiondef(p.oid) END, lanname::text"
_FUNCTIONS = "pg_proc p JOIN pg_language l ON l.oid = p.prolang"
_TRIGGERS = f"""
    SELECT {_FUNCTION} FROM {_FUNCTIONS} JOIN pg_trigger ON tgfoid = p.oid
    WHERE NOT tgisinternal AND tgenabled <> 'D' AND tgrelid = ANY($1::oid[]) AND tgtype & $2::int > 0
"""
_CALLED = f"""
    SELECT {_FUNCTION} FROM {_FUNCTIONS} WHERE proname::text = ANY($1::text[]) AND prokind IN ('f', 'p')
        AND provolatile = 'v' AND pronamespace <> 'pg_catalog'::regnamespace AND lanname NOT IN ('c', 'internal')
"""
_RULES = "SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = ANY($1::oid[]) AND ev_type::text = $2"
_WORD = r'(?:"(?:[^"]|"")+"|[\w$]+)'
_NAME = rf"(?:only\s+)?({_WORD}(?:\.{_WORD})?)"
_WRITE = re.compile(
    r"\b(?:(insert|merge)\s+into|(delete)\s+from|(update)|(truncate)(?:\s+table)?|(drop|alter)\s+table(?:\s+if\s+exists)?)"
    rf"\s+(?={_NAME}((?:\s*,\s*{_NAME})*))",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"('(?:[^']|'')*')|--[^\n]*|/\*.*?\*/", re.DOTALL)


def triggered_tables(table: PostgresTableInfo) -> Triggered:
    """Follows the functions that triggers call, and the triggers and foreign keys of the tables that they write to."""
    catalog, found = table.catalog, dict[str, set[str]]()
    waiting = [(table.losing, "delete"), (table.updated, "update")] if table.is_triggered else []
    seen, functions = set(waiting), set[int]()
    while waiting:
        for source in _sources(catalog, *waiting.pop(), functions):
            if source is None or re.search(r"\bexecute\b", source, re.IGNORECASE):
                found[_ANY_TABLE] = {"change"}
            if source and re.search(r"\blo_(?:unlink|manage)\b", source):
                found["pg_largeobject_metadata"] = {"delete"}
            for relation, verb in _writes(catalog, source or ""):
                found.setdefault(relation.label, set()).add(verb)
                if verb in _EVENTS and (event := (catalog.family(relation), verb)) not in seen:
                    seen.add(event)
                    waiting.append(event)
    return found


def _sources(catalog: Catalog, tables: frozenset[int], verb: str, seen: set[int]) -> Iterator[str | None]:
    """Yields the source of all that an event runs, or None where that is not SQL."""
    session, (bit, event) = catalog.session, _EVENTS[verb]
    waiting = session.rows(_TRIGGERS, oids(tables), bit)
    waiting += [(None, "", rule, "sql") for (rule,) in session.rows(_RULES, oids(tables), event)]
    while waiting:
        oid, symbol, source, language = waiting.pop()
        if oid in seen:
            continue
        seen.update([oid] if oid else [])
        if source is None:
            if language != "internal":  # those only set columns of the row
                yield symbol if symbol == "lo_manage" else None
            continue
        yield (source := _COMMENT.sub(lambda match: match[1] or " ", source))
        words = re.findall(rf"({_WORD})\s*\(", source)
        waiting += session.rows(_CALLED, array([each.strip('"') if '"' in each else each.lower() for each in words]))


def _writes(catalog: Catalog, source: str) -> Iterator[tuple[Relation, str]]:
    schemas = {each.schema for each in catalog.relations.values()}
    for match in _WRITE.finditer(source):
        verb = next(filter(None, match.groups()[:5])).lower()
        for name in (match[6], *re.findall(_NAME, match[7], re.IGNORECASE)):
            # A function can have a search path of its own.
            for relation in catalog.matching(name) or catalog.matching(name, schemas):
                yield from (
                    (relation, each) for each in (("delete", "insert", "update") if verb == "merge" else [verb])
                )
                if verb == "insert" and re.search(r"\bdo\s+update\b", source[match.end() :].partition(";")[0], re.I):
                    yield relation, "update"
                if verb == "delete":
                    acting = (each for each in catalog.references(relation) if each.on_delete in WRITES)
                    yield from (
                        (catalog.labelled[each.child], "delete" if each.on_delete == "CASCADE" else "update")
                        for each in acting
                    )
