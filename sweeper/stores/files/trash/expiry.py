"""Examines the entries of a batch in the trash."""

import os
import stat
from dataclasses import replace

from sweeper.config.policy import RootedPolicy
from sweeper.core.listing import SEPARATOR, TrashListing
from sweeper.core.ties import Tie
from sweeper.core.veto import Veto
from sweeper.core.weight import Weight
from sweeper.guards.facts import Active, GuardContext, Place, Root
from sweeper.guards.item_guards import first_veto
from sweeper.host.context import RunContext
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import identity
from sweeper.linux.trace import trace
from sweeper.linux.tree import TreeReader, TreeScanOptions
from sweeper.records.trash_format import DELETING, Header, ManifestError, read_entries
from sweeper.stores.files.inspect import inspect, veto_on_any_file
from sweeper.stores.files.listing import weight_of
from sweeper.stores.files.markers import Markers
from sweeper.stores.files.opener import veto_for
from sweeper.stores.files.trash.directory import open_batch
from sweeper.stores.files.trash.markers import TrashMarkers


class BatchInspector:
    """Asks the guards about the entries of one open batch. The `markers` of their former root cover them too."""

    def __init__(
        self, batch: int, path: str, policy: RootedPolicy, context: GuardContext, markers: Markers, stop: Stop
    ) -> None:
        trash, name = os.path.split(path)
        root = Root(trash, tuple(map(identity, trace(trash).lineage)))
        self._batch = batch
        self._place = Place(
            root, (name,), (identity(os.fstat(batch)),), markers.for_all, owner_markers=markers.by_owner
        )
        # An entry's number is no name that the `active` query could mean.
        self._context = replace(
            context, active=Active(identities=context.active.identities, failure=context.active.failure)
        )
        self._reader = TreeReader(batch, TreeScanOptions(stop, context.inodes, policy.keep_marker, list_links=True))
        self._any_file = veto_on_any_file(self._place, self._context)

    def look(self, number: str) -> tuple[str, os.stat_result, Weight, Veto | None]:
        """Returns an entry's present name, its status, its weight and what keeps it. Raises `OSError`."""
        try:
            name, status = number, os.lstat(number, dir_fd=self._batch)
        except FileNotFoundError:
            name, status = number + DELETING, os.lstat(number + DELETING, dir_fd=self._batch)
        needs_a_look = status.st_ino in self._context.inodes or status.st_uid in self._place.owner_markers
        if stat.S_ISREG(status.st_mode) and not needs_a_look:
            return name, status, weight_of(status, None), self._any_file
        item = inspect(self._batch, self._place, name, status, self._reader)
        item.resolves_to = None  # a link in the trash is nobody's way to the live item
        return name, status, weight_of(status, item.tree), first_veto(item, self._context)


def read_listing(
    path: str,
    header: Header,
    numbers: list[int],
    context: RunContext,
    facts: GuardContext,
    markers: TrashMarkers,
    is_half_deleted: bool = False,
) -> TrashListing:
    """Returns some entries of a batch, with what the guards say of them. Raises `OSError` or `ManifestError`."""
    with open_batch(path) as batch:
        policy, find_markers = context.policy_as(RootedPolicy), markers.finder(path, header.policy, header.root)
        inspector = BatchInspector(batch, path, policy, facts, find_markers(), context.stop)
        entries = read_entries(batch)
        if numbers[-1] >= len(entries.paths):
            raise ManifestError(f"its manifest lacks the entry {numbers[-1]}")
        weights, vetoes, owners, first = [], {}, {}, dict[int, int]()
        inodes = [0] * len(numbers)
        for position, number in enumerate(numbers):
            if (owner := first.setdefault(entries.companions.get(number, number), position)) != position:
                owners[position] = owner
            try:
                _, status, weight, veto = inspector.look(str(number))
                inodes[position] = status.st_ino
            except OSError as error:
                weight, veto = Weight(), veto_for(error)
            weights.append(weight)
            if veto:
                vetoes[position] = veto
    is_tied = numbers[-1] < len(entries.ties) and not is_half_deleted  # a half-deleted tree needs nothing
    return TrashListing(
        prefix=path + "/",
        packed_names=SEPARATOR.join(map(str, numbers)),
        owners=owners,
        vetoes=vetoes,
        root=header.root,
        run=header.run,
        trashed=header.time,
        expires=header.expires,
        is_half_deleted=is_half_deleted,
        left_behind=entries.left_behind,
        origins=[f"{header.root}/{entries.paths[number]}" for number in numbers],
        weights=weights,
        inodes=inodes,
        ties={at: Tie(*entries.ties[each]) for at, each in enumerate(numbers)} if is_tied else {},
        all_ties=dict(enumerate(map(entries.ties_of, numbers))) if is_tied else {},
    )
