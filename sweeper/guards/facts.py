"""What guards are told about an item and about the world around it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.linux.processes import Holder
from sweeper.linux.syscalls import Identity, identity
from sweeper.linux.trace import Trace
from sweeper.linux.tree import Entry, Tree

TIERS = ("external", "evidence_keep", "runtime_state", "disposable_generated", "scratch")
"""Most protected first, which decides when two areas name the same path."""
PROTECTED = TIERS[:3]


class Root(NamedTuple):
    path: str
    """Resolved."""
    lineage: tuple[Identity, ...]
    """From / down to the root itself."""

    @classmethod
    def of(cls, traced: Trace) -> "Root":
        return cls(traced.path, tuple(map(identity, traced.lineage)))

    @property
    def identity(self) -> Identity:
        return self.lineage[-1]


class Place(NamedTuple):
    """The directory that holds an item."""

    root: Root
    parts: tuple[str, ...]
    beneath_root: tuple[Identity, ...]
    """One for each of `parts`."""
    marker: str | None = None
    """A keep marker in this directory, or above it within the root."""
    planned: Identity | None = None
    """Before removal: the directory that the scan saw here."""

    item_markers: Mapping[str, str] = {}
    """From a name in this directory to the keep marker that names it."""
    owner_markers: Mapping[int, str] = {}
    """From a uid to a keep marker, here or above, that keeps only that user's items."""

    @property
    def path(self) -> str:
        return "/".join((self.root.path, *self.parts))

    @property
    def identity(self) -> Identity:
        return (self.beneath_root or self.root.lineage)[-1]


class Fingerprint(NamedTuple):
    mtime: float
    inode: int
    size: int
    """For a directory, the digest of its tree."""
    mode: int


@dataclass(slots=True)
class Item:
    place: Place
    name: str
    status: os.stat_result | None = None
    """None stands for any plain file in `place` that nothing is known to hold."""
    tree: Tree | None = None
    resolves_to: Identity | None = None
    """For a symlink that is not dangling."""
    own_marker: str | None = None
    """A keep marker beside the item that names it, or one of its owner's."""
    kept_by_jenkins: str | None = None
    planned: Fingerprint | None = None
    found: tuple[float, int, int, int] | None = None

    @property
    def marker(self) -> str | None:
        """The keep marker that protects the item: one above it, beside it or in it."""
        return self.place.marker or self.own_marker or (self.tree.marker if self.tree else None)

    def entries(self) -> Iterator[Entry]:
        """The item, and whatever in it has an inode that `GuardContext.inodes` lists."""
        if self.status:
            yield Entry.of(self.name, self.status, self.place.identity)
        if self.tree:
            yield from self.tree.watched

    def path_of(self, entry: Entry) -> str:
        return os.path.join(self.place.path, entry.path)


@dataclass
class CurrentTargets:
    """Where some `current` links lead."""

    way: set[Identity] = field(default_factory=set)
    targets: set[Identity] = field(default_factory=set)
    missing: set[tuple[Identity, str]] = field(default_factory=set)
    """The directory and the name at which a dangling link ends."""
    broken: str | None = None
    """A link of the item's own root that leads nowhere."""
    are_named: bool = True
    """False for links that were only found beside a root. They keep an item, but not all the items in a directory."""


@dataclass
class Active:
    """What the `active` query named."""

    names: set[str] = field(default_factory=set)
    """Names, and paths relative to a root."""
    above_names: set[str] = field(default_factory=set)
    """The directories on the way to those paths."""
    identities: set[Identity] = field(default_factory=set)
    failure: str | None = None


class NeededPath(NamedTuple):
    """A file or directory without which another policy would abort."""

    what: str
    is_written: bool = False
    """That policy writes to it or cleans it, so the age of an item that contains it says nothing."""
    root: str = ""
    """The only root that it serves. It can go together with that."""


class Area(NamedTuple):
    tier: str
    path: str


@dataclass(frozen=True)
class GuardContext:
    """A snapshot of everything outside the item."""

    live: tuple[CurrentTargets, ...] = ()
    links: tuple[str, ...] = ()
    """The `current` links that are read again for each batch."""
    kept_links: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By root, those of this policy's `keep_links` that are read again too."""
    links_beside: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Likewise, the links beside each root that lead into it."""
    holders: Mapping[Identity, list[Holder]] = field(default_factory=dict)
    hidden_processes: tuple[str, ...] = ()
    """What could not be inspected, as phrases."""
    must_see_processes: bool = False
    lease_roots: frozenset[str] = frozenset()
    """The roots in which a lease must tell whether a file is open, as some processes are hidden."""
    mounts: frozenset[str] = frozenset()
    bind_sources: Mapping[str, str] = field(default_factory=dict)
    """From a path beneath a root to where it is mounted, in any namespace."""
    active: Active = field(default_factory=Active)
    areas: Mapping[Identity, Area] = field(default_factory=dict)
    allowed_tiers: tuple[str, ...] = ()
    own: Mapping[Identity, str] = field(default_factory=dict)
    needed: Mapping[Identity, str] = field(default_factory=dict)
    """What this policy's own keys name. Unlike with `own`, what lies in such a directory may go."""
    other_policies: Mapping[Identity, NeededPath] = field(default_factory=dict)
    roots: frozenset[Identity] = frozenset()
    """All of this policy's, refused ones included."""
    real_roots: frozenset[Identity] = frozenset()
    """Those that fill no slot. What a link such as `latest` leads to is not among them, and so is still an item."""
    inodes: frozenset[int] = frozenset()
    """Every inode number above. An entry that is not among them needs no closer look."""
    names: frozenset[str] = frozenset()
    """Likewise for names."""

    def watches_the_same_as(self, other: "GuardContext") -> bool:
        """Whether the same entries need a closer look under both."""
        return (self.inodes, self.names) == (other.inodes, other.names)

    def closed_area(self, lineage: Sequence[Identity]) -> Area | None:
        """Returns the innermost area on a way down, if it is protected from this policy."""
        area = next(filter(None, map(self.areas.get, reversed(lineage))), None)
        return area if area and area.tier in PROTECTED and area.tier not in self.allowed_tiers else None
