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
from sweeper.core.decision import CANDIDATES, Reason, RootVetoes, mask_of
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.rules import limits
from sweeper.core.rules.producers import find_producers
from sweeper.core.weight import Need, Shortfall
from sweeper.errors import AbortError
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within, trace
from sweeper.planning import trash
from sweeper.planning.trash_ties import needed_in_root
from sweeper.records.min_free_pause import pause_path, read_pause
from sweeper.records.reserve import missing_bytes
from sweeper.stores.interface import Scan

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


def apply_min_free(plan: Plan, scan: Scan, settings: Settings, min_free: int | Share) -> Plan:
    """Adds items to the plan on each filesystem that is short of space."""
    filesystems, problems = dict[int, list[RootPlan]](), plan.problems
    for root in roots_asked(plan):
        filesystems.setdefault(_device(root.inventory.root), []).append(root)
    for device, roots in filesystems.items():
        plan = _Filesystem(plan, scan, settings, device, roots).keep_free(min_free)
    plan = replace(plan, reports_min_free=plan.problems != problems)
    if (emergency := plan.policy.emergency) and (beyond := emergency.beyond_share):
        return replace(plan, roots=tuple(_only_its_share(root, beyond) for root in plan.roots), is_partial=True)
    return plan


class _Filesystem:
    """The roots of a plan that share their free space."""

    def __init__(self, plan: Plan, scan: Scan, settings: Settings, device: int, roots: list[RootPlan]) -> None:
        self._plan, self._scan, self._settings, self._device, self._roots = plan, scan, settings, device, roots
        self._directory, self._key = roots[0].inventory.root, plan.policy.min_free_name

    def keep_free(self, min_free: int | Share) -> Plan:
        plan, directory, key = self._plan, self._directory, self._key
        if not (found := space(directory)).size:
            warning = f"{key} takes nothing in {escape(directory)}, as its filesystem reports no size"
            return plan.adding(warnings=[warning])
        if isinstance(min_free, int) and min_free > found.size:
            abort = _unreachable(key, min_free, found.size, directory)
            return plan.with_roots(root.without(RootVetoes(abort=abort)) for root in self._roots).adding(aborts=[abort])
        if needed := shortfall(directory, min_free):
            path = pause_path(self._settings.state_dir, plan.name, directory)
            if (pause := read_pause(path)).applies(found.free, plan.now):
                return plan.adding(problems=[pause.problem(key, directory, path)])
            return self._make_room(needed, (found.free, found.free_inodes))
        if plan.policy.trash_period is not None:
            return self._leave_room_for_manifests(Need(needed, _line_bytes(self._settings, self._device)))
        return plan

    def _leave_room_for_manifests(self, need: Need) -> Plan:
        """There is enough space for now, but moving to the trash frees nothing, and takes some."""
        if need.wanted.bytes + trash.cost_of_moving(self._roots, self._scan, need.line_bytes) <= 0:
            return self._plan
        roots, _ = trash.make_room(list(map(_without_what_the_trash_needs, self._roots)), self._scan, need)
        return self._plan.with_roots(roots)

    def _make_room(self, needed: Shortfall, free: tuple[float, int]) -> Plan:
        plan, policy, has_trash = self._plan, self._plan.policy, self._plan.policy.trash_period is not None
        need = Need(*with_own_records(needed, self._device, self._settings))
        # An aborted root does not get its extra steps, such as rotations.
        need.cost -= sum(root.inventory.freed_first() for root in self._roots if root.decision.open_series())
        # From here on, an item may bypass the trash.
        roots = [_without_what_the_trash_needs(_protected_in_emergency(root)) for root in self._roots]
        offers = [limits.Evictable(it.decision, it.inventory.weigh, it.inventory.weigh_all) for it in roots]
        everything = chain(trash.weights(roots), *(offer.all_it_may_take() for offer in offers))
        is_alone = policy.emergency is None  # otherwise other policies help, and a person sees what it is worth
        if is_alone and need.missing and not limits.can_help(everything, need.missing, free):
            return plan.with_roots(roots).adding(problems=[_too_little(self._key, need.missing, self._directory)])
        is_short, is_enough = policy.has_written_floor, False
        roots = [
            replace(it, decision=offer.decision, is_short_of_space=is_short)
            for it, offer in zip(roots, offers, strict=True)
        ]
        if has_trash:
            roots, is_enough = trash.make_room(roots, self._scan, need)
        if not is_enough:
            limits.apply_min_free(offers if is_short else [], need, is_alone)
            if is_alone and need.missing:
                plan = plan.adding(problems=[missed_limit(self._key, str(need.missing), self._directory)])
        roots = [replace(root, decision=offer.outcome()) for root, offer in zip(roots, offers, strict=True)]
        return plan.with_roots(map(_bypassing_the_trash, roots) if has_trash and not is_enough else roots)


def _bypassing_the_trash(root: RootPlan) -> RootPlan:
    """Has all that goes deleted outright. That includes a due link whose target only `min_free` has taken."""
    return replace(root, outright={*root.outright, *compress(count(), root.delete_mask)})


def roots_asked(plan: Plan) -> list[RootPlan]:
    """Returns the roots that have to make room."""
    if not (emergency := plan.policy.emergency):
        return list(plan.roots)
    beneath = (root for root in plan.roots if is_within(root.inventory.root, emergency.directory))
    return [root for root in beneath if _device(root.inventory.root) == _device(emergency.directory)]


def _without_what_the_trash_needs(root: RootPlan) -> RootPlan:
    if not ((items := root.decision.items).sets or items.chains):
        return root
    root = root.without(RootVetoes(needed_in_root(root, enumerate(items.lasting_ties(range(len(items)))))))
    return replace(root, known_to_min_free=root.vetoes)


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


def _protected_in_emergency(root: RootPlan) -> RootPlan:
    """Keeps from going early a stray, which no later item replaces, and what may still be in the making."""
    if not (decision := root.decision).policy.emergency:
        return root
    heads = array("q", chain.from_iterable(series.valid for series in decision.series))
    protected = {*decision.protected, *find_producers(decision.items, heads).strays}
    if decision.policy.leaves_last_hour:
        protected.update(compress(count(), map((decision.now - _HOUR).__lt__, decision.items.times)))
    return replace(root, decision=replace(decision, protected=protected))


def has_recent_items(root: RootPlan) -> bool:
    """Whether more are from the last hour than `min_keep` would hold anyway."""
    decision = root.decision
    return sum(map((decision.now - _HOUR).__lt__, decision.items.times)) > decision.policy.floor


_Beyond = Callable[[Sequence[str]], Sequence[int]]


def _only_its_share(root: RootPlan, beyond: _Beyond) -> RootPlan:
    decision, rule_reasons = root.decision, bytearray(root.decision.rule_reasons)
    for listing, positions, targets in root.inventory.picked_by_listing(mask_of(rule_reasons, *CANDIDATES)):
        for at in beyond(targets):
            rule_reasons[listing.start + positions[at]] = Reason.NOT_ASKED
    return replace(
        root,
        decision=decision.given(rule_reasons, decision.vetoes),
        expiry=[part for batch in root.expiry for part in _share_of(batch, beyond)],
        early_expiry=[(time, part) for time, batch in root.early_expiry for part in _share_of(batch, beyond)],
    )


def _share_of(batch: Batch, beyond: _Beyond) -> Iterator[Batch]:
    others = set(beyond(batch.targets()))
    if positions := [position for at, position in enumerate(batch.positions) if at not in others]:
        yield batch.part(positions)
