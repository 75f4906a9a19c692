"""Adds the trash to a scan: checks that it is safe to use, lists the policy's batches, and reports abandoned ones."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from weakref import WeakKeyDictionary

from sweeper._text import escape, plural, with_parents
from sweeper.config.policy import PathsPolicy, Policy
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.listing import SEPARATOR, Trashed, TrashListing
from sweeper.core.problem import Problem
from sweeper.core.ties import Departed, Tie
from sweeper.errors import AbortError, cause
from sweeper.guards.facts import GuardContext
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux import files
from sweeper.linux.cursor import opened
from sweeper.records.trash_format import (
    DELETING,
    MANIFEST,
    RESTORED,
    Header,
    ManifestError,
    as_seen_by,
    batch_names,
    entry_numbers,
    numbers_among,
    read_entries,
    read_header,
    remove_if_empty,
)
from sweeper.stores.files.trash.directory import (
    check_trash,
    damaged_batches,
    is_damage,
    open_batch,
    open_trash,
    trash_path,
    trash_paths,
    why_no_trash,
)
from sweeper.stores.files.trash.expiry import read_listing
from sweeper.stores.files.trash.markers import TrashMarkers
from sweeper.stores.files.trash.ties import read_departed, remove_spent_manifests


def check_root(policy: Policy, root: str) -> None:
    """Aborts unless the root's trash can be used."""
    path = trash_path(root, policy.trash_dir)
    try:
        if policy.trash_dir:
            files.refuse_foreign_link(policy.trash_dir)
        check_trash(root, path, is_trash_dir=bool(policy.trash_dir))
    except OSError as error:
        fix = "correct that, or set trash_dir to a private directory on the root's mount"
        raise AbortError("trash", f"{path} cannot be the trash of {root}, as {cause(error)}; {fix}") from None


class _Seen:
    """What the policies of one run have read. A manifest never changes, so none is read twice."""

    def __init__(self) -> None:
        self.headers: dict[str, Header] = {}
        """By the path of the batch."""
        self.trashes_by_policy: dict[str, set[str]] = {}
        self.batches_by_root: dict[str, list[tuple[str, Header]]] = {}
        self.roots_beneath: dict[str, set[str]] = {}
        """Those of `batches_by_root`, by each directory above them."""
        self.unread: dict[str, list[str]] = {}
        """By the trash, the names of the batches whose header could not be read."""

    def read(self, trashes: Iterable[str]) -> None:
        """Adds the batches that are new in some trashes."""
        for path in trashes:
            with contextlib.suppress(OSError), open_trash(path) as trash:
                new = [name for name in batch_names(trash) if f"{path}/{name}" not in self.headers]
                for name in new:
                    with contextlib.suppress(OSError, ManifestError), opened(name, trash) as batch:
                        header = self.headers[f"{path}/{name}"] = read_header(batch)
                        self.trashes_by_policy.setdefault(header.policy, set()).add(path)
                        self.batches_by_root.setdefault(header.root, []).append((f"{path}/{name}", header))
                        for above in with_parents(header.root)[1:]:
                            self.roots_beneath.setdefault(above, set()).add(header.root)
                self.unread[path] = [name for name in new if f"{path}/{name}" not in self.headers]


_SEEN: WeakKeyDictionary[Host, _Seen] = WeakKeyDictionary()


def _seen_by(host: Host) -> _Seen:
    if host not in _SEEN:
        _SEEN.setdefault(host, _Seen()).read(host.known_trashes)
    return _SEEN[host]


def note_batches(host: Host, trashes: Collection[str]) -> None:
    """Shows what a policy has just trashed to those that run after it."""
    host.known_trashes.extend(set(trashes).difference(host.known_trashes))
    _seen_by(host).read(trashes)


class Survey:
    """Constructing one fills in each inventory's `trash`, and adds warnings to `result`."""

    def __init__(self, context: RunContext, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        self._context, self._result, self._guard_context = context, result, guard_context
        self._policy = policy = context.policy_as(PathsPolicy)
        self._seen, self._markers = _seen_by(context.host), TrashMarkers(context)
        self._damaged: set[str] = set()
        """The trashes in which a batch could not be read."""
        self._empty: list[tuple[str, str]] = []
        inventories = {inventory.root: inventory for inventory in result.inventories}
        near = {path for root in inventories for path in trash_paths(root, policy.trash_dir)}
        for path in sorted(near.union(self._seen.trashes_by_policy.get(context.name, ()))):
            # One that is missing holds nothing. One that is refused has aborted its root, or is another user's.
            with contextlib.suppress(OSError), open_trash(path) as trash:
                self._read_trash(trash, path, inventories if path in near else {}, is_near=path in near)
        for inventory in result.inventories:
            inventory.trash.sort(key=lambda trashed: trashed.time)
            inventory.is_trash_damaged = partial(self._is_damaged, trash_paths(inventory.root, policy.trash_dir))

    def remove_empty_batches(self) -> None:
        """For a real run: removes what a killed run or a restore has left."""
        for path, name in self._empty:
            with contextlib.suppress(OSError), open_trash(path) as trash:
                remove_if_empty(trash, name)
        for path in {path for path, _ in self._empty}:
            remove_spent_manifests(path, self._context.name)

    def _is_damaged(self, trashes: set[str]) -> bool:
        return not self._damaged.isdisjoint(trashes)

    def _read_trash(self, trash: int, path: str, inventories: Mapping[str, Inventory], is_near: bool) -> None:
        abandoned: Counter[tuple[str, str, bool]] = Counter()
        for name in batch_names(trash):
            known = self._seen.headers.get(f"{path}/{name}")
            if known and known.policy != self._context.name and not self._why_abandoned(known, is_near):
                continue
            names: list[str] = []
            try:
                with opened(name, trash) as batch:
                    listed = os.listdir(batch)
                    if not (names := [each for each in listed if each not in (MANIFEST, RESTORED)]):
                        self._empty += [(path, name)] if is_near else []
                        if RESTORED not in listed:
                            continue
                    header = known or read_header(batch)
            except (OSError, ManifestError) as error:
                if is_near and (names or not isinstance(error, FileNotFoundError)):
                    self._warn_of_damage(f"{path}/{name}", error)
                continue
            if (inventory := self._inventory_for(path, header, inventories)) is not None:
                self._add(inventory, f"{path}/{name}", header, names)
            elif names and (reason := self._why_abandoned(header, is_near)):
                abandoned[header.policy, reason, header.expires <= self._context.now] += len(names)
        for (policy, reason, is_overdue), count in abandoned.items():
            self._report_abandoned(
                f"no policy will delete {plural(count, 'item')} in the trash, as {reason}", path, policy, is_overdue
            )

    def _report_abandoned(self, fault: str, path: str, policy: str, is_overdue: bool) -> None:
        config = self._context.config
        message = f"{fault}; see {config.command('trash')}: {escape(path)}"
        if is_overdue and not config.is_adhoc:
            command = config.command("trash", "--empty", "-p", policy, "--execute")
            fix = f"to delete all the trash of {escape(policy)}, run: {command}"
            self._result.problems.append(Problem("unfinished-work", f"{message}; {fix}"))
        else:
            self._result.warnings.append(message)

    def _inventory_for(self, path: str, header: Header, inventories: Mapping[str, Inventory]) -> Inventory | None:
        if header.policy != self._context.name or self._policy.trash_period is None:
            return None
        if path not in trash_paths(header.root, self._policy.trash_dir):
            return None
        if header.root in inventories or os.path.lexists(header.root):
            return inventories.get(header.root)
        return next(iter(inventories.values()), None)  # a glob's root has gone, and left its trash in trash_dir

    def _why_abandoned(self, header: Header, is_near: bool) -> str | None:
        is_own, policy = header.policy == self._context.name, self._context.config.policies.get(header.policy)
        if not is_own and not is_near:
            return None
        if policy is None:
            return f"the policy {escape(header.policy)} is not in the config"
        if policy.trash_period is None:
            return f"{header.policy} {why_no_trash(policy)}"
        if is_own and not self._result.aborts:
            return f"the root or the trash_dir of {header.policy} has changed or gone"
        return None

    def _add(self, inventory: Inventory, path: str, header: Header, names: list[str]) -> None:
        inventory.departed.append(partial(read_departed, path))
        begun = [name.removesuffix(DELETING) for name in names if name.endswith(DELETING)]
        for chosen, is_half_deleted in ((begun, True), (names, False)):
            expires = -math.inf if is_half_deleted else header.expiry(self._policy.trash_period)
            if numbers := numbers_among(chosen):
                read = partial(self._read_batch, path, header, numbers, is_half_deleted)
                inventory.trash.append(Trashed(header.time, expires, read))

    def _read_batch(self, path: str, header: Header, numbers: list[int], is_half_deleted: bool) -> TrashListing | None:
        try:
            facts = self._guard_context()
            return read_listing(path, header, numbers, self._context, facts, self._markers, is_half_deleted)
        except (OSError, ManifestError) as error:
            self._warn_of_damage(path, error)
            return None

    def _warn_of_damage(self, path: str, error: Exception) -> None:
        fault = "it has no manifest" if isinstance(error, FileNotFoundError) else escape(cause(error))
        message = f"a batch in the trash is left alone ({fault}): {escape(path)}"
        if is_damage(error):
            message += f"; to set it aside, run: {self._context.config.command('repair', '--execute')}"
        if os.path.lexists(path):  # else a run has just emptied it
            self._damaged.add(os.path.dirname(path))
            self._result.problems.append(Problem("damaged-state", message))


def tied_in_other_trash(context: RunContext, root: str, *, with_own: bool) -> Iterator[TrashListing]:
    """Yields the tied entries that other policies have trashed near a root."""
    markers = TrashMarkers(context)
    for path, header, rename in _batches_of_others(context, root, with_own):
        policy = context.config.policies.get(header.policy)
        # Its own policy reports a batch that cannot be read.
        with contextlib.suppress(OSError, ManifestError), open_batch(path) as batch:
            entries = read_entries(batch)
            if numbers := [number for number in entry_numbers(batch) if number < len(entries.ties)]:
                yield TrashListing(
                    prefix=path + "/",
                    packed_names=SEPARATOR.join(map(str, numbers)),
                    vetoes=markers.vetoes(path, header, numbers),
                    root=header.root,
                    run=header.run,
                    trashed=header.time,
                    expires=header.expiry(policy.trash_period if policy else None),
                    is_half_deleted=False,
                    origins=[f"{header.root}/{entries.paths[number]}" for number in numbers],
                    weights=(),
                    inodes=[entries.inodes[number] for number in numbers if number < len(entries.inodes)],
                    all_ties={at: list(map(rename, entries.ties_of(number))) for at, number in enumerate(numbers)},
                    left_behind=[(name, rename(tie)) for name, tie in entries.left_behind],
                    keeper=header.policy if policy and policy.trash_period else "",
                )


def damaged_in_other_trash(context: RunContext, root: str, trashes: Iterable[str], *, with_own: bool) -> list[str]:
    """Returns the batches that another policy may have trashed near a root, and whose ties cannot be read."""
    suspects, found = {trash: [*_seen_by(context.host).unread.get(trash, ())] for trash in trashes}, list[str]()
    for trash, name in (os.path.split(path) for path, _, _ in _batches_of_others(context, root, with_own)):
        if trash in suspects:
            suspects[trash].append(name)
    for trash, names in suspects.items():
        with contextlib.suppress(OSError):
            found += (f"{trash}/{name}" for name in damaged_batches(trash, names))
    return found


def departed_from_other_trash(context: RunContext, root: str, *, with_own: bool) -> Iterator[Departed]:
    """Yields the tied entries that other policies had trashed near a root, and that have left their batch."""
    for path, _, rename in _batches_of_others(context, root, with_own):
        yield from (each._replace(tie=rename(each.tie)) for each in read_departed(path))


def _batches_of_others(
    context: RunContext, root: str, with_own: bool
) -> Iterator[tuple[str, Header, Callable[[Tie], Tie]]]:
    """Yields those from in, at or above a root, each with a function that gives its ties the running policy's names."""
    seen = _seen_by(context.host)
    near = sorted(seen.roots_beneath.get(root, set()).union(with_parents(root)))
    for path, header in chain.from_iterable(seen.batches_by_root.get(its, ()) for its in near):
        if with_own or header.policy != context.name:
            writer = header.policy if header.policy in context.config.policies else context.name  # it may be renamed
            yield path, header, partial(as_seen_by, context.name, writer=writer)
