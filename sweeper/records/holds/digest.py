"""The holds as other users' runs see them: salted hashes of the paths, with no owner and no reason.

A run finds what is held by hashing the names that it meets. So it learns only paths that it could list or guess.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from sweeper._dataclass import dataclass
from sweeper._text import is_url, with_parents
from sweeper.config.locations import ROOTS_STATE_DIR
from sweeper.core.holds import Hold, Target, Terms
from sweeper.records.state_file import FILE_NAME, Count, StateError, StateFile, Time

_AS_MADE = 0o750
_NAME = "hashed-holds.json"
_OWN_NAMES = rf"outbox|index|backups|lost\+found|audit\.log.*|daemon-config\.sha256|\.sweeper-.+|({FILE_NAME})(\..+)?"
_SOMEBODY = "another user"


@dataclass
class _HashedHold:
    path: str
    until: Time | None
    inode: Count
    born: Time


@dataclass
class Digest:
    source: str
    """Tells which file of holds it was made from."""
    salt: str
    held: list[_HashedHold]
    above: list[str]
    """The directories on the way to what is held."""

    def holds_at(self, places: Sequence[str], now: float) -> Iterator[Hold]:
        """Yields the holds on, above and in some resolved paths. A hold on rows is one on their whole database."""
        active = [each for each in self.held if each.until is None or now < each.until]
        held, above = {each.path: each for each in active}, set(self.above)
        pending, seen = [path for place in places for path in with_parents(place)] if held else [], set()
        while pending:
            if (key := _hash(self.salt, path := pending.pop())) in seen:
                continue
            seen.add(key)
            if key in held:
                yield Hold(Target(path), Terms(_SOMEBODY, 0, held[key].until))
            if key in above and any(f"{path}/".startswith(f"{place}/") for place in places):
                with suppress(OSError):
                    pending += (f"{path}/{name}" for name in os.listdir(path))
        # The others may have been renamed, or be reached by another name here. Their inodes still tell.
        for each in (each for each in active if each.inode):
            for place in places:
                stand_in = Target(f"{place}/.sweeper-held-{each.path}", inode=each.inode, born=each.born)
                yield Hold(stand_in, Terms(_SOMEBODY, 0, each.until))

    def concerns(self, url: str) -> bool:
        """Whether something is held at, in or above a URL."""
        held = {each.path for each in self.held}
        return _hash(self.salt, url) in self.above or any(_hash(self.salt, each) in held for each in with_parents(url))


def read_digest(holds_file: str) -> Digest | None:
    """Returns None if there is none that can be trusted, as `state_dir` is closed or the holds have changed since."""
    with suppress(OSError, StateError):
        source, digest = _version(holds_file), _file(holds_file).read(os.O_NOFOLLOW)
        if not source:  # if the holds were lost, their digest still binds
            return digest or Digest("", "", [], [])
        return digest if digest and digest.source == source else None
    return None


def shows_holds(holds_file: str) -> bool:
    """Whether there is a digest that lists holds, or that is too damaged to tell."""
    try:
        digest = _file(holds_file).read(os.O_NOFOLLOW)
    except StateError:
        return os.path.lexists(digest_path(holds_file))
    return bool(digest and digest.held)


def write_digest(holds_file: str, holds: Iterable[Hold]) -> None:
    """Call it after the holds were written. Raises `OSError`."""
    salt, held, above = os.urandom(16).hex(), [], set[str]()
    for target, terms in sorted(holds, key=lambda hold: hold.terms.until or float("inf")):  # the last one counts
        path = target.file
        held.append(_HashedHold(_hash(salt, path), terms.until, 0 if is_url(path) else target.inode, target.born))
        above.update(with_parents(os.path.dirname(path)))
    digest = Digest(_version(holds_file), salt, held, sorted(_hash(salt, each) for each in above))
    _file(holds_file).write(digest, 0o644)


def let_others_pass(state_dir: str) -> None:
    """Lets every user reach the digest, and nothing else.

    A mode that the owner chose stays as it is, and so does that of a directory which has another use, such as a home.
    """
    with suppress(OSError):
        status = os.stat(state_dir)
        if stat.S_IMODE(status.st_mode) != _AS_MADE or status.st_uid != os.geteuid():
            return
        modes = {name: os.lstat(os.path.join(state_dir, name)).st_mode for name in os.listdir(state_dir)}
        exposed = {name for name, mode in modes.items() if mode & stat.S_IRWXO and name != _NAME}
        foreign = {name for name, mode in modes.items() if stat.S_ISLNK(mode) or not re.fullmatch(_OWN_NAMES, name)}
        if foreign & exposed or (foreign and state_dir != ROOTS_STATE_DIR):
            return
        for name in exposed:  # such as a file that was put back from a backup
            os.chmod(os.path.join(state_dir, name), stat.S_IMODE(modes[name]) & ~stat.S_IRWXO)
        os.chmod(state_dir, _AS_MADE | stat.S_IXOTH)


def digest_path(holds_file: str) -> str:
    return os.path.join(os.path.dirname(holds_file), _NAME)


def _file(holds_file: str) -> StateFile[Digest]:
    return StateFile(digest_path(holds_file), Digest)


def _version(path: str) -> str:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def _hash(salt: str, path: str) -> str:
    import hashlib  # slow to load, and most runs have no use for it

    return hashlib.sha256(os.fsencode(salt + path)).hexdigest()[:32]
