"""What a scan found in a root and its trash."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import field, replace
from functools import cached_property, partial
from itertools import compress, count, repeat
from typing import TYPE_CHECKING, Self

from sweeper._dataclass import dataclass
from sweeper.core.items import Items, Role
from sweeper.core.listing import Listing, Positions, Trashed, TrashListing
from sweeper.core.problem import Problem
from sweeper.core.ties import Departed
from sweeper.core.veto import Cause, Veto, Vetoes, joined
from sweeper.core.weight import Weight, combined
from sweeper.errors import AbortError

if TYPE_CHECKING:
    from sweeper.core.batch import Batch


class Inventory:
    """The entries of one root. An entry's index counts across the listings.

    Only its scan fills it in. Planning works on copies, which share the columns.
    """

    def __init__(self, root: str, listings: Sequence[Listing], directory: str | None = None) -> None:
        self.root = root
        self.directory = directory
        """Where free space is measured, for the kinds whose removals free any."""
        self.has_paths = directory is not None
        """The names are paths, so an entry can contain others. A row's key is not one."""
        self.listings = listings
        self.early_vetoes: Vetoes = {}
        """Those from before the rules. A plan's `RootPlan.vetoes` has all."""
        self.items = Items(array("d"), self.target, root)
        self.items.listed = self.by_directory
        self.links_to_other_roots: dict[int, tuple[str, int]] = {}
        """From a link to the root and the index of the entry that it leads to."""
        self.has_links = False
        """Some entry is a symlink, whether or not it counts as an item."""
        self.incomplete = False
        """Some of the root could not be read, so its totals are too low."""
        self.has_item_markers = False
        """Keep markers name single entries, instead of covering their directory."""
        self.has_owner_markers = False
        """Keep markers other than root's cover only their owner's items."""
        self.unmade: Mapping[int, Batch] = {}
        """The entries that do not exist yet, each with the step that makes it from its only target."""
        self.freed_by: Callable[[Batch], int] = lambda step: 0
        """Returns the bytes that such a step will free, net of what it writes. May be slow."""
        self.marked_logs: Collection[str] = ()
        """The paths of the logs that a marker keeps. They are not entries."""
        self.orphans: Sequence[str] = ()
        """The paths of companions whose item is gone. They are not entries."""
        self.trash: list[Trashed] = []
        """What the policy has moved from this root to its trash."""
        self.is_trash_damaged: Callable[[], bool] = lambda: False
        """Whether some batch that may be its own could not be read. Ask once all have been read."""
        self.other_trash: Callable[[], Sequence[TrashListing]] = tuple
        """Returns the tied entries that other policies have trashed from here. May be slow."""
        self.damaged_other_trash: Callable[[], Sequence[str]] = tuple
        """Returns the batches that may have more of those, and cannot be read. May be slow."""
        self.departed: list[Callable[[], Iterable[Departed]]] = []
        """For the batches of any trash near, the tied entries that are not in them. May be slow."""
        self.markers: Sequence[str] = ()
        """For a root that is not on this host: the keep markers that cover a directory above the items."""
        self.others: Callable[[], Iterator[tuple[str, bool]]] | None = None
        """For such a root: yields each entry that neither is nor leads to an item, and whether it is a directory."""
        self.passed_over: Callable[[], Iterable[str]] = tuple
        """Returns the paths from the root of some files that `match` or `type` leaves out. May be slow."""
        self._ends: list[int] = []
        self.listing_number: Callable[[int], int] = partial(bisect_right, self._ends)
        """Returns the place in `listings` of the one that has an entry."""
        self._names = _NameIndex(listings)
        groups: dict[str, array[int]] = {}
        for listing in listings:
            self._add(listing, groups)
        self.items.groups = groups or None
        self.add_vetoes({each.start + at: why for each in listings for at, why in each.vetoes.items()})

    def __len__(self) -> int:
        return len(self.items)

    @property
    def has_directories(self) -> bool:
        return any(listing.has_directories for listing in self.listings)

    def add_vetoes(self, vetoes: Vetoes) -> None:
        """For the scan. A gate's vetoes go through `keeping`."""
        self.early_vetoes = joined(self.early_vetoes, vetoes, self.items.owners)

    def keeping(self, vetoes: Vetoes) -> Self:
        """Returns a copy in which these entries stay too."""
        kept = copy(self)
        kept.add_vetoes(vetoes)
        return kept

    def cancelling(self, veto_on: Callable[[str], Veto | None]) -> Self:
        """Returns a copy without the `unmade` entries whose step's target is vetoed: they take no slot or space."""
        vetoes = {index: veto for index, step in self.unmade.items() if (veto := veto_on(step.targets()[0]))}
        if not vetoes:
            return self
        kept = self.keeping({index: self.early_vetoes[index]._replace(cause=Cause.NOT_MADE) for index in vetoes})
        kept.unmade = {**self.unmade, **{at: replace(self.unmade[at], veto=veto) for at, veto in vetoes.items()}}
        kept.listings = [  # each has a listing of its own, which now weighs nothing
            Listing(prefix=each.prefix, packed_names=each.packed_names, start=each.start)
            if each.start in vetoes
            else each
            for each in self.listings
        ]
        return kept

    def count_items(self) -> int:
        """Returns the number that `max_delete` takes its share of: no companion, and nothing that will not be made."""
        return len(self) - len(self.items.companions()) - sum(1 for step in self.unmade.values() if step.veto)

    def freed_first(self) -> int:
        """Returns the bytes that the steps before the deletions will free. May be slow."""
        return sum(self.freed_by(step) for step in self.unmade.values() if not step.veto)

    def locate(self, index: int) -> tuple[Listing, int]:
        listing = self.listings[bisect_right(self._ends, index)]
        return listing, index - listing.start

    def target(self, index: int) -> str:
        listing, position = self.locate(index)
        return listing.prefix + listing.name_at(position)

    def find(self, path: str) -> int | None:
        """Returns the index of the entry that is or contains a path."""
        while len(path) > len(self.root):
            path, _, name = path.rpartition("/")
            if (index := self._names.in_directory(path + "/").get(name)) is not None:
                return index
        return None

    def weigh(self, index: int) -> Weight:
        listing, position = self.locate(index)
        return listing.weigh([position])

    def weigh_all(self, mask: bytes | bytearray) -> Weight:
        """Returns the weight of the entries that a mask picks. Far quicker than weighing each."""
        return combined(listing.weigh(positions) for listing, positions in self.select(mask))

    def spans(self) -> Iterator[tuple[Listing, range]]:
        """Yields each listing with the indexes of its entries."""
        return zip(self.listings, map(range, (0, *self._ends), self._ends), strict=True)

    def targets(self) -> Iterator[str]:
        """Yields each entry as it is shown, in index order."""
        return (listing.prefix + name for listing in self.listings for name in listing.names())

    def picked(self, mask: bytes | bytearray) -> Iterator[tuple[Listing, int, str]]:
        """Yields the listing, the position and the target of each entry that a mask picks."""
        for listing, positions, targets in self.picked_by_listing(mask):
            yield from zip(repeat(listing), positions, targets)

    def picked_by_listing(self, mask: bytes | bytearray) -> Iterator[tuple[Listing, Sequence[int], list[str]]]:
        for listing, positions in self.select(mask):
            prefix, names = listing.prefix, listing.names()
            yield listing, positions, [prefix + names[position] for position in positions]

    def by_directory(self) -> Iterator[tuple[str, Sequence[str], range]]:
        """Yields a directory's prefix, some names in it and their indexes. A directory can come up again."""
        for listing in self.listings:
            for prefix, names, position in listing.by_directory():
                yield prefix, names, range(listing.start + position, listing.start + position + len(names))

    def select(self, mask: bytes | bytearray) -> Positions:
        """Yields the positions that a mask over all entries picks in each listing."""
        for listing, span in self.spans():
            if 1 in (part := mask[span.start : span.stop]):
                yield listing, array("I", compress(range(len(part)), part))

    def _add(self, listing: Listing, groups: "dict[str, array[int]]") -> None:
        items = self.items
        listing.start = start = len(items)
        items.times.extend(listing.times)
        listing.times = array("d")
        self._ends.append(len(items))
        if listing.time_bounds:
            items.time_bounds.append((range(start, len(items)), *listing.time_bounds))
        if listing.roles or listing.health or listing.owners:
            items.roles.update((start + position, role) for position, role in listing.roles.items())
            items.roles.update((start + position, Role.COMPANION) for position in listing.owners)
            items.health.update((start + position, health) for position, health in listing.health.items())
            items.owners.update((start + position, start + owner) for position, owner in listing.owners.items())
        for index, group in enumerate(listing.groups or (), start):
            if group not in groups:
                groups[group] = array("q")
            groups[group].append(index)


class _NameIndex:
    """From names to indexes. A directory is indexed when it is first asked for."""

    def __init__(self, listings: Sequence[Listing]) -> None:
        self._listings = listings
        self._indexes: dict[str, dict[str, int]] = {}
        self._unpacked: set[int] = set()
        self._runs: dict[str, list[tuple[Sequence[str], int]]] = {}

    def in_directory(self, prefix: str) -> dict[str, int]:
        for listing in self._listings_by_prefix.pop(prefix, ()):
            if id(listing) not in self._unpacked:
                self._unpacked.add(id(listing))
                for its_prefix, names, position in listing.by_directory():
                    self._runs.setdefault(its_prefix, []).append((names, listing.start + position))
        for names, start in self._runs.pop(prefix, ()):
            self._indexes.setdefault(prefix, {}).update(zip(names, count(start)))
        return self._indexes.get(prefix, {})

    @cached_property
    def _listings_by_prefix(self) -> dict[str, list[Listing]]:
        found: dict[str, list[Listing]] = {}
        for listing in self._listings:
            for prefix in {prefix for prefix, _, _ in listing.by_directory()}:
                found.setdefault(prefix, []).append(listing)
        return found


@dataclass
class ScanResult:
    inventories: list[Inventory] = field(default_factory=list)
    aborts: list[AbortError] = field(default_factory=list)
    """For roots that have no inventory."""
    warnings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    """Warnings about what the config asks for. They recur in healthy runs, so --quiet leaves them out."""
    hidden_processes: Sequence[str] = ()
    """What the in-use check could not inspect."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Facts that only `check` and `scan` show. Paths in them are already escaped."""
    keeping_others_valid: Callable[[Inventory, bytes], Vetoes] = lambda inventory, mask: {}
    """Given what is to go, vetoes what other policies' items need for their `valid_min_size`. Ask once a root."""
    save_index: Callable[[Iterable[Inventory]], None] = lambda planned: None
    """Brings the directory index up to date, if the run keeps one. Takes the plan's inventories. Never raises."""
