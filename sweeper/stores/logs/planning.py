"""Sorts the scanned files of one root into logs to rotate and archives to judge."""

import io
import math
import os
import re
import stat
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from itertools import accumulate

from sweeper._text import escape, human_size
from sweeper.config.globs import Matcher
from sweeper.config.policy import LogfilePolicy
from sweeper.config.policy.files import is_compressed
from sweeper.core.batch import Batch
from sweeper.core.listing import SEPARATOR
from sweeper.core.problem import Problem
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.core.verbs import Verb
from sweeper.core.veto import Cause, Veto
from sweeper.databases.sqlite import SIDECARS
from sweeper.errors import cause
from sweeper.host.context import RunContext
from sweeper.linux.archive import compressed, written_size
from sweeper.linux.files import open_file
from sweeper.linux.mounts import space
from sweeper.linux.tree import BLOCK
from sweeper.stores.files import outer_items
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.listing import RECORD, PathListing, open_directory_of
from sweeper.stores.logs.rotation import HARD_LINKED, Rotation
from sweeper.stores.selection.misleading import ItemChange, misjudged

_NAME_MAX = 255
_SLACK_BYTES = 16 << 10  # for the directory entry, and rounding up to blocks
_EMPTYING = ItemChange({"ctime": "emptying it would renew"}, shrinks="emptied")
_ABOUT_TO_BE_MADE = Veto("new", "this run makes it")
_DATABASE = Veto("database", "part of a SQLite database, which emptying would destroy; narrow `match`")
_SQLITE_HEADER = b"SQLite format 3\0"
_ARCHIVE = re.compile(r"(.+)\.([0-9]{8}T[0-9]{6}Z)\.gz", re.S)


class LogPlanner:
    def __init__(self, policy: LogfilePolicy, context: RunContext, enclosing: EnclosingItems) -> None:
        self._policy, self._context, self._enclosing = policy, context, enclosing
        self.archives: list[PathListing] = []
        """Includes those that the rotations are about to make, so that the rules count them."""
        self.rotations: list[Rotation] = []
        self.unmade: list[tuple[PathListing, Rotation]] = []
        self.marked: set[str] = set()
        self.warnings: list[str] = []
        self.cautions: list[str] = []
        self.problems: list[Problem] = []
        self._newest: dict[str, float] = {}

    def add(self, listings: Sequence[PathListing]) -> None:
        """Takes in all the files that the scan of one root found."""
        self._warn_if_archives_are_excluded(listings)
        for listing in listings:
            self._add_archives(listing)
        for listing in listings:
            is_log = self._log_test(listing)
            for position, name in enumerate(listing.names()):
                if (kept := listing.vetoes.get(position)) and kept.cause is Cause.MARKER and is_log(name):
                    self.marked.add(listing.prefix + name)
                is_large = listing.fingerprint(position).size > self._policy.max_size
                if is_large and is_log(name) and not self._is_mostly_hole(listing, name):
                    self._add_rotation(listing, position, name)

    def freed_by(self, rotation: Batch) -> int:
        """Returns the bytes that a rotation will free, less what its archive will take."""
        assert isinstance(rotation, Rotation)
        return rotation.listing.weigh(rotation.positions).bytes - self._archive_blocks(rotation) * BLOCK

    def _warn_if_archives_are_excluded(self, listings: Sequence[PathListing]) -> None:
        policy = self._policy
        if not policy.exclude or not (policy.has_keep_rule or policy.takes_kept_items):
            return
        for listing in listings:
            is_excluded = _name_test(Matcher.for_exclude(policy.exclude), listing)
            for log in filter(self._log_test(listing), listing.names()):
                if is_excluded(archive := archive_name(log, int(self._context.now))):
                    self.warnings.append(
                        f"exclude hides archives like {escape(archive)}, so they are never deleted; "
                        f"archives are never rotated, so narrow that pattern: {escape(listing.prefix + log)}"
                    )
                    return

    def _is_mostly_hole(self, listing: PathListing, name: str) -> bool:
        """Whether only its hole puts a log over max_size. Rotated in every run, it would push out its archives."""
        if not self._policy.copytruncate:
            return False
        try:
            with _open_log(listing, name) as log:
                return written_size(log.fileno()) <= self._policy.max_size
        except OSError:  # the rotation will say what is wrong
            return False

    def _log_test(self, listing: PathListing) -> Callable[[str], bool]:
        match = _name_test(Matcher.for_match(self._policy.match), listing)
        exclude = _name_test(Matcher.for_exclude(self._policy.exclude), listing)
        return lambda name: bool(match(name)) and not exclude(name) and not is_compressed(name)

    def _add_archives(self, listing: PathListing) -> None:
        is_log = self._log_test(listing)
        found = [
            (position, name, *parsed)
            for position, name in enumerate(listing.names())
            if (parsed := parse_archive(name)) and is_log(parsed[0]) and self._is_trusted(listing, name, parsed[0])
        ]
        if not found:
            return
        positions, names, logs, times = zip(*found, strict=True)
        for log, moment in zip(logs, times, strict=True):
            if moment <= self._context.now + FUTURE_AFTER:
                self._newest[listing.prefix + log] = max(moment, self._newest.get(listing.prefix + log, moment))
        archives = replace(
            listing,
            packed_names=SEPARATOR.join(names),
            times=array("d", times),
            groups=["/".join((*listing.parts, log)) for log in logs],
            records=b"".join(RECORD.pack(*listing.record(position)) for position in positions),
            roles={new: listing.roles[old] for new, old in enumerate(positions) if old in listing.roles},
            vetoes={new: listing.vetoes[old] for new, old in enumerate(positions) if old in listing.vetoes},
        )
        self.archives.append(archives)

    def _is_trusted(self, listing: PathListing, name: str, log: str) -> bool:
        """Whether an archive is the log's own. In a directory like /tmp, anyone could plant a newer one."""
        try:
            if not os.stat(listing.prefix).st_mode & stat.S_ISVTX:
                return True
            owner = os.lstat(listing.prefix + name).st_uid
            if owner == 0 or owner == os.lstat(listing.prefix + log).st_uid:
                return True
        except OSError:
            pass
        self.warnings.append(f"left alone, as it is not known to be its log's owner's: {escape(listing.prefix + name)}")
        return False

    def _add_rotation(self, listing: PathListing, position: int, name: str) -> None:
        path, copytruncate = listing.prefix + name, self._policy.copytruncate
        # Always the newest of its series, even after two rotations in a second or a step of the clock.
        moment = int(max(self._context.now, self._newest.get(path, 0) + 1))
        while os.path.lexists(archive_name(path, moment)):
            moment += 1
        archive = archive_name(name, moment)
        veto = listing.vetoes.get(position)
        if veto and veto.guard == "in-use" and copytruncate:
            veto = None
        if not veto and self._enclosing:
            veto = _veto_of_outer_items(listing, name, archive, self._enclosing, self._context.name)
        veto = veto or self._obstacle(listing, position, name, archive) or self._shrinking(listing, position, name)
        rotation = Rotation(
            verb=Verb.ROTATE,
            listing=listing,
            positions=[position],
            veto=veto,
            archive=archive,
            copytruncate=copytruncate,
            keeps_mtime=bool(self._enclosing.of_file(path)),
        )
        self.rotations.append(rotation)
        if veto:
            return
        if copytruncate:
            self.cautions.append(f"copytruncate can lose lines that are written during the rotation: {escape(path)}")
        # It takes a pass over the log, so only a policy that needs the size pays for it.
        blocks = self._archive_blocks(rotation) if self._policy.max_total_size else 0
        pending = replace(
            listing,
            packed_names=archive,
            times=array("d", [moment]),
            groups=["/".join((*listing.parts, name))],
            records=RECORD.pack(moment, 0, 0, stat.S_IFREG, 1, blocks),
            roles={},
            vetoes={0: _ABOUT_TO_BE_MADE},
        )
        self.archives.append(pending)
        self.unmade.append((pending, rotation))

    def _archive_blocks(self, rotation: Rotation) -> int:
        size, unit = self._archive_size(rotation.listing, *rotation.names())
        return math.ceil(size / unit) * unit // BLOCK

    def _archive_size(self, listing: PathListing, name: str) -> tuple[int, int]:
        """Returns the size that a log's archive will have, or 0 if it cannot be read, and the disk's block size.

        The log is really compressed: a guess that is too high deletes too much, and a low one leaves work for later.
        """
        try:
            with _open_log(listing, name) as log:
                end, unit = os.fstat(log.fileno()).st_size, os.fstatvfs(log.fileno()).f_frsize or BLOCK
                return sum(map(len, compressed(log.fileno(), 0, end, self._context.stop))), unit
        except OSError:  # the rotation will say what is wrong
            return 0, BLOCK

    def _shrinking(self, listing: PathListing, position: int, name: str) -> Veto | None:
        """Returns a veto if the archive is too small to keep another policy's item around the log valid."""
        margins, directory = self._enclosing.margins, listing.prefix.removesuffix("/")
        if not margins.matters_in(directory):
            return None
        archive_size, _ = self._archive_size(listing, name)
        return margins.take(directory, max(listing.fingerprint(position).size - archive_size, 0))

    def _obstacle(self, listing: PathListing, position: int, name: str, archive: str) -> Veto | None:
        _, _, size, _, links, _ = listing.record(position)
        if links > 1:
            return HARD_LINKED
        if len(os.fsencode(archive)) > _NAME_MAX:
            return Veto("name", "too long to add a date to")
        try:
            if _is_database(listing, name):
                return _DATABASE
            if self._has_room(listing, name, size):
                return None
        except OSError as error:
            return Veto("unreadable", cause(error))
        # Vetoed, not left to fail: a failed rotation would also stop the deletions that make room for it.
        path = escape(listing.prefix + name)
        message = f"no room for the archive of a log of {human_size(size)}; free some space: {path}"
        self.problems.append(Problem("limit-missed", message))
        return Veto("space", "no room for its archive")

    def _has_room(self, listing: PathListing, name: str, size: int) -> bool:
        found = space(listing.prefix)
        room = found.free - _SLACK_BYTES
        if found.inodes and not found.free_inodes:
            return False
        if not found.size or room > size + size // 100:
            return True
        with _open_log(listing, name) as log:
            sizes = map(len, compressed(log.fileno(), 0, size, self._context.stop))
            return all(total <= room for total in accumulate(sizes))


def _name_test(matcher: Matcher, listing: PathListing) -> Callable[[str], object]:
    return reduce(Matcher.enter, listing.parts, matcher).test


def _is_database(listing: PathListing, name: str) -> bool:
    for suffix in SIDECARS:
        if name.endswith(suffix) and os.path.isfile(listing.prefix + name.removesuffix(suffix)):
            name = name.removesuffix(suffix)
            break
    with _open_log(listing, name) as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _open_log(listing: PathListing, name: str) -> io.FileIO:
    with open_directory_of(listing.root, listing.parts) as cursor:
        return io.FileIO(open_file(cursor.descriptor, name))


def _veto_of_outer_items(
    listing: PathListing, name: str, archive: str, enclosing: EnclosingItems, own: str
) -> Veto | None:
    """Vetoes a rotation if putting the log's mtime back would not leave another policy's item as it was."""
    # Asked anew, since an `in-use` veto that copytruncate overrides may have hidden this one.
    alone = replace(listing, packed_names=name, vetoes={})
    outer_items.protect(alone, enclosing, own)
    if alone.vetoes:
        return alone.vetoes[0]
    path = listing.prefix + name
    selecting_archive = {outer.name for outer in enclosing.of_file(listing.prefix + archive)}
    for outer in (each for each in enclosing.of_file(path) if each.path == path):
        policy = outer.policy
        if reason := misjudged(outer, _EMPTYING, is_item=True):
            return Veto("policy", reason)
        if outer.name in selecting_archive and (policy.keep_last or policy.max_count or policy.calendar_slots):
            reason = f"its archive would push another item out of {outer.name}; exclude the archives there"
            return Veto("policy", reason)
    return None


def archive_name(log: str, moment: int) -> str:
    """Returns a name such as `run.log.20260505T140129Z.gz`, in UTC."""
    return f"{log}.{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(moment))}.gz"


def parse_archive(name: str) -> tuple[str, float] | None:
    """Returns the log's name and the time of rotation, or None if this is not an archive's name."""
    match = _ARCHIVE.fullmatch(name)
    try:
        return (match[1], datetime.fromisoformat(match[2]).timestamp()) if match else None
    except ValueError:
        return None
