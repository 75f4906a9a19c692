"""Where a copy goes, `move_to` included, and what keeps it from getting there. Planning and the workers ask alike."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeper.config.policy import FilesPolicy, RootedPolicy
from sweeper.core.veto import Veto
from sweeper.errors import AbortError, cause
from sweeper.guards.facts import Root
from sweeper.linux import landlock
from sweeper.linux.copying import NameAt, copy_metadata
from sweeper.linux.cursor import Cursor, MountError, open_directory
from sweeper.linux.mounts import disk_of, is_same_mount
from sweeper.linux.syscalls import rename_new
from sweeper.linux.trace import is_within, trace
from sweeper.stores.files.copying.steps import Form
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.files.renaming import inode_of

HARD_LINKED = Veto("hard-link", "a copy would part it from its other names")


class Destination(NamedTuple):
    top: Root
    base: str
    """The resolved directory from which an item's path is kept."""

    @classmethod
    def of(cls, policy: RootedPolicy, boundary: Sequence[str]) -> "Destination":
        """Raises `AbortError` unless `move_to` can be used."""
        assert isinstance(policy, FilesPolicy) and policy.move_to
        traced, required = trace(path := policy.move_to), policy.move_to_require_file
        if traced.foreign_link:
            fault = f"is behind the symlink {traced.foreign_link}, which another user owns; name the real path"
        elif traced.is_missing:
            fault = "does not exist; mount it, make it, or correct the path"
        elif traced.error:
            fault = f"cannot be reached ({cause(traced.error)}); check the path and its permissions"
        elif not stat.S_ISDIR(traced.lineage[-1].st_mode):
            fault = "is not a directory; correct the path"
        elif boundary and not any(is_within(traced.path, allowed) for allowed in boundary):
            fault = f"is outside the boundary ({', '.join(boundary)}); correct move_to or the boundary"
        elif required and not os.path.exists(os.path.join(traced.path, required)):
            fault = f"lacks its move_to_require_file {required}; check that the right filesystem is mounted"
        else:
            base = os.path.commonpath([os.path.realpath(glob.base) for glob in policy.root])
            return cls(Root.of(traced), base)
        raise AbortError("move-to", f"move_to {path} {fault}")

    def check_root(self, root: Root, policy: RootedPolicy) -> None:
        """Raises `AbortError` unless a root's items can be moved here."""
        if self.top.identity in root.lineage:
            fault = f"is or contains the root {root.path}, so items could come back; name another directory"
        elif policy.configured.min_free is not None and not self.is_on_another_disk(root):
            key = policy.configured.min_free_name
            fault = f"is on the filesystem of {root.path}, so no move can reach {key}; mount it, or remove {key}"
        else:
            return
        raise AbortError("move-to", f"move_to {self.top.path} {fault}")

    def is_on_another_disk(self, root: Root) -> bool:
        return root.identity[0] != self.top.identity[0] and disk_of(root.path) != disk_of(self.top.path)

    def can_rename_from(self, root: Root) -> bool:
        """Whether a confined worker can move a root's items here without copying them. Raises `OSError`."""
        with open_directory_of(root) as source, open_directory_of(self.top) as target:
            return is_same_mount(source.descriptor, target.descriptor) and landlock.version() != 1

    def parts_for(self, directory: str) -> list[str]:
        """Returns the way from `move_to` to where the entries of a resolved directory go."""
        # A glob's match can be a link that leads out of the base.
        relative = directory[len(self.base) :] if is_within(directory, self.base) else directory
        return [name for name in relative.split("/") if name]

    def path_for(self, directory: str) -> str:
        return "/".join((self.top.path, *self.parts_for(directory)))

    def way_to(self, parts: Sequence[str]) -> Iterator[tuple[tuple[str, ...], int]]:
        """Yields each directory from `move_to` down, open, for as far as they can be entered."""
        with contextlib.suppress(OSError), open_directory_of(self.top) as cursor:
            yield (), cursor.descriptor
            for name in parts:
                cursor.enter(name)
                yield tuple(cursor.parts), cursor.descriptor

    def enter(self, parts: Sequence[str], source: int, staged: str) -> Cursor:
        """Opens a directory, following no link. Missing ones are made like `source` and those above it."""
        with contextlib.ExitStack() as undo:
            cursor = undo.enter_context(open_directory_of(self.top))
            for depth, name in enumerate(parts, start=1):
                try:
                    cursor.enter(name)
                except FileNotFoundError:
                    with Cursor(open_directory("../" * (len(parts) - depth) + ".", source)) as model:
                        _make_directory(cursor.descriptor, name, model.descriptor, staged)
                    cursor.enter(name)
            undo.pop_all()
        return cursor


def _make_directory(parent: int, name: str, model: int, staged: str) -> None:
    """Prepares it under another name, so that a kill cannot leave it in place with the wrong owner."""
    os.mkdir(staged, 0o700, dir_fd=parent)
    try:
        with Cursor(open_directory(staged, parent)) as made, contextlib.suppress(PermissionError):
            copy_metadata(model, made.descriptor, os.fstat(model))  # only root may give a directory away
        with contextlib.suppress(FileExistsError):  # another worker was quicker
            rename_new(parent, staged, name)
        os.fsync(parent)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(staged, dir_fd=parent)


def obstacle(copy: NameAt, prefix: str) -> Veto | None:
    """Returns why a name cannot be used. `prefix` is the path of its directory, with a slash."""
    try:
        return None if inode_of(*copy) is None else Veto("destination", f"{prefix}{copy.name} exists")
    except OSError as error:
        return Veto("destination", f"{prefix}{copy.name}: {cause(error)}")


def blocked_way(error: OSError, path: str) -> Veto:
    """Explains an error that was met on the way from `move_to` down to a directory."""
    if isinstance(error, NotADirectoryError) or error.errno == errno.ELOOP:
        return Veto("destination", f"a symlink or a file is on the way to {path}")
    if isinstance(error, MountError):
        return Veto("destination", f"a mount point is on the way to {path}")
    return Veto("destination", f"{path}: {cause(error)}")


def obstacles_to(
    listing: PathListing, names: Sequence[str], form: Form, destination: Destination | None
) -> dict[int, Veto]:
    """Returns, by offset in `names`, why some entries of a listing cannot get their new names."""
    top, parts = (
        (destination.top, destination.parts_for(listing.prefix)) if destination else (listing.root, listing.parts)
    )
    path = "/".join((top.path, *parts))
    try:
        with open_directory_of(top, parts) as cursor:
            found = [obstacle(NameAt(cursor.descriptor, name + form.suffix), path + "/") for name in names]
    except FileNotFoundError:
        return {}
    except OSError as error:
        return dict.fromkeys(range(len(names)), blocked_way(error, path))
    return {offset: veto for offset, veto in enumerate(found) if veto}


def is_linked(listing: PathListing, position: int) -> bool:
    """Whether an entry is or contains a file with several names."""
    *_, mode, links, _ = listing.record(position)
    return position in listing.linked_trees if stat.S_ISDIR(mode) else links > 1
