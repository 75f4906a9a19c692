"""Finds, opens and makes trash directories, and refuses one that another user could control."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator

from sweeper.config.policy import PathsPolicy, Policy
from sweeper.core.batch import JournalData
from sweeper.linux.cursor import MovedError, open_directory, opened
from sweeper.linux.mounts import is_same_mount
from sweeper.linux.tree import TRASH_NAME
from sweeper.records.trash_format import (
    Header,
    ManifestError,
    NewerManifestError,
    batch_names,
    entry_numbers,
    read_entries,
)


class UnsafeTrashError(OSError):
    def __init__(self, fault: str) -> None:
        super().__init__(errno.EPERM, fault)


def trash_path(root: str, trash_dir: str | None) -> str:
    """Returns the resolved path of the trash for a resolved root."""
    if trash_dir is None:
        return os.path.join(root, TRASH_NAME)
    above, name = os.path.split(trash_dir)
    return os.path.join(os.path.realpath(above), name, TRASH_NAME)


def trash_paths(root: str, trash_dir: str | None) -> set[str]:
    """Returns the only places in which a root's trash expires. Anywhere else, somebody has moved or copied it."""
    return {trash_path(root, None), trash_path(root, trash_dir)}


def why_orphaned(trash: str, header: Header, policy: Policy | None, has_root: bool) -> str | None:
    """Returns why no run will ever delete a batch. `has_root` says whether its policy still has the root."""
    if policy is None:
        return "its policy is no longer in the config"
    if policy.trash_period is None:
        return f"its policy {why_no_trash(policy)}"
    # A root that was removed can leave its trash in trash_dir, where it still expires.
    if not has_root and (os.path.lexists(header.root) or not policy.trash_dir):
        return "its policy no longer has that root"
    if trash not in trash_paths(header.root, policy.trash_dir):
        return "it was moved, or its policy's trash_dir has changed"
    return None


def why_no_trash(policy: Policy) -> str:
    """For a policy that has no `trash_period`. The words follow its name."""
    if isinstance(policy, PathsPolicy) and policy.type == "empty_dir":
        return 'has type = "empty_dir", which uses no trash'
    return "no longer has the key trash"


@contextlib.contextmanager
def open_trash(path: str) -> Iterator[int]:
    """Yields a trash's descriptor. Raises `FileNotFoundError` if there is none, or another `OSError`."""
    with opened(os.path.dirname(path)) as holder, open_trash_in(holder) as trash:
        yield trash


@contextlib.contextmanager
def open_batch(path: str) -> Iterator[int]:
    """Does the same for a batch in a trash."""
    with open_trash(os.path.dirname(path)) as trash, opened(os.path.basename(path), trash) as batch:
        yield batch


@contextlib.contextmanager
def open_trash_in(holder: int, *, create: bool = False) -> Iterator[int]:
    """Yields the descriptor of the trash in an open directory.

    The checks are made on the descriptor, so a trash that is swapped afterwards is never used.
    """
    if create:
        make_private_directory(TRASH_NAME, holder)
    try:
        trash = open_directory(TRASH_NAME, holder)
    except NotADirectoryError:
        raise UnsafeTrashError("it is a symlink or a file") from None
    try:
        status = _check_owner(trash, "it")
        if status.st_mode & 0o077:
            raise UnsafeTrashError(f"its mode is {stat.S_IMODE(status.st_mode):04o}, not 0700")
        if not is_same_mount(holder, trash):
            raise UnsafeTrashError("it is a mount point")
        yield trash
    finally:
        os.close(trash)


@contextlib.contextmanager
def open_journalled(note: JournalData) -> Iterator[int | None]:
    """Yields the batch that a note in the journal names, or None if it is not there. Raises `OSError`."""
    if os.stat(note["root"]).st_ino != note["root_inode"]:  # its filesystem is not mounted
        raise MovedError
    with contextlib.ExitStack() as stack:
        try:
            batch = stack.enter_context(open_batch(f"{note['trash']}/{note['batch']}"))
        except FileNotFoundError:
            batch = None
        yield batch


def damaged_batches(path: str, among: Iterable[str] | None = None) -> Iterator[str]:
    """Yields those in a trash that have entries, and a manifest that is missing or that no release could read."""
    with open_trash(path) as trash:
        names = batch_names(trash) if among is None else among
        for name in names:
            try:
                with opened(name, trash) as batch:
                    if entry_numbers(batch, with_half_deleted=True):  # else a run is writing the manifest
                        read_entries(batch)
            except (OSError, ManifestError) as error:
                if is_damage(error) and os.path.lexists(f"{path}/{name}"):
                    yield name


def is_damage(error: Exception) -> bool:
    """Whether a batch that fails so can only be set aside."""
    kinds = FileNotFoundError, IsADirectoryError, NotADirectoryError, ManifestError
    return isinstance(error, kinds) and not isinstance(error, NewerManifestError)


def check_trash(root: str, path: str, *, is_trash_dir: bool) -> None:
    """Raises `OSError` unless a root's items can be renamed into the trash at `path`, once that is made."""
    holder = existing = os.path.dirname(path)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if existing not in (holder, os.path.dirname(holder)):
        raise UnsafeTrashError(f"{os.path.dirname(holder)} does not exist")
    if os.path.islink(existing):
        raise UnsafeTrashError(f"{existing} is a symlink")
    with opened(root) as source, opened(existing) as above:
        if not is_same_mount(source, above):
            raise UnsafeTrashError("it is on another filesystem or mount, and items are never copied")
        if existing == holder:
            if is_trash_dir:
                _check_owner(above, "trash_dir")
            with contextlib.suppress(FileNotFoundError), open_trash_in(above):
                pass


def make_trash_dir(path: str) -> os.stat_result:
    """Makes `trash_dir` unless it exists, and returns its status. Raises `OSError`."""
    above, name = os.path.split(path)
    with opened(above) as parent:
        make_private_directory(name, parent)
        with opened(name, parent) as directory:
            return _check_owner(directory, "trash_dir")


def _check_owner(directory: int, what: str) -> os.stat_result:
    status = os.fstat(directory)
    if status.st_uid != os.geteuid():
        raise UnsafeTrashError(f"{what} belongs to uid {status.st_uid}, and sweeper runs as uid {os.geteuid()}")
    return status


def make_private_directory(name: str, parent: int) -> None:
    """Makes a directory unless the name is taken. The parent keeps its mtime, as it may be some policy's item."""
    before = os.fstat(parent)
    try:
        os.mkdir(name, 0o700, dir_fd=parent)
    except FileExistsError:
        return
    with contextlib.suppress(PermissionError):  # only the owner may set times
        os.utime(parent, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.fsync(parent)
