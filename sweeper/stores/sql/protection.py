"""What holds, and the other policies on a database, keep from a deletion and from its cascades and triggers."""

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

from sweeper._text import is_url, unescape
from sweeper.config.policy import RowsPolicy
from sweeper.core.batch import Batch
from sweeper.core.holds import NO_TABLE, ROW_MARK, Holds, Terms
from sweeper.core.inventory import Inventory
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.core.veto import Veto, obstacle
from sweeper.errors import SweeperError, cause
from sweeper.host.context import RunContext, share_database
from sweeper.host.holds import index_holds
from sweeper.records.approvals import versions_in_force
from sweeper.records.holds.store import HoldsError, active_holds
from sweeper.stores.holds import HoldGuard
from sweeper.stores.sql.actions import TableBatch
from sweeper.stores.sql.backups import database_of
from sweeper.stores.sql.cascades import Tables

_NEVER = float("inf")
_Guard = TypeVar("_Guard")
Marks = Mapping[str, set[str]]
"""By name, what a table can be known by: see `Target.table_id`."""


def neighbours(context: RunContext) -> Iterator[RunContext]:
    """Yields a context for each other policy on the same database."""
    policy = context.policy_as(RowsPolicy)
    for name, other in context.config.policies.items():
        if name != context.name and isinstance(other, RowsPolicy) and share_database(policy, other):
            yield replace(context, name=name, unfinished=(), progress=lambda phase, done, total: None)


def protected_by_policies(
    context: RunContext,
    own: Tables,
    reached: Callable[[RowsPolicy], Mapping[str, Tables]],
    guard_of: Callable[[RunContext, bool], _Guard],
) -> tuple[dict[Any, Veto], list[_Guard]]:
    """Returns the tables that other policies keep whole from cascades, and a guard for each that keeps some rows.

    `reached` gives those of a policy's tables that deleting from `own` can harm, by their names in the log.
    `guard_of` reads a policy's table, and is told whether the policy asks for review. Otherwise it has a floor.
    """
    whole, guards = dict[Any, Veto](), []
    for other in chain.from_iterable(map(_in_each_version, neighbours(context))):
        policy = other.policy_as(RowsPolicy)
        needs_review = policy.review and not context.policy.review  # the person who confirms a run sees its cascades
        tables = reached(policy) if needs_review or policy.min_age or policy.keep_first or policy.floor else {}
        if needs_review:
            whole |= {each: awaits_review(name) for name, family in tables.items() for each in family - own}
            tables = {name: family for name, family in tables.items() if family & own}
        try:
            guards += [guard_of(other, needs_review)] if tables else []
        except SweeperError as error:
            for name, family in tables.items():
                detail = f"cannot tell which rows of {name} policy {other.name} keeps: {cause(error)}"
                whole |= dict.fromkeys(family, obstacle("policy", detail))
    return whole, guards


def _in_each_version(context: RunContext) -> Iterator[RunContext]:
    config, name = context.config, context.name
    for policy in versions_in_force(config, name):
        yield replace(context, config=replace(config, policies={**config.policies, name: policy}))


class Floors:
    """Tells which rows of its table a policy's floors keep, including those that are written after the scan."""

    def __init__(self, inventory: Inventory, context: RunContext, table: str, held: Collection[str] = ()) -> None:
        """`inventory` and `context` are that policy's. `held` names rows with a hold, which satisfy no floor."""
        policy, items = context.policy_as(RowsPolicy), inventory.items
        keeps = f"a row of {table} would go or change with it, and policy {context.name} keeps that row under"
        self._min_keep, keep_first = (obstacle("policy", f"{keeps} {key}") for key in ("min_keep", "keep_first"))
        self._min_age = obstacle("policy", f"{keeps} min_age")
        self._cutoff = context.now - policy.min_age if policy.min_age else _NEVER
        self._has_count = bool(policy.floor)
        self._counted: dict[str, Veto] = {}
        self._newest_after: dict[str | None, float] = {}
        self.free_after, self.free_before = -_NEVER, self._cutoff
        """No floor keeps a row whose time lies between these."""
        horizon, latest, skipped = context.now + FUTURE_AFTER, items.latest_time(), set(items.health)
        if held:
            names = (name for listing in inventory.listings for name in listing.names())
            skipped.update(index for index, name in enumerate(names) if name in held)
        for group, members in items.series():
            valid = members
            if skipped or latest > horizon:
                valid = array("q", (i for i in members if i not in skipped and items.times[i] <= horizon))
            oldest = list(islice(items.ranked(valid, newest_first=False), policy.keep_first))
            newest = list(islice(items.ranked(valid, newest_first=True), policy.floor))
            self._counted |= {_name(inventory, index): keep_first for index in oldest}
            self._counted |= {_name(inventory, index): self._min_keep for index in newest}
            self.free_after = max([self.free_after, *map(items.times.__getitem__, oldest)])
            self.free_before = min([self.free_before, *map(items.times.__getitem__, newest)])
            if newest and len(newest) == policy.floor:
                self._newest_after[group] = items.times[newest[-1]]
        if self._has_count and None not in self._newest_after:  # a group that is short of rows keeps any
            self.free_before = -_NEVER

    def on(self, name: str, time: float | None, group: str | None) -> Veto | None:
        """Returns why a row that meets the policy's `where` must stay as it is. `time` is None if it has none."""
        if self._cutoff != _NEVER and (time is None or time > self._cutoff):
            return self._min_age
        if self._has_count and time is not None and time > self._newest_after.get(group, -_NEVER):
            return self._min_keep
        return self._counted.get(name)


def _name(inventory: Inventory, index: int) -> str:
    listing, position = inventory.locate(index)
    return listing.name_at(position)


class TableHoldGuard(HoldGuard):
    """A subclass looks the holds up in its database, and fills in what they keep."""

    def __init__(self, holds: Holds, context: RunContext) -> None:
        super().__init__(holds, context)
        policy = context.policy_as(RowsPolicy)
        self._database = database = database_of(policy)
        self._whole = holds.paths.get(database) or (None if policy.server else holds.above(database))
        self._rows: dict[str, Terms] = {}
        self._parents: dict[str, Veto] = {}
        self._on_all: Veto | None = None
        if not self._whole and (held := holds.rows.get(database)):
            reached = self._look_up(held, context)
            self._on_all = self._lost_table(self.table_ids(held, context), reached, context) or self._on_all

    def _look_up(self, held: Mapping[str, Terms], context: RunContext) -> Marks:
        """`held` has the holds on the database. Returns the marks of each table that a deletion can change."""
        raise NotImplementedError

    def _lost_table(self, ids: Marks, reached: Marks, context: RunContext) -> Veto | None:
        """Vetoes every row while a hold's table has lost its name, since any of them may be what was meant."""
        for target in self.holds.row_targets[self._database]:
            table, present = target.in_database.partition("/")[0], ids.get(target.in_database, set())
            if not present and target.table_id != NO_TABLE:
                fault, holds = "no longer exists", ["--recursive", f"{target.database}#{table}"]
            elif successor := _successor(set(target.table_id.split()), present, reached):
                fault, holds = f"seems to have rows in {successor} now", [target.path]
            else:
                continue
            command = unescape(context.config.command("release", *holds))
            fix = f"hold what must stay under its new name, then run: {command}"
            return obstacle("hold", f"the table {table}, which has holds, {fault}; {fix}")
        return None

    def _keep(self, table: str, rows: Iterable[str], terms: Terms) -> None:
        self._rows |= {f"{self._database}#{table}/{name}": terms for name in rows}

    def _keep_parents(self, table: str, rows: Iterable[str], child: str, terms: Terms) -> None:
        self._parents |= dict.fromkeys((f"{self._database}#{table}/{name}" for name in rows), held_child(child, terms))

    def on_item(self, target: str) -> Terms | None:
        return self._whole or self._rows.get(target)

    def on_dependents(self, target: str) -> Veto | None:
        return self._parents.get(target) or self._on_all

    def on_side_effects(self, batch: Batch) -> Veto | None:
        return None  # they are only counts, and `on_dependents` knows the rows

    def restrict(self, step: Batch) -> Batch:
        assert isinstance(step, TableBatch)
        if not (held := {each for each in step.surplus if self.holds.on(each.target)}):
            return step
        also, surplus = ([each for each in effects if each not in held] for effects in (step.also, step.surplus))
        return replace(step, also=also, surplus=surplus)


def _successor(noted: set[str], present: set[str], reached: Marks) -> str | None:
    """Returns a table with one of a hold's `noted` marks that is not `present` under the held name.

    That is a coincidence, as after VACUUM, if the held name still has the noted row and the other table has not.
    """
    rows = {mark for mark in present if mark.startswith(ROW_MARK)}
    named = present - rows
    others = {name: marks for name, marks in reached.items() if marks.isdisjoint(named)}
    moved, stayed = noted - present, noted & rows
    return min((name for name, marks in others.items() if moved & marks and stayed <= marks), default=None)


def held_child(table: str, terms: Terms) -> Veto:
    return Veto("hold", f"a row of {table} would go or change with it, and is held {terms}")


def awaits_review(table: str) -> Veto:
    return obstacle("review", f"rows of {table} would go or change with it, and their policy asks for a person")


def held_in(database: str, context: RunContext) -> Mapping[str, Terms]:
    """Reads the holds that are now on a database's tables and rows. Raises `HoldsError`."""
    holds = [hold for hold in active_holds(context.config, context.now) if hold.target.database]
    return index_holds(holds, [] if is_url(database) else [database]).rows.get(database, {}) if holds else {}


def held_at_planning(database: str, context: RunContext) -> Mapping[str, Terms]:
    """If this user may not read the holds, only a dry run comes this far, and it has warned."""
    try:
        return held_in(database, context)
    except HoldsError as error:
        if not error.is_denied:
            raise
        return {}
