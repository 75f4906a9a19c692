"""Checks a policy's `where`, and finds out from the server's plan whether deleting rows can change it."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sweeper.databases.postgres import PostgresError, Session
from sweeper.errors import SweeperError
from sweeper.stores.sql.postgres.catalog import Catalog, Relation

_OWN_FUNCTIONS = """
    SELECT DISTINCT proname::text FROM pg_proc WHERE provolatile <> 'i' AND strpos($1, proname) > 0
        AND (pronamespace <> 'pg_catalog'::regnamespace OR proname ~ '_to_xml')
"""


class Where(NamedTuple):
    sql: str = "true"
    has_subquery: bool = False
    """It reads tables, so evaluating it for one row may cost as much as for all."""
    changed_inputs: tuple[str, ...] = ()
    """The tables that it reads and a deletion may change, and the functions that may read any."""


def checked(session: Session, source: str, text: str) -> str:
    """Returns one expression in parentheses. Text that would reach out of them is an error in the second form."""
    sql = f"(\n{text}\n)"
    try:
        session.rows(f"SELECT FROM {source} WHERE {sql} LIMIT 0")
        session.rows(f"SELECT CASE WHEN\n{text}\nTHEN 1 END FROM {source} LIMIT 0")
    except PostgresError as error:
        if error.code[:2] not in ("42", "22", "0A", "08") or error.code == "42501":
            raise
        raise SweeperError(
            f"`where` is not a valid condition: {error.reason}; write one SQL condition, like status = 'done'"
        ) from None
    return sql


def examine(catalog: Catalog, table: Relation, source: str, text: str, changed: Collection[int]) -> Where:
    """`changed` has the tables that a deletion may change."""
    session = catalog.session
    sql = checked(session, source, text)
    ((plan,),) = session.rows(f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT {sql} FROM {source}")
    read = set(_subquery_tables(plan[0]["Plan"], False))
    inputs = sorted(each.label for each in map(catalog.relations.__getitem__, changed) if each[1:3] in read)
    shown = str(plan)  # with views expanded
    called = [name for (name,) in session.rows(_OWN_FUNCTIONS, shown) if re.search(rf'{re.escape(name)}"?\(', shown)]
    return Where(sql, bool(read), (*inputs, *(f"what {name}() reads" for name in called)))


def _subquery_tables(node: dict[str, Any], is_inside: bool) -> Iterator[tuple[str, str]]:
    is_inside = is_inside or node.get("Parent Relationship") in ("SubPlan", "InitPlan")
    if is_inside and "Relation Name" in node:
        yield node["Schema"], node["Relation Name"]
    for child in node.get("Plans", ()):
        yield from _subquery_tables(child, is_inside)
