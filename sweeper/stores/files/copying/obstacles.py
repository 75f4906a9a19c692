"""What keeps a due item from being compressed or moved. Planning and the workers ask alike."""

import errno
import stat
from collections.abc import Sequence

from sweeper.core.objection import Objection
from sweeper.errors import cause
from sweeper.linux.copying import Name
from sweeper.linux.cursor import MountError
from sweeper.stores.files.copying.destination import Destination
from sweeper.stores.files.copying.steps import Form
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.files.renaming import inode_of

HARD_LINKED = Objection("hard-link", "a copy would part it from its other names")


def obstacle(copy: Name, prefix: str) -> Objection | None:
    """Returns why a name cannot be used. `prefix` is the path of its directory, with a slash."""
    try:
        return None if inode_of(*copy) is None else Objection("destination", f"{prefix}{copy.name} exists")
    except OSError as error:
        return Objection("destination", f"{prefix}{copy.name}: {cause(error)}")


def blocked_way(error: OSError, path: str) -> Objection:
    """Explains an error that was met on the way from `move_to` down to a directory."""
    if isinstance(error, NotADirectoryError) or error.errno == errno.ELOOP:
        return Objection("destination", f"a symlink or a file is on the way to {path}")
    if isinstance(error, MountError):
        return Objection("destination", f"a mount point is on the way to {path}")
    return Objection("destination", f"{path}: {cause(error)}")


def obstacles_to(
    listing: PathListing, names: Sequence[str], form: Form, destination: Destination | None
) -> dict[int, Objection]:
    """Returns, by offset in `names`, why some entries of a listing cannot get their new names."""
    top, parts = (
        (destination.top, destination.parts_for(listing.prefix)) if destination else (listing.root, listing.parts)
    )
    path = "/".join((top.path, *parts))
    try:
        with open_directory_of(top, parts) as cursor:
            found = [obstacle(Name(cursor.descriptor, name + form.suffix), path + "/") for name in names]
    except FileNotFoundError:
        return {}
    except OSError as error:
        return dict.fromkeys(range(len(names)), blocked_way(error, path))
    return {offset: objection for offset, objection in enumerate(found) if objection}


def is_linked(listing: PathListing, position: int) -> bool:
    """Whether an entry is or contains a file with several names."""
    *_, mode, links, _ = listing.record(position)
    return position in listing.linked_trees if stat.S_ISDIR(mode) else links > 1
