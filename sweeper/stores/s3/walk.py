"""Finds the items in a snapshot of the root, by the same selection as for paths."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from sweeper.config.globs import Matcher
from sweeper.config.policy import S3Policy
from sweeper.config.s3_urls import is_plain_key
from sweeper.core.inventory import SEPARATOR
from sweeper.linux.stopping import Stop
from sweeper.stores.files.filters import Filter
from sweeper.stores.s3.guards import Markers
from sweeper.stores.s3.snapshot import Entry, Snapshot
from sweeper.stores.selection.findings import SAMPLE, NameFindings, RejectedNames
from sweeper.stores.selection.names import Selection, formatted_part, near_misses, orphans_among, select

_NAMES_AT_ONCE = 4096


class Prefix(NamedTuple):
    """A directory in which items are looked for."""

    path: str
    """From the root. It is empty or ends in a slash."""
    match: Matcher
    exclude: Matcher
    outer_marker: str | None = None
    markers: Markers = Markers(None, {})

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.path.split("/")[:-1])

    def marker_of(self, name: str) -> str | None:
        """Returns the path of the marker that protects an entry, unless it is inside the entry."""
        return self.outer_marker or ((own := self.markers.of(name)) and self.path + own)


class Walk:
    def __init__(self, policy: S3Policy, snapshot: Snapshot, stop: Stop, leftovers: Container[str] = ()) -> None:
        self._policy, self._snapshot, self._stop = policy, snapshot, stop
        self._filter, self._leftovers = Filter(self._policy), leftovers
        self.left_companions: list[tuple[Prefix, Entry]] = []
        """The `leftovers` whose item an interrupted run removed."""
        self.findings, self.odd_keys = NameFindings(), RejectedNames()
        self.markers: list[str] = []
        """The paths of those that cover a directory above the items."""
        self.others: list[str] = []
        """The paths that are neither items nor lead to any, packed. A directory's ends in a slash."""

    def families(self) -> Iterator[tuple[Prefix, Entry, Sequence[Entry]]]:
        """Yields each item with its companions."""
        policy, snapshot = self._policy, self._snapshot
        pending = [Prefix("", Matcher.for_match(self._policy.patterns), Matcher.for_exclude(policy.exclude))]
        while pending:
            place = self._with_markers(pending.pop())
            children = map(Entry._make, snapshot.children(policy.prefix + place.path))
            to_search: list[Prefix] = []
            # Only companions need all the names of a directory at once.
            while entries := list(islice(children, None if policy.companions else _NAMES_AT_ONCE)):
                self._stop.check()
                yield from self._among(place, entries, to_search)
            pending += reversed(to_search)

    def _with_markers(self, place: Prefix) -> Prefix:
        directory, children = self._policy.prefix + place.path, self._snapshot.children
        markers = Markers.read(
            self._policy.keep_marker, lambda lead: (each[0] for each in children(directory, lead)), any_case=True
        )
        self.markers += [place.path + markers.for_all] if markers.for_all else []
        return place._replace(markers=markers)

    def _among(
        self, place: Prefix, entries: list[Entry], to_search: list[Prefix]
    ) -> Iterator[tuple[Prefix, Entry, Sequence[Entry]]]:
        files, directories = self._by_name(place, entries)
        parts, directory = place.parts, self._policy.prefix + place.path
        chosen = select(self._policy, parts, place.match, place.exclude, [*directories], [*files])
        self._note_strays(place, chosen, files, directories)
        self.findings.near_misses += near_misses(
            self._policy, parts, place.match, place.exclude, [*directories], [*files]
        )
        items = [files[name] for name in chosen.files]
        # An object can have a directory's name. The log could not tell them apart, so the directory is left alone.
        is_alone = self._policy.type == "dir"
        items += [directories[n] for n in chosen.directories if is_alone or not self._snapshot.exactly(directory + n)]
        used: set[Entry] = set()
        if self._filter:  # a half-removed directory no longer has the size that it was selected by
            items = [each for each in items if place.path + each.name in self._leftovers or self._has_size(each)]
        for item in items:
            names = chosen.companions.get(item.name, ())
            companions = [Entry(name, *self._snapshot.entry(directory + name)) for name in names]
            used.update((item, *companions))
            yield place, item, companions
        for name in chosen.to_search:
            if match := place.match.enter(name):
                to_search.append(
                    Prefix(f"{place.path}{name}/", match, place.exclude.enter(name), place.marker_of(name))
                )
                used.add(directories[name])
        unused = (each for each in entries if each not in used)
        if others := [place.path + (f"{each.name}/" if each.is_directory else each.name) for each in unused]:
            self.others.append(SEPARATOR.join(each for each in others if SEPARATOR not in each))

    def _by_name(self, place: Prefix, entries: list[Entry]) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """Returns the objects and the directories, without those whose name could lead elsewhere."""
        found: tuple[dict[str, Entry], dict[str, Entry]] = {}, {}
        for entry in entries:
            if is_plain_key(entry.name + "/"):
                found[entry.is_directory][entry.name] = entry
            else:
                sample = self._snapshot.key(entry.span[0]), self._snapshot.summary(entry.span).newest
                self.odd_keys.add(len(entry.span), [sample])
        return found

    def _note_strays(
        self, place: Prefix, chosen: Selection, files: dict[str, Entry], directories: dict[str, Entry]
    ) -> None:
        present = {*files, *directories} if self._policy.companions else set()
        for name in orphans_among(present, self._policy, place.parts, place.match, place.exclude):
            if place.path + name in self._leftovers:
                self.left_companions.append((place, files.get(name) or directories[name]))
            else:
                self.findings.orphans.append(f"{self._policy.root}/{place.path}{name}")
        if names := [name for name in chosen.rejected if self._has_size(files.get(name) or directories[name])]:
            times = {
                name: self._snapshot.summary((files.get(name) or directories[name]).span).newest
                for name in sorted(names)[-SAMPLE:]
            }
            self.findings.rejected.add(
                len(names), [(formatted_part(self._policy, place.parts, n), time) for n, time in times.items()]
            )

    def _has_size(self, entry: Entry) -> bool:
        return not self._filter or self._filter.takes_size(self._snapshot.summary(entry.span).size)
