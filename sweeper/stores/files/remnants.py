"""What interrupted runs left behind: parts of trees, companions and emptied directories."""

import os
import re
import shlex
import stat
import time
from collections.abc import Iterable, Sequence

from sweeper._text import escape
from sweeper.core.batch import JournalData
from sweeper.core.inventory import ScanResult
from sweeper.core.problem import Problem
from sweeper.guards.facts import Place
from sweeper.host.context import RunContext
from sweeper.linux.cursor import Cursor, MountError, list_directory, open_directory
from sweeper.linux.files import exists
from sweeper.linux.mounts import filesystem_type
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import birth_time
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.records.journal import keys_naming
from sweeper.records.locks import policy_key
from sweeper.stores.selection.names import REMNANT_PREFIX

_MISSING_ROOT_SECONDS = 7 * 86400  # long enough for its filesystem to be mounted again
_PRUNE_SECONDS = 7 * 86400  # then a directory that cannot be pruned is forgotten
_COPYING_SECONDS = 86400  # until then, another host may be moving an item into a shared directory
_SET_ASIDE = re.compile(re.escape(REMNANT_PREFIX) + r"([0-9a-f]{8,})(?:-([0-9]+)(?:\.(part|look|done|gone|dir))?|\.gz)")


def remnant_note(root: str, parts: Sequence[str], directory: int, name: str, remnant: str) -> JournalData:
    inode, born = os.lstat(remnant, dir_fd=directory).st_ino, birth_time(directory, remnant)
    place = {"root": root, "parts": list(parts), "name": name, "remnant": remnant}
    return {**place, "inode": inode, "born": born, "at": time.time()}


def companion_note(
    note: JournalData, item: str, mtime: float, size: int, item_remnant: JournalData | None
) -> JournalData:
    """Extends a `remnant_note` for a companion whose item is gone or half removed. A tree's size is its digest."""
    return {**note, "item": item, "mtime": mtime, "size": size, "item_remnant": item_remnant}


def emptied_note(root: str, parts: Sequence[str], inode: int) -> JournalData:
    """Returns the note for a directory that is to be pruned once a run has emptied it."""
    return {"root": root, "parts": parts, "emptied": inode, "at": time.time()}


def item_is_back(note: JournalData, directory: int) -> bool:
    """Whether the name of a companion's item is taken, other than by the item's remnant."""
    if not exists(note["item"], directory):
        return False
    remnant = note["item_remnant"]
    return not (remnant and remnant["remnant"] == note["item"] and _is_there(remnant, directory))


def item_is_unfinished(note: JournalData, directory: int) -> bool:
    """Whether a part of a companion's item is still there."""
    return bool(note["item_remnant"]) and _is_there(note["item_remnant"], directory)


def trusted_birth_time(directory: int, name: str, status: os.stat_result) -> float | None:
    """Returns None for a directory on overlayfs, which gets a new btime when its first entry is removed."""
    if stat.S_ISDIR(status.st_mode) and filesystem_type(directory) == "overlay":
        return None
    return birth_time(directory, name)


def remnant_exists(note: JournalData) -> bool:
    """Whether a note's remnant, companion or empty directory is still there."""
    if "emptied" in note and time.time() - note["at"] > _PRUNE_SECONDS:
        return False
    if not os.path.lexists(note["root"]):
        return bool(time.time() - note["at"] < _MISSING_ROOT_SECONDS)
    try:
        with Cursor(open_directory(note["root"])) as cursor:
            cursor.go_to(note["parts"])
            return (_is_still_empty if "emptied" in note else _is_there)(note, cursor.descriptor)
    except (FileNotFoundError, NotADirectoryError, MountError):
        return False
    except OSError:
        return True


def is_written_since(directory: int, name: str, moment: float) -> bool:
    """Whether a tree has gained or changed anything. Removal moves the times of directories, so those do not count."""
    is_overlay = filesystem_type(directory) == "overlay"
    with Cursor(os.dup(directory)) as cursor:
        for pending in cursor.descend([name]):
            here = cursor.descriptor
            subdirectories, others = list_directory(here)
            if not is_overlay and any((birth_time(here, each) or 0) > moment for each in subdirectories):
                return True
            for each in others:
                status = os.lstat(each, dir_fd=here)
                # Without a btime, only the ctime shows a new file that was given an old mtime.
                if max(status.st_mtime, birth_time(here, each) or status.st_ctime) > moment:
                    return True
            pending += subdirectories
    return False


class Remnants:
    def __init__(self, notes: Iterable[JournalData]) -> None:
        self._notes: dict[tuple[str, ...], list[JournalData]] = {}
        self._emptied: set[tuple[object, ...]] = set()
        for note in notes:
            if "emptied" in note:
                self._emptied.add((note["emptied"], note["root"], *note["parts"]))
            elif "remnant" in note:
                self._notes.setdefault((note["root"], *note["parts"]), []).append(note)

    def in_directory(self, place: Place, descriptor: int) -> dict[str, JournalData]:
        """Maps each remnant's present name to its note."""
        notes = self._notes.get((place.root.path, *place.parts), ())
        return {note["remnant"]: note for note in notes if _is_there(note, descriptor)}

    def was_emptied(self, place: Place) -> bool:
        """Whether an earlier run emptied the directory, and did not get to prune it."""
        return (place.identity[1], place.root.path, *place.parts) in self._emptied


def _is_still_empty(note: JournalData, directory: int) -> bool:
    status = os.fstat(directory)
    with os.scandir(directory) as entries:
        if status.st_ino != note["emptied"] or next(entries, None):
            return False
    return bool((trusted_birth_time(directory, ".", status) or 0) <= note["at"])


def _is_unchanged(note: JournalData, directory: int, status: os.stat_result) -> bool:
    is_tree = stat.S_ISDIR(status.st_mode)
    size = read_tree(directory, note["name"], TreeScanOptions(Stop())).digest if is_tree else status.st_size
    return (status.st_mtime, size) == (note["mtime"], note["size"])


def _is_there(note: JournalData, directory: int) -> bool:
    try:
        status = os.lstat(note["remnant"], dir_fd=directory)
    except FileNotFoundError:
        return False
    # A remnant left in place has an ordinary name, and its inode number is reused as soon as it is free.
    if status.st_ino != note["inode"] or birth_time(directory, note["remnant"]) != (note["born"] or None):
        return False
    if "item" in note:
        return _is_unchanged(note, directory, status) and not item_is_back(note, directory)
    try:
        # Under its own name it can be put to use again, and is then an ordinary item for the rules to judge.
        return note["remnant"] != note["name"] or not is_written_since(directory, note["name"], note["at"])
    except OSError:  # the guards will meet the same trouble, and hold it
        return True


def report_strays(paths: Iterable[str], context: RunContext, result: ScanResult) -> None:
    """For sweeper's own names that no journal of this policy has. Work that no policy will finish is a problem."""
    for path in sorted(paths):
        if not context.config.is_adhoc and (message := _why_stranded(path, context)):
            result.problems.append(Problem("unfinished-work", message))
        elif os.path.isdir(path):
            result.warnings.append(f"left alone, as no journal of this policy names it: {escape(path)}")


def _why_stranded(path: str, context: RunContext) -> str | None:
    if not (found := _SET_ASIDE.fullmatch(os.path.basename(path))):
        return None
    config = context.config
    keys = keys_naming(config.settings.state_dir, found[1])
    if keys is None or not keys.isdisjoint(policy_key(*each) for each in config.policies.items()):
        return None
    try:
        if context.now - os.lstat(path).st_mtime < _COPYING_SECONDS and found[3]:
            return None
    except OSError:  # its run has just finished it
        return None
    if keys:
        command = config.command("repair", "--execute", "-p", context.name)
        return (
            f"a policy that has since been renamed, changed or removed began to delete {escape(path)}; "
            f"to let this one finish, run: {command}"
        )
    fix = f"move out what you need, then run: {escape(removal_command(path))}"
    return f"an interrupted run has left {escape(path)}, and no journal lets it go on; {fix}"


def source_of_lost_copy(path: str, state_dir: str) -> int | None:
    """Returns the inode of the entry that a path is a partial copy of, if no journal knows of that copy."""
    found = _SET_ASIDE.fullmatch(os.path.basename(path))
    return int(found[2]) if found and found[3] == "part" and keys_naming(state_dir, found[1]) == set() else None


def removal_command(path: str) -> str:
    return shlex.join(("rm", "-rf", "--one-file-system", path))
