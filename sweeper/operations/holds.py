"""Works out what a person means to hold or release, and places the holds that can be trusted to keep it."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from sweeper._text import escape, is_url, plural, unescape, with_parents
from sweeper.config import postgres_urls
from sweeper.config.model import Config
from sweeper.config.s3_urls import as_s3_url
from sweeper.core.holds import Hold, Holds, Target, Terms
from sweeper.errors import SweeperError, UsageError
from sweeper.host.context import RunContext
from sweeper.host.holds import index_holds, is_the_file
from sweeper.host.snapshot import Host
from sweeper.linux.stopping import StoppedError
from sweeper.linux.trace import is_within, resolve_above
from sweeper.linux.tree import TRASH_NAME
from sweeper.operations.trash.selection import touching
from sweeper.pipeline.job import check_may_execute
from sweeper.pipeline.runner import Options
from sweeper.records.holds.changes import Change, place_holds, release_holds
from sweeper.records.holds.store import active_holds
from sweeper.stores.holds import guard_class, hold_guard
from sweeper.stores.registry import describe
from sweeper.views.preview import Preview

_ANY = Terms("", 0)
_MOST_EXAMINED = 200  # each costs a look at every policy's roots, and so many come from a glob or a script


def hold_paths(
    config: Config, names: Sequence[str], options: Options, *, until: float | None, reason: str, force: bool, how: str
) -> Change:
    """Places the holds. The change has an error for each name that is not safe. `how` is the way to ask for `force`."""
    check_may_execute(config)
    targets, missing = _targets_to_hold(names, config, force, how)
    present, earlier = _places_of(targets, config), active_holds(config, time.time())
    change = place_holds(config.settings, targets, until=until, reason=reason, stop=options.stop)
    try:
        change.errors += [*missing, *_late_holds(config, change, present, options)]
        if not force:
            _withdraw_mistyped(config, change, earlier, options, how)
    except StoppedError:
        change.errors.append("the hold is placed, but the look for what a run took meanwhile was interrupted")
    return change


def as_typed(text: str) -> str:
    """Returns the name that is meant, which may have been copied from the log, where it is escaped."""
    return text if os.path.lexists(text) else unescape(text)


def targets_of(name: str, config: Config) -> list[Target]:
    """Returns what to hold for a name. For a symlink, that is the link and what it leads to now."""
    if not name or "\0" in name:
        raise UsageError(f"{name!r} is not a path; name a file, a directory, DATABASE#table or DATABASE#table/key")
    if url := as_s3_url(name):
        return [Target(url)]
    postgres_urls.check_typed_name(name)
    if postgres_urls.is_postgres(name):
        return [_on_postgres(name)]
    if row := _row(name, config):
        return [row]
    itself = resolve_above(name)
    given, destination = os.path.abspath(name), os.path.realpath(itself)
    targets = [Target(itself, via="" if given == itself else given)]
    return targets if destination == itself else [*targets, Target(destination, via=itself)]


def _targets_to_hold(names: Sequence[str], config: Config, force: bool, how: str) -> tuple[list[Target], list[str]]:
    """Returns what to hold, and an error for each path that does not exist. `how` is the way to force a hold."""
    targets, errors, named = [], [], [targets_of(name, config) for name in names]
    missing = {found[0].path for found in named if not force and _is_missing(found[0])}
    trashed = _in_the_trash(config, missing)
    missing.difference_update(above for path in trashed.values() for above in with_parents(path))
    for found in named:
        if found[0].path not in missing or _lies_in(found[0].path, trashed):
            targets += found
        else:
            fix = f"check the name, or {how} to hold whatever gets it"
            errors.append(f"{escape(found[0].path)} does not exist, so it is not held; {fix}")
    return targets, errors


def _places_of(targets: Sequence[Target], config: Config) -> dict[str, str]:
    """Returns the files that some targets would keep, in the trash too: each one's place, and its path in the root."""
    paths = {target.path for target in targets if not _is_no_file(target)}
    return {path: path for path in paths if os.path.lexists(path)} | _in_the_trash(config, paths)


def _in_the_trash(config: Config, paths: set[str]) -> dict[str, str]:
    """Returns the place and the former path of each entry that is, contains or lies in one of some paths."""
    found = touching(config, paths) if paths else []
    return {loaded.location(number): loaded.original(number) for loaded in found for number in loaded.numbers}


def _lies_in(path: str, trashed: dict[str, str]) -> bool:
    inside = (place + path[len(former) :] for place, former in trashed.items() if is_within(path, former))
    return any(map(os.path.lexists, inside))


def _is_missing(target: Target) -> bool:
    if _is_no_file(target) or is_branch(target.path):
        return False
    try:
        os.lstat(target.path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def is_branch(path: str) -> bool:
    """Whether a path is `REPO/.git#BRANCH`, and that branch exists. True also if git cannot tell."""
    for position in (position for position, character in enumerate(path) if character == "#"):
        if os.path.isfile(f"{path[:position]}/HEAD"):
            from sweeper.stores.git.git import Git, Owner

            ref = f"refs/heads/{path[position + 1 :]}"
            try:
                status = os.stat(path[:position])
                git = Git(Owner(status.st_uid, status.st_gid), path[:position])
                return ref in git.read("show-ref", ref, may_find_nothing=True).split()
            except (OSError, SweeperError):
                return True
    return False


def holds_to_release(names: Sequence[str], config: Config, holds: Sequence[Hold], recursive: bool) -> Iterator[Hold]:
    """Yields the holds placed under some names, or on what has them. Raises `SweeperError` for none."""
    by_path, by_link, by_inode = dict[str, list[Hold]](), dict[str, list[Hold]](), dict[int, list[Hold]]()
    for hold in holds:
        by_path.setdefault(hold.target.path, []).append(hold)
        if not hold.target.database:  # releasing a database does not release its rows
            by_inode.setdefault(hold.target.inode, []).append(hold)
        by_link.setdefault(hold.target.via, []).append(hold)
    beneath: dict[str, list[Hold]] = {}
    if recursive:
        for hold in holds:
            for container in containers(hold.target):
                beneath.setdefault(container, []).append(hold)

    def placed_as(path: str) -> list[Hold]:
        """A file that has the name now comes before one that had it."""
        named, same = by_path.get(path, []), []
        with contextlib.suppress(OSError):
            same = [hold for hold in by_inode.get(os.lstat(path).st_ino, ()) if is_the_file(hold.target, path)]
        # A hold on another hard link of the file is not this name's.
        same = [hold for hold in same if hold in named or not is_the_file(hold.target, hold.target.path)]
        own = [*same, *(hold for hold in named if not hold.target.inode)] if same else named
        return [*own, *by_link.get(path, ()), *beneath.get(path, ())]

    for name in names:
        targets = targets_of(name, config)
        # As it was typed comes first: a link on the way may since have moved to something with a hold of its own.
        spellings = (os.path.abspath(name), *(target.path for target in targets))
        if not (found := next(filter(None, map(placed_as, spellings)), None)):
            raise SweeperError(f"nothing is released: {_why_not(targets[-1], holds, config)}")
        yield from found
        yield from (each for hold in found for each in by_link.get(hold.target.path, ()))


def containers(target: Target) -> list[str]:
    """Returns the directories above a target, and for a row also its table and its database."""
    if not target.database:
        return with_parents(target.path)[1:]
    table, is_row, _ = target.path[len(target.database) :].partition("/")
    return [*([target.database + table] if is_row else ()), *with_parents(target.database)]


def _row(name: str, config: Config) -> Target | None:
    if "#" not in name or os.path.lexists(name):
        return None
    databases = {os.path.realpath(each) for policy in config.policies.values() for each in policy.databases}
    for position in (position for position, character in enumerate(name) if character == "#"):
        if (database := os.path.realpath(name[:position])) in databases:
            table, _, key = name[position + 1 :].partition("/")
            if not table:
                raise UsageError(f"{escape(name)} names no table; write DATABASE#table, or the database alone")
            return Target(f"{database}#{table}/{key}" if key else f"{database}#{table}", database)
    return None


def _on_postgres(name: str) -> Target:
    database, rest = postgres_urls.parse_name(name)
    if "#" in name and not rest:
        raise UsageError(f"{database}# names no table; write DATABASE#table, or the database alone")
    table, _, key = rest.partition("/")
    return Target(f"{database}#{rest if key else table}", database) if rest else Target(database)


def _why_not(target: Target, holds: Sequence[Hold], config: Config) -> str:
    path, above = escape(target.path), set(containers(target))
    if outer := next((hold.target.path for hold in holds if hold.target.path in above), None):
        return f"{path} has no hold of its own; it lies in {escape(outer)}, which is held, so release that"
    if inner := sum(target.path in containers(hold.target) for hold in holds):
        return f"{path} has no hold of its own; to release the {plural(inner, 'hold')} in it, add --recursive"
    return f"there is no hold on {path}; to see them all, run: {config.command('hold', '--list')}"


def idle_holds(config: Config, holds: Sequence[Hold], options: Options) -> Iterator[str]:
    """Yields a warning for each hold that is on nothing, or that no policy would touch. Scans the policies nearby."""
    reaches = _reaches(config, options)
    links = {hold.target.via for hold in holds}
    for number, hold in enumerate(holds):
        path, database = hold.target.path, hold.target.database
        if TRASH_NAME in path.split("/") or is_branch(path):
            continue
        if not _is_no_file(hold.target) and not os.path.lexists(path):
            keeps = "whatever gets that name, or had it and is in a trash"
            if number >= _MOST_EXAMINED or not _places_of([hold.target], config):
                yield f"{escape(path)} does not exist; the hold will keep {keeps}"
        elif number >= _MOST_EXAMINED or path in links or any(reach.is_bound_by(hold) for reach in reaches):
            continue
        elif database:
            yield f"no policy selects {escape(path)} or would reach it; check the table and the key"
        else:
            yield f"no policy selects {escape(path)} or anything in it, so the hold changes nothing for now"


def _late_holds(config: Config, change: Change, present: Mapping[str, str], options: Options) -> Iterator[str]:
    """Yields an error for each target that a run may have taken. `present` is `_places_of` them, from before."""

    def late(path: str, what: str) -> str:
        return f"{escape(path)} {what}; for what took it, run: {config.command('explain', path)}"

    gone = {path: None for place, path in present.items() if not os.path.lexists(place)}
    yield from (late(path, "went before the hold took effect") for path in gone)
    # Nobody looked for rows and objects beforehand, since the hold must not wait for a scan.
    unseen = [hold for hold in change.holds if _is_no_file(hold.target)]
    if unseen and change.met_a_run:
        reaches = _reaches(config, options)
        for hold in unseen[:_MOST_EXAMINED]:
            if not any(reach.is_bound_by(hold) for reach in reaches):
                yield late(hold.target.path, "may have gone before the hold took effect, as no policy finds it now")


def _withdraw_mistyped(config: Config, change: Change, earlier: Sequence[Hold], options: Options, how: str) -> None:
    """Takes back the new holds on rows and objects that do not exist, and adds an error for each to `change`.

    They were placed unseen, since a hold must not wait for a server. `how` is the way to force a hold.
    """
    unseen = [hold for hold in change.holds if _is_no_file(hold.target)]
    if not unseen or change.met_a_run:  # then `_late_holds` reports them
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


def _is_no_file(target: Target) -> bool:
    return bool(target.database) or is_url(target.path)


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
    def _side_effects(self) -> Holds:
        return Holds(dict.fromkeys(self._description.also_removes(self._context), _ANY))
