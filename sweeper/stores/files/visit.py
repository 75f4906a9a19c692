"""The units of a scan: a directory to visit, and what was found in a root."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import chain
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.globs import Matcher
from sweeper.config.name_format import Readings
from sweeper.core.batch import JournalData
from sweeper.core.listing import SEPARATOR
from sweeper.guards.facts import Root
from sweeper.stores.files.index import IndexUpdate, ReadDirectory
from sweeper.stores.files.listing import PathListing
from sweeper.stores.files.prune import Folder
from sweeper.stores.selection.findings import NameFindings
from sweeper.stores.selection.names import Selection

_MOST_PER_VISIT = 256
_FEWEST_PER_VISIT = 16


class Visit(NamedTuple):
    """A directory to list or, with `packed_names`, some entries of it to examine."""

    root: Root
    parts: tuple[str, ...]
    match: Matcher
    exclude: Matcher
    marker: str | None = None
    packed_names: str | None = None
    companions: Mapping[str, Sequence[str]] = {}
    original: str | None = None
    item_markers: Mapping[str, str] = {}
    companion_note: JournalData | None = None
    are_subdirectories: bool = False
    """The names are subdirectories to look for items in, and no guard vetoes a file beside them."""
    all_stay: bool = False
    """The rules keep all of the names, whatever is in them."""
    owner_markers: Mapping[int, str] = {}
    readings: Readings | None = None
    """What `name_format` has read of the names."""


@dataclass
class Findings(NameFindings):
    """About one root."""

    listings: list[PathListing] = field(default_factory=list)
    folders: dict[tuple[str, ...], Folder] = field(default_factory=dict)
    unreadable: dict[tuple[str, ...], str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """The paths of directories with sweeper's own names that no journal of the policy names."""
    index_update: IndexUpdate = field(default_factory=IndexUpdate)
    split_directories: dict[tuple[str, ...], tuple[ReadDirectory, int]] = field(default_factory=dict)
    """Those whose files several visits examine, with the number of those. The index can note one once all have."""
    unread: list[PathListing] = field(default_factory=list)
    """The files in the directories that the index let the scan skip."""

    @property
    def remarks(self) -> int:
        """Grows with all that a directory has to report besides its items."""
        return len(self.near_misses) + len(self.strays) + len(self.orphans) + self.rejected.count

    def add(self, more: "Findings") -> None:
        self.listings += more.listings
        self.folders.update(more.folders)
        self.unreadable.update(more.unreadable)
        self.warnings += more.warnings
        self.strays += more.strays
        self.merge(more)
        self.index_update.add(more.index_update)
        self.split_directories.update(more.split_directories)


def subdirectory_visits(directory: Visit, names: list[str]) -> Iterator[Visit]:
    """Divides some subdirectories into visits that several workers can share."""
    size = max(min(len(names) // 4, _MOST_PER_VISIT), _FEWEST_PER_VISIT)
    for start in range(0, len(names), size):
        yield directory._replace(packed_names=SEPARATOR.join(names[start : start + size]), are_subdirectories=True)


def shares_of(visit: Visit, chosen: Selection, names: list[str], size: int) -> Iterator[Visit]:
    """Divides some selected names of a directory into visits."""
    for start in range(0, len(names), size):
        share = names[start : start + size]
        companions = {name: chosen.companions[name] for name in chosen.companions.keys() & share}
        family = {*share, *chain.from_iterable(companions.values())} if visit.item_markers else set()
        markers = {name: visit.item_markers[name] for name in family if name in visit.item_markers}
        packed, readings = SEPARATOR.join(share), chosen.readings and chosen.readings.only(share)
        yield visit._replace(packed_names=packed, companions=companions, item_markers=markers, readings=readings)
