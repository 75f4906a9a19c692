"""Finds holds that keep nothing, as after a typing mistake, or because they came too late."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from sweeper._text import escape, is_url
from sweeper.config.model import Config
from sweeper.core.holds import Hold, Holds, Target, Terms
from sweeper.errors import SweeperError
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds
from sweeper.host.snapshot import Host
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.holds.targets import is_branch, places_of
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, release_holds
from sweeper.stores.holds import guard_class, hold_guard
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview

_ANY = Terms("", 0)
_MOST_EXAMINED = 200  # each costs a look at every policy's roots, and so many come from a glob or a script


def idle_holds(config: Config, holds: Sequence[Hold], options: Options) -> Iterator[str]:
    """Yields a warning for each hold that is on nothing, or that no policy would touch. Scans the policies nearby."""
    reaches = _reaches(config, options)
    links = {hold.target.via for hold in holds}
    for number, hold in enumerate(holds):
        path, database = hold.target.path, hold.target.database
        if TRASH_NAME in path.split("/") or is_branch(path):
            continue
        if not database and not is_url(path) and not os.path.lexists(path):
            keeps = "whatever gets that name, or had it and is in a trash"
            if number >= _MOST_EXAMINED or not places_of([hold.target], config):
                yield f"{escape(path)} does not exist; the hold will keep {keeps}"
        elif number >= _MOST_EXAMINED or path in links or any(reach.is_bound_by(hold) for reach in reaches):
            continue
        elif database:
            yield f"no policy selects {escape(path)} or would reach it; check the table and the key"
        else:
            yield f"no policy selects {escape(path)} or anything in it, so the hold changes nothing for now"


def late_holds(config: Config, change: Change, present: Mapping[str, str], options: Options) -> Iterator[str]:
    """Yields an error for each target that a run may have taken. `present` is `places_of` them, from before."""

    def late(path: str, what: str) -> str:
        return f"{escape(path)} {what}; for what took it, run: {config.command('explain', path)}"

    gone = {path: None for place, path in present.items() if not os.path.lexists(place)}
    yield from (late(path, "went before the hold took effect") for path in gone)
    # Nobody looked for rows and objects beforehand, since the hold must not wait for a scan.
    unseen = [hold for hold in change.holds if hold.target.database or is_url(hold.target.path)]
    if unseen and change.met_a_run:
        reaches = _reaches(config, options)
        for hold in unseen[:_MOST_EXAMINED]:
            if not any(reach.is_bound_by(hold) for reach in reaches):
                yield late(hold.target.path, "may have gone before the hold took effect, as no policy finds it now")


def withdraw_mistyped(config: Config, change: Change, earlier: Sequence[Hold], options: Options, how: str) -> None:
    """Takes back the new holds on rows and objects that do not exist, and adds an error for each to `change`.

    They were placed unseen, since a hold must not wait for a server. `how` is the way to force a hold.
    """
    unseen = [hold for hold in change.holds if hold.target.database or is_url(hold.target.path)]
    if not unseen or change.met_a_run:  # then `late_holds` reports them
        return
    reaches, mistyped = _reaches(config, options), set[Target]()
    were_held = {hold.target for hold in earlier}
    for target in (hold.target for hold in unseen[:_MOST_EXAMINED] if hold.target not in were_held):
        if fault := _fault(target, [reach for reach in reaches if reach.covers(target)]):
            mistyped.add(target)
            fix = f"check the name, or {how} to hold whatever gets it"
            change.errors.append(f"{escape(target.path)} {fault}, so it is not held; {fix}")
    if mistyped:
        released = release_holds(config.settings, lambda holds: (hold for hold in holds if hold.target in mistyped))
        change.lines += released.lines
        change.holds = [hold for hold in change.holds if hold.target not in mistyped]


def _fault(target: Target, reaches: Sequence["_Reach"]) -> str | None:
    if not reaches and is_url(target.path):
        return "is in no policy's database or root"
    return "does not exist" if any(reach.lacks(target) for reach in reaches) else None


def _reaches(config: Config, options: Options) -> list["_Reach"]:
    host = Host(config)
    return [_Reach(config, name, options, host) for name in config.policies]


class _Reach:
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
            names = list(index_holds([hold], []).paths)
            if any(map(self._backups.on, names)):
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
            name = target.path[len(target.database) + 1 :]
            return guard_class(self._context).lacks(name, self._context) and target.path not in self._items.paths
        except (OSError, SweeperError):
            return False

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
    def _backups(self) -> Holds:
        found = self._description.backups(self._context.config, self._context.name)
        return Holds({f"{found.directory}/{name}": _ANY for name in found.names} if found else {})
