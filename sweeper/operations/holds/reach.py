"""Tells what a hold means to each policy."""

import contextlib
import os
from collections.abc import Sequence
from functools import cached_property

from sweeper._text import is_url
from sweeper.config.model import Config
from sweeper.core.holds import Hold, Holds, Target, Terms
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds
from sweeper.host.snapshot import Host
from sweeper.pipeline.runner import Options
from sweeper.stores.holds import guard_class, hold_guard
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview

_ANY = Terms("", 0)


class Reach:
    """What one policy works on."""

    def __init__(self, config: Config, name: str, options: Options, host: Host) -> None:
        self._context = RunContext(config, name, options.now or 0, host, options.stop)
        self._options, self._description = options, describe(config.policies[name])

    def is_bound_by(self, hold: Hold) -> bool:
        """True also where that cannot be told."""
        description, target = self._description, hold.target
        try:
            if target.database:
                return self.covers(target) and self._keeps_a_row(hold)
            if is_url(target.path):
                return description.may_cover_name(target.path) and self._works_on(target.path)
            names = list(index_holds([hold], [*map(os.path.realpath, self._context.policy.databases)]).paths)
            if any(map(self._side_effects.on, names)):
                return True
            return description.may_cover_paths(names) and any(map(self._works_on, names))
        except (OSError, SweeperError):
            return True

    def covers(self, target: Target) -> bool:
        """Whether a row is in the policy's database, or a URL is in, at or above its root."""
        if target.database:
            return target.database == (self._description.data_file() or self._context.policy.server)
        return self._description.may_cover_name(target.path)

    def lacks(self, target: Target) -> bool:
        """Whether a row or an object that the policy covers is not there. False where that cannot be told."""
        try:
            if not target.database:
                return self._lacks_object(target.path)
            is_lacking = guard_class(self._context).lacks(target.in_database, self._context)
            return is_lacking and target.path not in self._items.paths
        except (OSError, SweeperError):
            return False

    def table_ids(self, targets: Sequence[Target]) -> dict[Target, set[str]]:
        """Returns the tables that some rows which the policy covers can be in, or nothing if that cannot be told."""
        with contextlib.suppress(OSError, SweeperError):
            if targets:
                ids = guard_class(self._context).table_ids([each.in_database for each in targets], self._context)
                return {each: ids[each.in_database] for each in targets if each.in_database in ids}
        return {}

    def _lacks_object(self, url: str) -> bool:
        if any(self._preview.gaps()) or self._items.on(url):
            return False
        return any(
            url.startswith(inventory.root + "/") and not Holds({name: _ANY for name, _ in inventory.others()}).on(url)
            for inventory in (root.inventory for root in self._preview.roots)
            if inventory.others
        )

    def _works_on(self, path: str) -> bool:
        roots, description = [root.inventory.root for root in self._preview.roots], self._description
        if any(self._preview.gaps()) or self._items.on(path) or any(description.lies_in(each, path) for each in roots):
            return True
        return any((found := description.why_not_item(root, path)) and found.is_managed for root in roots)

    def _keeps_a_row(self, hold: Hold) -> bool:
        guard = hold_guard(index_holds([hold], [hold.target.database]), self._context)
        rows = self._items.paths
        return any(self._preview.gaps()) or any(guard.on_item(row) or guard.on_dependents(row) for row in rows)

    @cached_property
    def _preview(self) -> Preview:
        return Preview.of(self._context.config, self._context.name, self._options, self._context.host)

    @cached_property
    def _items(self) -> Holds:
        """Overlap works both ways, so the index of holds also finds the items that a path concerns."""
        listings = (listing for root in self._preview.roots for listing in root.inventory.listings)
        return Holds({listing.prefix + name: _ANY for listing in listings for name in listing.names()})

    @cached_property
    def _side_effects(self) -> Holds:
        return Holds(dict.fromkeys(self._description.also_removes(self._context), _ANY))


def reaches_of(config: Config, options: Options) -> list[Reach]:
    host = Host(config)
    return [Reach(config, name, options, host) for name in config.policies]
