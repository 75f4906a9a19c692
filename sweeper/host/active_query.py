"""Asks a policy's `active` query which items are in use."""

import os
import time
from itertools import accumulate

from sweeper.config.policy import ActiveQuery
from sweeper.config.postgres_urls import is_postgres
from sweeper.errors import SweeperError
from sweeper.guards.facts import Active
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import trace

FRESH_SECONDS = 1.0
_REST_FACTOR = 4


class ActiveSource:
    """Keeps the query's answer for a second, or for four times as long as it took to get."""

    def __init__(self, query: ActiveQuery | None) -> None:
        self._query, self._answer, self._expires = query, Active(), float("-inf")

    def current(self) -> Active:
        """Returns the same object until the query is asked again."""
        started = time.monotonic()
        if self._query and started >= self._expires:
            self._answer = _ask(self._query)
            finished = time.monotonic()
            self._expires = finished + max(FRESH_SECONDS, _REST_FACTOR * (finished - started))
        return self._answer


def _ask(query: ActiveQuery) -> Active:
    try:
        values = _read_values(query)
    except SweeperError as error:
        return Active(failure=f"the active query failed: {error}")
    active = Active()
    directory = "/" if is_postgres(query.database) else os.path.dirname(query.database)
    for value in values:
        path = os.path.normpath(value)
        if not os.path.isabs(path):
            active.names.add(path)
            active.above_names.update(_parents(path.split("/")))
        if "/" not in path:
            continue
        traced = trace(os.path.join(directory, value))
        if traced.target:
            active.identities.update((identity(traced.target), *traced.links))
        else:
            # The application may know its items by paths that mean nothing here, from inside a container.
            parts = path.split("/")
            active.names.add(parts[-1])
            active.above_names.update(parent for start in range(len(parts)) for parent in _parents(parts[start:]))
    return active


def _read_values(query: ActiveQuery) -> list[str]:
    if is_postgres(query.database):
        from sweeper.databases import postgres

        return postgres.read_values(query.database, query.query)
    from sweeper.databases import sqlite as database

    return database.read_values(query.database, query.query)


def _parents(parts: list[str]) -> list[str]:
    return list(accumulate(parts[:-1], "{}/{}".format))
