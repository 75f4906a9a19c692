"""Facts about the host that guards need, shared by the policies of a run and renewed as they age."""

import contextlib
import os
import pwd
import site
import sys
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from math import inf

from sweeper._dataclass import dataclass
from sweeper.config.locations import link_for_root
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import RootedPolicy
from sweeper.errors import AbortError, cause
from sweeper.guards import root as root_guard
from sweeper.guards.facts import PROTECTED, TIERS, Area, CurrentTargets
from sweeper.host.links import follow_links, kept_links
from sweeper.host.neighbours import Neighbours
from sweeper.linux.background import BackgroundCall
from sweeper.linux.expand import expand
from sweeper.linux.mounts import bind_sources, mount_points, mounts_to_avoid, second_names
from sweeper.linux.processes import Holdings, read_holdings
from sweeper.linux.syscalls import Identity, identity, peek
from sweeper.linux.trace import Trace, is_within, trace
from sweeper.records.history import latest_reading
from sweeper.records.journal import JournalWatch
from sweeper.records.trash_format import known_trashes

_FRESH_SECONDS = 1.0
_INDEX_REST = 25
"""The index of N policies takes N steps, so it gets only a fixed share of a run's time."""
_FIRST_HUMAN_UID = 1000
_NO_LOGIN = ("nologin", "false", "sync", "")


@dataclass(frozen=True)
class Snapshot:
    links: tuple[str, ...]
    """The `current` links and the `keep_links` of every loaded policy."""
    live: CurrentTargets
    holdings: Holdings
    mounts: list[str]
    bind_sources: dict[str, str]
    areas: dict[Identity, Area]
    own: dict[Identity, str]
    inodes: frozenset[int]


class Host:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._snapshot: Snapshot | None = None
        self._expires = 0.0
        self._ahead: list[BackgroundCall[tuple[Holdings, float]]] = []
        """At most one. Whichever thread pops it must end it."""
        self._neighbours: dict[frozenset[str], tuple[float, Neighbours]] = {}
        self.latest_reading = cache(partial(latest_reading, config.settings.state_dir))
        """Of the clocks, by boot. Looked for once, since `state_dir` has a history for each policy."""

    def snapshot(self, workers: Container[int] = ()) -> Snapshot:
        """Returns one that is about a second old at most. The interval grows with the time that taking one takes."""
        started = time.monotonic()
        if self._snapshot is None or started >= self._expires:
            holdings, expires = self._holdings_read_ahead()
            self._snapshot = self._take(workers, holdings)
            self._expires = min(expires, _expiry(started))
        return self._snapshot

    @contextlib.contextmanager
    def reading_ahead(self, names: Iterable[str]) -> Iterator[None]:
        """Has a fork read /proc for the first snapshot of some policies. It ages from when it was read, as any does."""

        def read() -> tuple[Holdings, float]:
            started = time.monotonic()
            return read_holdings({os.getpid()}), _expiry(started)

        if any(isinstance(self._config.policies[name], RootedPolicy) for name in names):
            with contextlib.suppress(OSError):
                self._ahead.append(BackgroundCall(read))
        try:
            yield
        finally:
            self._cancel_reading_ahead()

    def forget_snapshot(self) -> None:
        """Call it before judging a file that this run made: an older snapshot may know its inode as another's."""
        self._snapshot = None
        self._cancel_reading_ahead()

    def neighbours(self, directories: Sequence[str]) -> Neighbours:
        """Returns an index of all policies, for one that works in some resolved directories."""
        avoid, started = mounts_to_avoid(directories), time.monotonic()
        expires, found = self._neighbours.get(avoid, (0.0, None))
        if found is None or started >= expires:
            found = Neighbours(self._config, avoid)
            self._neighbours[avoid] = max(_expiry(started), started + _INDEX_REST * (time.monotonic() - started)), found
        return found

    @cached_property
    def root_limits(self) -> root_guard.RootLimits:
        system = _identify((path, "a system directory") for path in root_guard.SYSTEM_DIRECTORIES)
        homes = _identify((path, "a home directory") for path in _homes())
        return root_guard.RootLimits(tuple(map(os.path.realpath, self._config.settings.boundary)), homes | system)

    @cached_property
    def journals(self) -> JournalWatch:
        return JournalWatch(self._config.settings.state_dir)

    @cached_property
    def known_trashes(self) -> list[str]:
        """Where earlier runs put trash. Read once, since `state_dir` has several files for each policy."""
        return known_trashes(self._config.settings.state_dir)

    def pending_state_dirs(self) -> dict[Identity, str]:
        """The directories in which a real run is about to make its files, so that a dry run keeps them too."""
        settings = self._config.settings
        paths = {settings.state_dir: "state", settings.metrics_file: "metrics", settings.audit_log: "audit log"}
        return {
            identity(traced.lineage[-1]): f"sweeper's {what}"
            for path, what in paths.items()
            if path and path != STDOUT_ONLY and (traced := trace(path)).is_missing
        }

    def _holdings_read_ahead(self) -> tuple[Holdings | None, float]:
        """Returns them, if there are any and they are still fresh, and when they expire."""
        with contextlib.suppress(IndexError):
            if (answer := self._ahead.pop().result()) and time.monotonic() < answer[1]:
                return answer
        return None, inf

    def _cancel_reading_ahead(self) -> None:
        with contextlib.suppress(IndexError):
            self._ahead.pop().cancel()

    def _take(self, workers: Container[int], holdings: Holdings | None) -> Snapshot:
        links = tuple(dict.fromkeys(self._links()))
        live, areas, own = follow_links(links), self._areas(), self._own()
        holdings = holdings or read_holdings(workers)
        inodes = frozenset(inode for _, inode in (*live.way, *areas, *own, *holdings.holders))
        return Snapshot(links, live, holdings, mount_points(), bind_sources(holdings.mount_views), areas, own, inodes)

    def _links(self) -> Iterator[str]:
        for policy in self._config.policies.values():
            if not isinstance(policy, RootedPolicy):
                continue
            for link in policy.current:
                if link.startswith("{root}"):
                    yield from (link_for_root(link, root) for glob in policy.root for root in expand(glob, []))
                else:
                    yield link
            if policy.keep_links:
                roots = [root for glob in policy.root for root in expand(glob, []) or [glob.base]]
                yield from chain.from_iterable(dict.fromkeys(kept_links(policy, roots).values()))

    def _areas(self) -> dict[Identity, Area]:
        if not self._config.areas:
            return {}
        areas: dict[Identity, Area] = {}
        unreadable: list[tuple[str, OSError]] = []
        for tier in TIERS:
            for glob in getattr(self._config.areas, tier):
                named_links = set(trace(glob.base).links)
                for path in expand(glob, unreadable):
                    _add_area(areas, Area(tier, path), named_links)
        for path, error in unreadable:
            raise AbortError("tier", f"cannot look for areas in {path} ({cause(error)}); check its permissions")
        return _behind_bind_mounts(areas) | areas

    def _own(self) -> dict[Identity, str]:
        package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        installed = (package, *site.getsitepackages(), sys.executable, os.path.dirname(os.__file__))
        paths = dict.fromkeys(installed, "installation")
        for settings in filter(None, (self._config.overridden, self._config.settings)):
            paths[settings.state_dir] = "state"
            paths[settings.metrics_file or STDOUT_ONLY] = "metrics"
            paths[settings.audit_log] = "audit log"
        paths |= {file.path: "config" for file in self._config.files}
        paths |= {each.file: "config" for each in self._config.alert_urls if each.file}
        return {
            found: f"sweeper's {what}"
            for path, what in paths.items()
            if path != STDOUT_ONLY
            for found in link_and_target(path)
        }


def _expiry(started: float) -> float:
    finished = time.monotonic()
    return finished + max(_FRESH_SECONDS, 4 * (finished - started))


def _add_area(areas: dict[Identity, Area], area: Area, named_links: set[Identity]) -> None:
    """Areas come most protected first. `named_links` are those that the config spells out, before any wildcard."""
    traced = trace(area.path)
    if not traced.target:
        return
    if area.tier in PROTECTED:
        for link in traced.links:
            areas.setdefault(link, area)
    # Anyone who can write in an area can leave a link there, and that must not lower the tier of its target.
    enclosing = _area_of(traced, areas) or area
    if enclosing.tier == area.tier or named_links.issuperset(traced.links):
        areas.setdefault(identity(traced.target), area)


def _area_of(traced: Trace, areas: dict[Identity, Area]) -> Area | None:
    return next(filter(None, (areas.get(identity(status)) for status in reversed(traced.lineage))), None)


def _behind_bind_mounts(areas: dict[Identity, Area]) -> dict[Identity, Area]:
    """A bind mount is a way to part of a protected area that does not pass through its top."""
    protected = {os.path.realpath(area.path) for area in areas.values() if area.tier in PROTECTED}
    if not protected:
        return {}
    found: dict[Identity, Area] = {}
    for names in second_names():
        # Other mounts are left unvisited: they may hang.
        if not any(is_within(name, path) for name in names for path in protected):
            continue
        one, other = map(trace, names)
        if one.target and other.target and identity(one.target) == identity(other.target):
            place = identity(one.target)
            claims = filter(None, (found.get(place), _area_of(one, areas), _area_of(other, areas)))
            if closed := [area for area in claims if area.tier in PROTECTED]:
                found[place] = min(closed, key=lambda area: TIERS.index(area.tier))
    return found


def link_and_target(path: str) -> Iterator[Identity]:
    """What a path leads to, and every symlink without which it would not."""
    traced = trace(path)
    if traced.target:
        yield identity(traced.target)
        yield from traced.links


def _identify(paths: Iterable[tuple[str, str]]) -> dict[Identity, str]:
    found = {}
    for path, label in paths:
        with contextlib.suppress(OSError):
            found[peek(path)[0]] = label
    return found


def _homes() -> set[str]:
    """Of people. A service account's "home" is often just the directory that needs cleaning."""
    return {
        user.pw_dir
        for user in pwd.getpwall()
        if user.pw_uid >= _FIRST_HUMAN_UID or os.path.basename(user.pw_shell) not in _NO_LOGIN
    } | {os.path.expanduser("~")}
