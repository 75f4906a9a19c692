"""The trash's format on disk. It needs nothing from `state_dir`, which only remembers where trash was put.

    .sweeper-trash/                              in the root, or in `trash_dir`; mode 0700
        20260301T020000Z-9f2c41d07be3a655-0/     one batch: UTC time, run id, number
            manifest                             synced before the first rename, and never changed
            0  1  2 ...                          the entries, under their numbers
            3.deleting                           a tree whose deletion has begun; it cannot be restored
            restored                             an empty file: a tied entry has been restored from here

An entry is in the trash exactly if its number is there: the manifest also lists what a guard kept at the last moment,
and what has since been restored or deleted. A batch with no entry left may be removed, but one with
`restored` only once no entry in the trash has one of its ties.

The manifest is two lines of JSON. The first has `version`, `policy`, `root`, `run`, `time` and `expires`. The second
has `paths` (from the root) and `sizes` (bytes on disk), both indexed by entry number; `companions`, which pairs the
number of each companion with that of its item; and `parents`, which gives uid, gid, mode, atime and mtime (in
nanoseconds) for each directory above an entry, with "" for the root. Under `set_by` or `chain_start` it also has
`ties`: for each entry, a name for its set or chain, and its place in the chain; and it may have `inodes`. If other
policies tie the entries too, `all_ties` has a list of such pairs for each entry, and `ties` gives only the order that
obeys them all. `left_behind` pairs the full path of each member of these chains that stayed in the root with its tie.
Paths are UTF-8, and any other byte is written as the code point U+DC00 plus its value.
"""

import contextlib
import json
import os
import re
import stat
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from sweeper.core.ties import Tie, lasting_name
from sweeper.linux import files
from sweeper.linux.cursor import open_directory, opened
from sweeper.records.state_file import DAMAGE

VERSION = 1
MANIFEST = "manifest"
DELETING = ".deleting"
RESTORED = "restored"
_PREFIX = "trash-"
_SUFFIX = ".path"
_BATCH_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f]+-[0-9]+")
_NOT_NAMES = re.compile(r"[/\0]\.{0,2}[/\0]")


class ManifestError(Exception):
    """The manifest is damaged, or of a later version."""


class NewerManifestError(ManifestError):
    """A later sweeper wrote it, so it must be left as it is."""


class Header(NamedTuple):
    policy: str
    root: str
    """Resolved."""
    run: str
    time: float
    expires: float

    def delayed(self, seconds: float) -> "Header":
        return self._replace(time=self.time + seconds, expires=self.expires + seconds)

    def expiry(self, period: float | None) -> float:
        """Returns when the batch's time is up. If `trash` has been edited to `period`, the later time counts."""
        return max(self.expires, self.time + (period or 0))


class Parent(NamedTuple):
    """A directory as it was just before the batch. Earlier batches of the run may have moved its times."""

    uid: int
    gid: int
    mode: int
    atime_ns: int
    mtime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Parent":
        return cls(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), status.st_atime_ns, status.st_mtime_ns)


class Entries(NamedTuple):
    paths: Sequence[str]
    """From the root, by entry number."""
    sizes: Sequence[int]
    companions: Mapping[int, int]
    """From the number of each companion to that of its item."""
    parents: Mapping[str, Parent]
    """By path from the root."""
    ties: Sequence[tuple[str, int]] = ()
    """By entry number, if the policy has sets or chains."""
    inodes: Sequence[int] = ()
    """With `ties`, unless an earlier release wrote it."""
    all_ties: Sequence[Sequence[tuple[str, int]]] = ()
    """By entry number, if other policies have sets, chains or companions among the entries."""
    left_behind: Sequence[tuple[str, Tie]] = ()
    """The members of their chains that stayed in the root, so that a run without the policy's keys knows them."""

    def ties_of(self, number: int) -> list[Tie]:
        """Returns an entry's place in each set or chain that it belongs to."""
        pairs = self.all_ties[number] if self.all_ties else self.ties[number : number + 1]
        return list(map(Tie._make, pairs))


def as_seen_by(reader: str, tie: Tie, writer: str) -> Tie:
    """Renames a tie for another policy. Each names its own by a path, and those of others by `POLICY:PATH`."""
    name = f"{writer}:{tie.name}" if tie.name.startswith("/") else tie.name
    return Tie(name.removeprefix(f"{reader}:"), tie.place)


def batch_name(header: Header, number: int) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(header.time))}-{header.run}-{number}"


def batch_names(trash: int) -> list[str]:
    """Returns the batches in an open trash, oldest first."""
    return sorted(filter(_BATCH_NAME.fullmatch, os.listdir(trash)), key=lambda name: (name[:16], len(name), name))


def entry_numbers(batch: int | str, *, with_half_deleted: bool = False) -> list[int]:
    """Returns the entries that are in a batch now, in order."""
    names = os.listdir(batch)
    return numbers_among([name.removesuffix(DELETING) for name in names] if with_half_deleted else names)


def numbers_among(names: Iterable[str]) -> list[int]:
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def create_batch(trash: int, name: str, header: Header, entries: Entries) -> int:
    """Makes a batch, and returns its descriptor once the manifest would survive a power cut. Raises `OSError`."""
    head = {"version": VERSION, **header._asdict(), "root": _stored([header.root])[0]}
    body = {
        "paths": _stored(entries.paths),
        "sizes": entries.sizes,
        "companions": list(entries.companions.items()),
        "parents": dict(zip(_stored(entries.parents), entries.parents.values(), strict=True)),
        **({"ties": entries.ties, "inodes": entries.inodes} if entries.ties else {}),
        **({"all_ties": entries.all_ties} if entries.all_ties else {}),
        **({"left_behind": entries.left_behind} if entries.left_behind else {}),
    }
    data = "".join(json.dumps(it, separators=(",", ":"), check_circular=False) + "\n" for it in (head, body)).encode()
    os.mkdir(name, 0o700, dir_fd=trash)
    with contextlib.ExitStack() as undo:
        undo.callback(remove_if_empty, trash, name)
        undo.callback(os.close, batch := open_directory(name, trash))
        manifest = os.open(MANIFEST, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=batch)
        with files.closed_after(manifest):
            files.write_all(manifest, data)
            os.fdatasync(manifest)
        os.fsync(batch)
        os.fsync(trash)
        undo.pop_all()
    return batch


def remove_if_empty(trash: int, name: str) -> None:
    """Removes a batch that holds nothing but its manifest. The caller must hold the policy's locks."""
    with contextlib.suppress(OSError):  # an empty batch does no harm, and a later run tries again
        with opened(name, trash) as batch:
            with os.scandir(batch) as found:
                if any(entry.name != MANIFEST for entry in found):
                    return
            with contextlib.suppress(FileNotFoundError):
                os.unlink(MANIFEST, dir_fd=batch)
        os.rmdir(name, dir_fd=trash)


def read_header(batch: int) -> Header:
    """Reads only the manifest's first line and last byte, unless it was cut. Raises `OSError` or `ManifestError`."""
    with _open_manifest(batch) as file:
        header, size = _header(file.readline()), os.fstat(file.fileno()).st_size
        if file.tell() == size or os.pread(file.fileno(), 1, size - 1) != b"\n":
            read_entries(batch)  # it alone says what is damaged, so that `repair` agrees
    return header


def read_entries(batch: int, mentioning: str = "") -> Entries:
    """Raises `OSError` or `ManifestError`.

    `mentioning` is a path from the root, or one name in it. A manifest that lacks that text is not parsed, and gives no
    entries.
    """
    with _open_manifest(batch) as file:
        head, line = file.readline(), file.readline()
    _header(head)
    if json.dumps(_stored([mentioning])[0])[1:-1].encode() not in line and line.endswith(b"\n"):
        return Entries((), (), {}, {})
    try:
        body = json.loads(line)
        paths, sizes = _loaded(body["paths"]), list(map(int, body["sizes"]))
        parents = dict(zip(_loaded(body["parents"]), map(Parent._make, body["parents"].values()), strict=True))
        companions = {int(companion): int(item) for companion, item in body["companions"]}
        ties, all_ties = _ties(body.get("ties", ())), tuple(map(_ties, body.get("all_ties", ())))
        inodes = tuple(map(int, body.get("inodes", ())))
        left = [(str(path), Tie(str(name), int(place))) for path, (name, place) in body.get("left_behind", ())]
    except DAMAGE:
        raise ManifestError("its manifest is damaged") from None
    is_table = len(paths) == len(sizes) == len(body["paths"]) and {len(ties), len(all_ties)} <= {0, len(paths)}
    if not is_table or _NOT_NAMES.search("\0".join(("", *paths, ""))):
        raise ManifestError("its manifest is damaged")
    return Entries(paths, sizes, companions, parents, ties, inodes, all_ties, tuple(left))


def _ties(pairs: Iterable[tuple[str, int]]) -> Sequence[tuple[str, int]]:
    return tuple((lasting_name(str(name)), int(place)) for name, place in pairs)


def _header(line: bytes) -> Header:
    try:
        head = json.loads(line)
        if head["version"] != VERSION:
            raise NewerManifestError(f"its manifest has version {head['version']!r}; upgrade sweeper")
        root = _loaded([head["root"]])[0]
        return Header(str(head["policy"]), root, str(head["run"]), float(head["time"]), float(head["expires"]))
    except DAMAGE:
        raise ManifestError("its manifest is damaged") from None


def _open_manifest(batch: int) -> BinaryIO:
    return open(os.open(MANIFEST, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=batch), "rb")


def _stored(paths: Iterable[str]) -> list[str]:
    """Returns paths in a form that does not depend on the locale."""
    return os.fsencode("\0".join((*paths, ""))).decode("utf-8", "surrogateescape").split("\0")[:-1]


def _loaded(paths: Iterable[str]) -> list[str]:
    return os.fsdecode("\0".join((*paths, "")).encode("utf-8", "surrogateescape")).split("\0")[:-1]


def remember_trash(state_dir: str, path: str) -> None:
    """Notes the place, so that it is still found once its policy has left the config. Raises `OSError`."""
    if _noted_in(record := _record(state_dir, path)) != path:
        files.replace_file(record, os.fsencode(path))


def known_trashes(state_dir: str) -> list[str]:
    """Returns the paths that were remembered. Some may be gone; open the others with `open_trash`."""
    try:
        names = files.names_like(state_dir, _PREFIX, _SUFFIX)
    except OSError:
        return []
    return sorted(filter(None, (_noted_in(os.path.join(state_dir, name)) for name in names)))


def _noted_in(record: str) -> str | None:
    """Returns None for a record that is missing or damaged. Its name is its checksum."""
    with contextlib.suppress(OSError):
        if _record(os.path.dirname(record), path := os.fsdecode(files.read_file(record))) == record:
            return path
    return None


def _record(state_dir: str, path: str) -> str:
    name = os.fsencode(path)
    return os.path.join(state_dir, f"{_PREFIX}{zlib.crc32(name):08x}{zlib.adler32(name):08x}{_SUFFIX}")
