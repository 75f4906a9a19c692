"""Carries out the batches of a policy that has a trash. Moves, expiry and deletions each have their own workers."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Container, Iterator, Mapping

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.items import Items
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.ties import Tie, tie_of
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.host.roots import links_of
from sweeper.linux import landlock
from sweeper.linux.cursor import open_known
from sweeper.linux.pool import Crash, Pool
from sweeper.linux.syscalls import identity
from sweeper.linux.tree import TRASH_NAME
from sweeper.records.trash_format import Header, batch_name, remember_trash
from sweeper.stores.files import recovery
from sweeper.stores.files.file_actor import FileActor
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.removal import remover
from sweeper.stores.files.trash.departures import remove_spent_manifests
from sweeper.stores.files.trash.directory import make_trash_dir, open_trash, trash_path
from sweeper.stores.files.trash.expiry import expire, recheck
from sweeper.stores.files.trash.moving import mover


class TrashActor(FileActor):
    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        guard_context: Callable[[Container[int]], GuardContext],
        roots: Mapping[str, Root],
    ) -> None:
        self._policy = policy = context.policy_as(PathsPolicy)
        super().__init__(plan, context, guard_context, remover(policy, context.stop), landlock.REMOVE, bundled=True)
        assert policy.trash_period is not None
        self._context, run, self._numbers = context, os.urandom(4).hex(), itertools.count()
        self._headers = {path: Header(plan.name, path, run, plan.now, plan.now + policy.trash_period) for path in roots}
        is_tying = (keys := policy.arrangement) and (keys.set_by or keys.chain_start)
        self._tied = {root.inventory.root: root.decision.items for root in plan.roots if is_tying}
        self._began = time.monotonic()
        self._holders: dict[str, Root] = {} if policy.trash_dir else dict(roots)
        self._all_roots, self._remembered = roots, set[str]()
        steps = [step for stage in plan.stages for step in stage.steps]
        self._expiring = {
            batch.listing.prefix: roots[root.inventory.root] for root, batch in steps if batch.verb is Verb.EXPIRE
        }
        workers, listings = context.config.settings.workers, [step.batch.listing for step in steps]
        move = mover(remover(policy, context.stop), self._headers, self._holders)
        self._deleters = self._pool
        self._movers = Pool(move, workers, self._confine_mover, listings)
        self._expirers = Pool(self._expire, workers, self._confine_expirer, listings)

    def journal_entry(self, batch: Batch, describe: Callable[..., JournalData] = recovery.journal_entry) -> JournalData:
        if batch.verb is Verb.EXPIRE:
            root, (trash, name) = self._expiring[batch.listing.prefix], os.path.split(batch.listing.prefix[:-1])
            return {"root": root.path, "root_inode": root.identity[1], "trash": trash, "batch": name, "expiry": True}
        entry = super().journal_entry(batch, describe)
        if batch.verb is Verb.TRASH:
            assert isinstance(batch, PathBatch)
            root, batch.trash_number = batch.listing.root, next(self._numbers)
            batch.trash_delay = time.monotonic() - self._began  # under max_rate, that can be days
            if items := self._tied.get(root.path):
                batch.trash_ties = _ties(items, batch)
            entry["trash"] = self._prepare(root)
            entry["batch"] = batch_name(self._headers[root.path].delayed(batch.trash_delay), batch.trash_number)
            entry["links"] = links_of(self._policy, root)
        return entry

    def perform(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        for verb, run in itertools.groupby(batches, lambda batch: batch.verb):
            # Only one pool has workers at a time, so the in-use check knows all of them as sweeper's own.
            pool = self._movers if verb is Verb.TRASH else self._deleters
            if verb is Verb.EXPIRE or pool is not self._pool:
                self._pool.close()
            if verb is Verb.EXPIRE:
                yield from self._perform_expiry(run, ordered)
            else:
                self._expirers.close()
                self._pool = pool
                yield from super().perform(run, ordered)

    def recheck(self, batch: Batch) -> Objection | None:
        if batch.verb is not Verb.EXPIRE:
            return super().recheck(batch)
        root = self._expiring[batch.listing.prefix]
        return recheck(self._policy, self._context.stop, root, self._guard_context(self._expirers.pids), batch)

    def close(self) -> None:
        self._expirers.close()
        super().close()
        for path in self._expiring_trashes():
            remove_spent_manifests(path, self._context.name)

    def _expiring_trashes(self) -> set[str]:
        return {os.path.dirname(prefix[:-1]) for prefix in self._expiring}

    def _perform_expiry(self, batches: Iterator[Batch], ordered: bool) -> Iterator[tuple[Batch, Outcome]]:
        pool = self._expirers
        for batch, result in pool.run(lambda: next(batches, None), lambda: self._guard_context(pool.pids), ordered):
            yield batch, Outcome(crash=result.reason) if isinstance(result, Crash) else result

    def _expire(self, guard_context: GuardContext, batch: Batch) -> Outcome:
        return expire(self._policy, self._context.stop, self._expiring[batch.listing.prefix], guard_context, batch)

    def _prepare(self, root: Root) -> str:
        """Returns the root's trash. It is made only now, since a full disk has no room for it until space is freed."""
        path = trash_path(root.path, self._policy.trash_dir)
        if not self._holders:
            holder = path.removesuffix("/" + TRASH_NAME)
            self._holders.update(dict.fromkeys(self._all_roots, Root(holder, (identity(make_trash_dir(holder)),))))
        if path not in self._remembered:
            with contextlib.suppress(OSError):  # the config still names it, and the next move tries again
                remember_trash(self._context.config.settings.state_dir, path)
                self._remembered.add(path)
        return path

    def _confine_mover(self) -> None:
        if landlock.allows_moves():
            with contextlib.ExitStack() as stack:
                holders = []
                for holder in set(self._holders.values()) - set(self._all_roots.values()):
                    stack.callback(os.close, descriptor := open_known(holder.path, holder.identity))
                    holders.append(descriptor)
                landlock.confine(itertools.chain(self._open_roots(), holders), landlock.MOVE)

    def _confine_expirer(self) -> None:
        landlock.confine(self._open_trashes())

    def _open_trashes(self) -> Iterator[int]:
        for path in self._expiring_trashes():
            with contextlib.suppress(OSError), open_trash(path) as trash:  # its batches will find the same, and say so
                yield trash


def _ties(items: Items, batch: Batch) -> list[Tie]:
    """Unlike the batch's own, these have names that a later run can know."""
    if not batch.ties:
        return [tie_of(items, batch.index_of(position)) for position in batch.positions]
    return [tie for _, run in batch.sets() for tie in [tie_of(items, batch.index_of(run[0]))] * len(run)]
