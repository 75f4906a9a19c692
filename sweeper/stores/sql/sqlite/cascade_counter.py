"""Counts the rows that each DELETE changes, through cascades and the application's triggers alike."""

import sqlite3
from collections import Counter

from sweeper.databases.sql import quoted
from sweeper.stores.sql.sqlite.effects import UPDATES, Effect
from sweeper.stores.sql.sqlite.schema import Table


class CascadeCounter:
    """Counts with temporary triggers, which belong to one connection and leave no trace in the database."""

    def __init__(self, connection: sqlite3.Connection, table: Table) -> None:
        self._own = Effect(table.name, "CASCADE")
        self._effects: list[Effect] = []
        self._seen: Counter[Effect] = Counter()
        connection.create_function("sweeper_saw", 1, self._saw)
        for number, (effect, event) in enumerate(_events(table)):
            self._effects.append(effect)
            connection.execute(
                f"CREATE TEMP TRIGGER sweeper_count_{number} AFTER {event} ON main.{quoted(effect.table)} "
                f"BEGIN SELECT sweeper_saw({number}); END"
            )

    def take_own(self) -> int:
        """Returns how many rows of the policy's table went since the last call. 0 if only the named one can."""
        return self._seen.pop(self._own, 0)

    def take(self) -> Counter[Effect]:
        seen, self._seen = self._seen, Counter()
        return seen

    def _saw(self, number: int) -> None:
        self._seen[self._effects[number]] += 1


def _events(table: Table) -> list[tuple[Effect, str]]:
    reach = table.reach
    actions = {name: "TRIGGER" for name in reach.written if "delete" in reach.triggered.get(name, ())}
    actions.update((each.child, "CASCADE") for each in table.references if each.on_delete == "CASCADE")
    if actions:
        actions[table.name] = "CASCADE"
    return [(Effect(name, action), "DELETE") for name, action in actions.items()] + [
        (Effect(each.child, each.on_delete), f"UPDATE OF {', '.join(quoted(column) for column, _ in each.columns)}")
        for each in table.references
        if each.on_delete in UPDATES
    ]
