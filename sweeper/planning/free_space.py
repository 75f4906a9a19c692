"""`min_free` and `purge --free`: measures how far each filesystem is from its target, and makes up the difference."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, count

from sweeper._text import escape, human_size
from sweeper.config.model import STDOUT_ONLY, Settings
from sweeper.config.units import Share
from sweeper.core.batch import Batch
from sweeper.core.decision import Decision, Reason
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules import limits
from sweeper.core.rules.judge import keep_dependents
from sweeper.core.rules.producers import find_producers
from sweeper.core.weight import Need, Shortfall
from sweeper.errors import AbortError
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within, trace
from sweeper.planning import trash
from sweeper.planning.draft import Draft
from sweeper.planning.trash_ties import needed_in_root
from sweeper.records.min_free_pause import pause_path, read_pause
from sweeper.records.reserve import missing_bytes

_LINE_BYTES = 256
_OWN_BYTES = 16 * 1024  # the header, the footer and the history
_OWN_INODES = 2
_HOUR = 3600.0


def shortfall(directory: str, min_free: int | Share) -> Shortfall:
    """Nothing is missing on a filesystem that reports no size: its free space is unknown, not zero."""
    found = space(directory)
    if not found.size:
        return Shortfall(0, 0)
    free = int(found.free) - found.overdrawn
    if not isinstance(min_free, Share):
        return Shortfall(min_free - free, 0)
    inodes = math.ceil(min_free.of(found.inodes)) - found.free_inodes if found.inodes else 0
    return Shortfall(math.ceil(min_free.of(found.size)) - free, inodes)


def apply_min_free(draft: Draft, min_free: int | Share) -> None:
    """Adds items to the plan on each filesystem that is short of space."""
    plan, filesystems = draft.plan, dict[int, list[RootPlan]]()
    for root in roots_asked(plan):
        filesystems.setdefault(_device(root.inventory.root), []).append(root)
    for device, roots in filesystems.items():
        _Filesystem(draft, device, roots).keep_free(min_free)
    draft.plan = replace(draft.plan, reports_min_free=draft.plan.problems != plan.problems)
    if (emergency := plan.policy.emergency) and emergency.beyond_share:
        draft.plan = replace(draft.plan, is_partial=True)
        _keep_all_but_share(plan, emergency.beyond_share)


class _Filesystem:
    """The roots of a plan that share their free space."""

    def __init__(self, draft: Draft, device: int, roots: list[RootPlan]) -> None:
        self._draft, self._device, self._roots = draft, device, roots
        self._policy, self._settings = draft.plan.policy, draft.context.config.settings
        self._directory, self._key = roots[0].inventory.root, self._policy.min_free_name

    def keep_free(self, min_free: int | Share) -> None:
        draft, directory, key = self._draft, self._directory, self._key
        if not (found := space(directory)).size:
            warning = f"{key} takes nothing in {escape(directory)}, as its filesystem reports no size"
            draft.plan = draft.plan.adding(warnings=[warning])
        elif isinstance(min_free, int) and min_free > found.size:
            draft.abort(self._roots, _unreachable(key, min_free, found.size, directory))
        elif needed := shortfall(directory, min_free):
            path = pause_path(self._settings.state_dir, draft.plan.name, directory)
            if (pause := read_pause(path)).applies(found.free, draft.plan.now):
                draft.report(pause.problem(key, directory, path))
                return
            skips_trash = self._make_room(needed, (found.free, found.free_inodes))
            for root in self._roots:
                keep_dependents(root.decision, root.inventory.objections)
                if skips_trash:  # a due link that had stayed for its target now goes as that does
                    root.outright.update(compress(count(), root.delete_mask))
        elif self._policy.trash_period is not None:
            self._leave_room_for_manifests(Need(needed, _line_bytes(self._settings, self._device)))

    def _leave_room_for_manifests(self, need: Need) -> None:
        """There is enough space for now, but moving to the trash frees nothing, and takes some."""
        if need.wanted.bytes + trash.cost_of_moving(self._roots, self._draft.scan, need.line_bytes) > 0:
            for root in self._roots:
                _keep_what_the_trash_needs(root)
                keep_dependents(root.decision, root.inventory.objections)
            trash.make_room(self._roots, self._draft.scan, self._draft.plan.now, need)

    def _make_room(self, needed: Shortfall, free: tuple[float, int]) -> bool:
        """Returns whether space is too short to use the policy's trash. Call `keep_dependents` afterwards."""
        draft, roots, policy = self._draft, self._roots, self._policy
        need = Need(*with_own_records(needed, self._device, self._settings))
        # An aborted root does not get its extra steps, such as rotations.
        need.cost -= sum(root.inventory.freed_first() for root in roots if root.decision.open_series())
        offers = list(map(_offer, roots))
        everything = chain(trash.weights(roots), *(offer.all_it_may_take() for offer in offers))
        is_alone = policy.emergency is None  # otherwise other policies help, and a person sees what it is worth
        if is_alone and need.missing and not limits.can_help(everything, need.missing, free):
            draft.report(_too_little(self._key, need.missing, self._directory))
            return False
        for root in roots:
            root.is_short_of_space = policy.has_written_floor
        if policy.trash_period is not None and trash.make_room(roots, draft.scan, draft.plan.now, need):
            return False
        limits.apply_min_free(offers if policy.has_written_floor else [], need, is_alone)
        if is_alone and need.missing:
            draft.report(missed_limit(self._key, str(need.missing), self._directory))
        return policy.trash_period is not None


def _offer(root: RootPlan) -> limits.Evictable:
    if root.decision.policy.emergency:
        _protect_in_emergency(root.decision)
    _keep_what_the_trash_needs(root)  # from here on, an item may bypass the trash
    keep_dependents(root.decision, guarded := limits.without_trash_waits(root.inventory.objections))
    return limits.Evictable(root.decision, guarded, root.inventory.weigh, root.inventory.weigh_all)


def roots_asked(plan: Plan) -> list[RootPlan]:
    """Returns the roots that have to make room."""
    if not (emergency := plan.policy.emergency):
        return list(plan.roots)
    beneath = (root for root in plan.roots if is_within(root.inventory.root, emergency.directory))
    return [root for root in beneath if _device(root.inventory.root) == _device(emergency.directory)]


def _keep_what_the_trash_needs(root: RootPlan) -> None:
    if (items := root.decision.items).sets or items.chains:
        root.inventory.veto(needed_in_root(root, enumerate(items.lasting_ties(range(len(items))))))


def _line_bytes(settings: Settings, device: int) -> int:
    """Returns what an item's line in the audit log costs on a filesystem."""
    return _LINE_BYTES if settings.audit_log != STDOUT_ONLY and _device(settings.audit_log) == device else 0


def with_own_records(needed: Shortfall, device: int, settings: Settings) -> tuple[Shortfall, int]:
    """Adds what a run itself writes on a filesystem. Also returns what each item's line costs there."""
    line_bytes = _line_bytes(settings, device)
    if line_bytes or _device(settings.state_dir) == device:
        places = [settings.audit_log, settings.state_dir] if line_bytes else [settings.state_dir]
        volumes = {trace(path).lineage[-1].st_dev for path in places if _device(path) == device}
        own_bytes = _OWN_BYTES + sum(missing_bytes(settings, volume) for volume in volumes)
        needed = Shortfall(needed.bytes + own_bytes, needed.inodes and needed.inodes + _OWN_INODES)
    return needed, line_bytes


def missed_limit(key: str, amount: str, where: str) -> Problem:
    return Problem("limit-missed", f"{key} is missed by {amount} in {escape(where)}; floors and guards hold the rest")


def _too_little(key: str, needed: Shortfall, directory: str) -> Problem:
    return Problem(
        "limit-missed",
        f"{key} is missed by {needed} in {escape(directory)}, and takes nothing, as all that may go "
        "would free under a tenth of that; sweeper top shows what fills the disk",
    )


def _unreachable(key: str, min_free: int, size: int, directory: str) -> AbortError:
    return AbortError(
        "min-free",
        f"{key} asks for {human_size(min_free)}, but the filesystem of {directory} holds only {human_size(size)}, "
        "so the target cannot be reached even on an empty disk; check its unit, and that the right disk is mounted",
    )


def _device(path: str) -> int:
    """Returns the device of the path, or of the directory in which it would be made."""
    traced = trace(path)
    try:
        return disk_of(traced.path)
    except OSError:
        return traced.lineage[-1].st_dev


def _protect_in_emergency(decision: Decision) -> None:
    """Keeps from going early a stray, which no later item replaces, and what may still be in the making."""
    if decision.policy.leaves_last_hour:
        times = decision.items.times
        decision.protected.update(compress(count(), map((decision.now - _HOUR).__lt__, times)))
    heads = array("q", chain.from_iterable(series.valid for series in decision.series))
    decision.protected.update(find_producers(decision.items, heads).strays)


def has_recent_items(root: RootPlan) -> bool:
    """Whether more are from the last hour than `min_keep` would hold anyway."""
    decision = root.decision
    return sum(map((decision.now - _HOUR).__lt__, decision.items.times)) > decision.policy.floor


_Beyond = Callable[[Sequence[str]], Sequence[int]]


def _keep_all_but_share(plan: Plan, beyond: _Beyond) -> None:
    for root in plan.roots:
        decision, due = root.decision, root.decision.candidates()
        for index in decision.spared:
            due[index] = 1
        for listing, positions, targets in root.inventory.picked_by_listing(due):
            for index in (listing.start + positions[at] for at in beyond(targets)):
                decision.spared.pop(index, None)
                decision.reasons[index] = Reason.NOT_ASKED
        keep_dependents(decision, root.inventory.objections)
        root.expiry = [part for batch in root.expiry for part in _share_of(batch, beyond)]
        root.early_expiry = [(time, part) for time, batch in root.early_expiry for part in _share_of(batch, beyond)]


def _share_of(batch: Batch, beyond: _Beyond) -> Iterator[Batch]:
    others = set(beyond(batch.targets()))
    if positions := [position for at, position in enumerate(batch.positions) if at not in others]:
        yield batch.part(positions)
