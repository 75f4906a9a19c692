"""The scan of a policy's directories. The file kinds use it as it is, or wrap it."""

import os
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from sweeper._text import escape, with_parents
from sweeper.config.policy import PathsPolicy, RootedPolicy
from sweeper.core.batch import Batch, ExtraSteps
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.items import Role
from sweeper.core.listing import Positions
from sweeper.core.plan import Plan
from sweeper.core.shapes import read_name
from sweeper.core.veto import Veto, Vetoes
from sweeper.errors import AbortError
from sweeper.guards import policy_guards
from sweeper.guards.facts import GuardContext, NeededPath, Root
from sweeper.host.context import RunContext
from sweeper.host.guard_context import GuardContextSource
from sweeper.host.neighbours import PolicyRoot
from sweeper.host.roots import check_links, has_no_link_yet, resolve_roots
from sweeper.linux.mounts import records_reads
from sweeper.linux.syscalls import Identity
from sweeper.linux.trace import Resolver
from sweeper.linux.tree import TRASH_NAME
from sweeper.stores.files import batching, evidence, outer_items, small_directories
from sweeper.stores.files.actions.base import Action, FileActor, ItemAction
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.index import DirectoryIndex
from sweeper.stores.files.inspect import open_among
from sweeper.stores.files.listing import PathListing, first_path
from sweeper.stores.files.prune import prunings
from sweeper.stores.files.remnants import report_strays
from sweeper.stores.files.visit import Findings
from sweeper.stores.files.walk import walk
from sweeper.stores.interface import Scan


class FileScan(Scan):
    """Constructing one does the scan. Raises `AbortError` or `SweeperError` for the whole policy."""

    def __init__(self, policy: RootedPolicy, context: RunContext, action: ItemAction) -> None:
        """`action` is what is done with the items that go."""
        marker, self._action = policy.keep_marker, action
        self._wide = action.spans_directories and not marker.patterns and marker.text.isascii()
        self._policy, self._context = policy, context
        self._found: dict[str, tuple[Root, Findings]] = {}
        self.result = ScanResult()
        self._scan()
        action.survey(self.result, self.guard_context)

    def _scan(self) -> None:
        policy, context = self._policy, self._context
        if not (roots := resolve_roots(policy, context.host, self.result)):
            return
        near, needs = _other_policies(context, [root.path for root in roots])
        outer = _outer_roots(context, roots, some_refused=bool(self.result.aborts))
        self._enclosing = EnclosingItems(context, [*outer, *near])
        self.result.keeping_others_valid = self._enclosing.keeping_valid
        self._guards = GuardContextSource(policy, context.host, roots, needs)
        guard_context = self._guards.current()
        if not (roots := [root for root in roots if self._passes(root, guard_context)]):
            return
        policy_guards.check_query(guard_context)
        policy_guards.check_visibility(guard_context)
        self.result.hidden_processes, self._holders = guard_context.hidden_processes, guard_context.holders
        others = ((root.path, context.config.policies[root.name]) for root in near)
        self._near = [(path, other) for path, other in others if isinstance(other, PathsPolicy)]
        self._lease_roots = guard_context.lease_roots
        index = DirectoryIndex(context, roots, guard_context)
        found = walk(policy, context, roots, guard_context, self._enclosing, wide=self._can_walk_wide(), index=index)
        for root in roots:
            self._add_inventory(root, found[root.path])
        updates = {root.path: found[root.path].index_update for root in roots}
        self.result.save_index = partial(index.save, updates)
        _connect_links(self.result.inventories)
        for items in (inventory.items for inventory in self.result.inventories):
            if len(items.roles) == len(items):  # there is no real item
                items.count_links_as_items()

    @property
    def roots(self) -> dict[str, Root]:
        """Those that have an inventory, by path."""
        return {path: root for path, (root, _) in self._found.items()}

    def guard_context(self, workers: Container[int] = ()) -> GuardContext:
        return self._guards.current(workers)

    def check_due(self, inventory: Inventory, mask: bytes) -> Vetoes:
        """Finds what a hidden process has open, and what the action cannot take."""
        found = {}
        if inventory.root in self._lease_roots:
            found = open_among(inventory, mask, self._guards.current(), self._context.stop)
        return found | self._action.obstacles(inventory, mask)

    def batches(self, inventory: Inventory, selection: Positions) -> Iterator[Batch]:
        for batch in batching.batches(inventory, selection, join=self._wide):
            # What an earlier run began to delete can only be deleted.
            yield from [batch] if batch.listing.remnant else self._action.cut(batch)

    def joinable(self, inventory: Inventory) -> Sequence[int]:
        return batching.joinable(inventory) if self._wide else bytes(len(inventory))

    def join(self, inventory: Inventory, indexes: Sequence[int]) -> Batch:
        (batch,) = self._action.cut(batching.join(inventory, indexes))
        return batch

    def extra_steps(self, inventory: Inventory, mask: bytes) -> ExtraSteps:
        root, findings = self._found[inventory.root]
        if not findings.folders:
            return ExtraSteps()
        return ExtraSteps(after=prunings(root, findings.folders, inventory, mask, self._enclosing, self._context.name))

    def open(self, plan: Plan, *own: Action[Any]) -> FileActor:
        """`own` are a kind's further actions."""
        return FileActor(plan, self._policy, self._context, self.roots, self.guard_context, self._action, *own)

    def _can_walk_wide(self) -> bool:
        return self._wide and small_directories.can_scan_in_bulk(self._policy) and not self._enclosing.can_hold_files()

    def _passes(self, root: Root, guard_context: GuardContext) -> bool:
        try:
            self._check_root(root, guard_context)
        except AbortError as abort:
            if abort.guard == "current" and self._is_new(root, guard_context):
                self.result.notes.append(f"{escape(root.path)} has no items and no current link yet")
            else:
                self.result.aborts.append(abort)
            return False
        return True

    def _is_new(self, root: Root, guard_context: GuardContext) -> bool:
        """Whether nothing has been deployed here yet. Such a root is left alone, as an aborted one is."""
        if not has_no_link_yet(self._policy, root) or os.path.lexists(os.path.join(root.path, TRASH_NAME)):
            return False
        findings = walk(self._policy, self._context, [root], guard_context, self._enclosing, wide=False)[root.path]
        if findings.unreadable or any(listing.times for listing in findings.listings):
            return False
        # A numbered name may be a release that `match` or `name_format` misses.
        others = evidence.passed_over(root.path, self._policy, ())
        return not any(read_name(name).stamp for path in others for name in path.split("/"))

    def _check_root(self, root: Root, guard_context: GuardContext) -> None:
        policy_guards.check_tier(root, guard_context)
        check_links(self._policy, root)
        self._check_atime(root)
        self._action.check_root(root)

    def _check_atime(self, root: Root) -> None:
        if "atime" not in self._policy.clocks or records_reads(root.path):
            return
        fault = "is mounted noatime or read-only, so reading a file does not renew its atime"
        fix = "mount it read-write with relatime, or change age_from"
        if set(self._policy.clocks) == {"atime"}:
            raise AbortError("atime", f"{root.path} {fault}; {fix}")
        self.result.warnings.append(f"{escape(root.path)} {fault}, and a file in daily use can go; {fix}")

    def _add_inventory(self, root: Root, findings: Findings) -> None:
        if problem := findings.unreadable.get(()):
            message = f"{root.path} cannot be read ({problem}); check it and its permissions"
            self.result.aborts.append(AbortError("root", message))
            return
        findings.listings.sort(key=first_path)
        if self._enclosing:
            for listing in findings.listings:
                outer_items.protect(listing, self._enclosing, self._context.name)
        self._action.refine(root, findings, self._enclosing)
        inventory = Inventory(root.path, [*findings.listings, *findings.unread], root.path)
        inventory.incomplete = bool(findings.unreadable)
        inventory.has_owner_markers = self._policy.keep_marker_scope == "owner"
        inventory.items.file_size = partial(evidence.file_size, inventory)
        inventory.items.birth = partial(evidence.birth, inventory)
        inventory.items.is_being_written = partial(evidence.is_being_written, inventory, self._holders)
        if "name" not in self._policy.clocks and any(each.has_directories for each in findings.listings):
            inventory.items.time_before_marking = partial(evidence.time_before_marking, inventory, self._policy)
        inventory.passed_over = partial(evidence.passed_over, root.path, self._policy, self._near)
        self._found[root.path] = (root, findings)
        self.result.warnings += _warnings(root, findings)
        findings.finish(self._policy, inventory, self.result)
        report_strays(findings.strays, self._context, self.result)


def _other_policies(context: RunContext, paths: Sequence[str]) -> tuple[list[PolicyRoot], dict[Identity, NeededPath]]:
    """Returns the other policies' roots that overlap some directories, and what those policies need in them."""
    if len(context.config.policies) == 1:
        return [], {}
    neighbours = context.host.neighbours(paths)
    near = [root for root in neighbours.roots_near(paths) if root.name != context.name]
    return near, neighbours.needs_beneath(paths, context.name)


def _outer_roots(context: RunContext, roots: Sequence[Root], some_refused: bool) -> list[PolicyRoot]:
    """Returns those of a policy's roots that have another inside them. A refused one counts: it will run again."""
    if some_refused:
        paths = [root.path for root in roots]
        parents = {each for path in paths for each in with_parents(os.path.dirname(path))}
        near = context.host.neighbours(paths).roots_near(paths)
        return [root for root in near if root.name == context.name and root.path in parents]
    above = {each for root in roots for each in root.lineage[:-1]}
    return [PolicyRoot(context.name, root.path) for root in roots if root.identity in above]


def _warnings(root: Root, findings: Findings) -> Iterator[str]:
    yield from sorted(findings.warnings)
    for parts, problem in sorted(findings.unreadable.items()):
        yield f"left alone, as it cannot be read ({problem}): {escape('/'.join((root.path, *parts)))}"
    for listing in findings.listings:
        if listing.remnant and listing.vetoes.get(0) == Veto("mount"):
            yield (
                "an earlier run began to remove it, but it is or contains a mount or a subvolume; "
                f"rename it back to {escape(listing.packed_names)} or remove it by hand: "
                f"{escape(listing.prefix + listing.remnant)}"
            )


def _connect_links(inventories: Sequence[Inventory]) -> None:
    """Records the entry that each link leads to, in its own root or in another of the policy."""
    by_root, resolver = {inventory.root: inventory for inventory in inventories}, Resolver()

    @lru_cache(maxsize=4096)
    def around(directory: str) -> Inventory | None:
        return next((by_root[each] for each in with_parents(directory) if each in by_root), None)

    def entry_at(path: str) -> tuple[str, int] | None:
        other = around(path.rpartition("/")[0] or "/")  # a root can be an entry
        return None if other is None or (index := other.find(path)) is None else (other.root, index)

    for inventory in inventories:
        for listing, position, path in inventory.picked(_links_in(inventory)):
            inventory.has_links, link = True, listing.start + position
            end, links, is_complete = resolver.resolve(path)
            on_the_way = map(entry_at, (end, *links[:0:-1]))  # from its end backwards
            others = (each for each in on_the_way if each and each != (inventory.root, link))
            if not is_complete or (found := next(others, None)) is None:
                continue
            assert isinstance(listing, PathListing)
            listing.links_to_items.add(position)
            if found[0] == inventory.root:
                inventory.items.link_targets[link] = found[1]
            else:
                inventory.links_to_other_roots[link] = found


def _links_in(inventory: Inventory) -> bytearray:
    mask = bytearray(len(inventory))
    for index, role in inventory.items.roles.items():
        mask[index] = role is Role.LINK
    return mask
