"""Works out what a person means to hold or release."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from sweeper._text import escape, plural, unescape, with_parents
from sweeper.config import postgres_urls
from sweeper.config.model import Config
from sweeper.config.s3_urls import as_s3_url
from sweeper.core.holds import Hold, Target
from sweeper.errors import SweeperError, UsageError
from sweeper.host.holds import is_the_file
from sweeper.linux.trace import resolve_above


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
