"""What the other policies on a database keep from cascades and triggers: all under `review`, and their floors."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from sweeper.config.policy import RowsPolicy
from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection, obstacle
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.errors import cause
from sweeper.host.context import RunContext

_NEVER = float("inf")


def neighbours(context: RunContext) -> Iterator[RunContext]:
    """Yields a context for each other policy on the same database."""
    policy = context.policy_as(RowsPolicy)
    for name, other in context.config.policies.items():
        if name != context.name and isinstance(other, RowsPolicy) and _share_database(policy, other):
            yield replace(context, name=name, unfinished=(), progress=lambda phase, done, total: None)


def has_floor(policy: RowsPolicy) -> bool:
    return bool(policy.min_age or policy.keep_first or policy.floor)


def unknown_floor(table: str, policy_name: str, error: Exception) -> Objection:
    """Returns what protects a whole table whose policy cannot be read."""
    return obstacle("policy", f"cannot tell which rows of {table} policy {policy_name} keeps: {cause(error)}")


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
        self._counted: dict[str, Objection] = {}
        self._newest_after: dict[str | None, float] = {}
        horizon, skipped = context.now + FUTURE_AFTER, set(items.health)
        if held:
            skipped.update(index for index, name in _names(inventory) if name in held)
        for group, members in items.series():
            valid = [index for index in members if index not in skipped and items.times[index] <= horizon]
            if policy.keep_first:
                oldest = islice(items.ranked(valid, newest_first=False), policy.keep_first)
                self._counted |= {_name(inventory, index): keep_first for index in oldest}
            newest = list(islice(items.ranked(valid, newest_first=True), policy.floor))
            self._counted |= {_name(inventory, index): self._min_keep for index in newest}
            if newest and len(newest) == policy.floor:
                self._newest_after[group] = items.times[newest[-1]]

    def on(self, name: str, time: float | None, group: str | None) -> Objection | None:
        """Returns why a row that meets the policy's `where` must stay as it is. `time` is None if it has none."""
        if self._cutoff != _NEVER and (time is None or time > self._cutoff):
            return self._min_age
        if self._has_count and time is not None and time > self._newest_after.get(group, -_NEVER):
            return self._min_keep
        return self._counted.get(name)


def _name(inventory: Inventory, index: int) -> str:
    return inventory.target(index).removeprefix(inventory.locate(index)[0].prefix)


def _names(inventory: Inventory) -> Iterator[tuple[int, str]]:
    for listing, span in inventory.spans():
        yield from zip(span, listing.names(), strict=True)


def _share_database(one: RowsPolicy, other: RowsPolicy) -> bool:
    if one.server or other.server:
        return one.server == other.server
    try:
        return os.path.samefile(one.database, other.database)
    except OSError:
        return False
