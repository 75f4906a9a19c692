"""Checks a finished plan before anything is deleted.

It shares no code with the rules, and reads neither their reasons nor their series: only the facts from the scan, the
policy's keys and the batches. A mistake in the rules then has to be made twice to cost data.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, islice

from sweeper.config.policy import Policy
from sweeper.config.units import Share
from sweeper.core.items import Health, Items, Role
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.veto import uncounted
from sweeper.verify.steps import check_action, check_holds, check_trash, check_unapproved

_DAY = 86400.0
_FLIP = bytes.maketrans(b"\0\1", b"\1\0")


def find_violation(plan: Plan, *, by_rules: bool = True) -> str | None:
    """Returns the first thing that is wrong with a plan. Without `by_rules`, floors and keep rules do not apply."""
    return next(_violations(plan, by_rules), None)


def _violations(plan: Plan, by_rules: bool) -> Iterator[str]:
    yield from _check_batches(plan)
    yield from check_unapproved(plan)
    for root in plan.roots:
        if 1 in root.delete_mask:
            yield from _check_vetoed(root)
            unread = list(_unread(root))
            if any(1 in root.delete_mask[span.start : span.stop] for span in unread):
                yield f"an item that this run has not read would go in {root.inventory.root}"
            if by_rules:
                items, marked = root.inventory.items, uncounted(root.inventory.early_vetoes)
                yield from _check_max_delete(root, plan.policy)
                if keys := plan.policy.arrangement:
                    from sweeper.verify.order import OrderCheck

                    yield from (order := OrderCheck(items, root.delete_mask, keys)).violations(plan, root)
                    items, marked = order.counted(marked)
                yield from _check_rules(items, marked, root.delete_mask, unread, plan.policy, plan.now)
    yield from _check_nesting(plan)
    yield from check_trash(plan, by_rules)
    yield from check_action(plan)
    if plan.others:
        from sweeper.verify.order import check_others

        yield from check_others(plan)
    if plan.holds:
        yield from check_holds(plan)


def _check_batches(plan: Plan) -> Iterator[str]:
    """The batches delete only what the masks say, which the other checks then examine."""
    for root, batch in (step for step in plan.steps() if step.batch.verb.takes_items):
        goes, indexes = memoryview(root.delete_mask), batch.listing.indexes
        if not goes or 0 in (
            batch.pick(goes[batch.listing.start :]) if indexes is None else [goes[i] for i in batch.pick(indexes)]
        ):
            yield f"a batch would delete an item that stays in {batch.listing.prefix}"
        if indexes is not None:  # it was put together from other listings
            owners = root.inventory.items.owners
            if any(owners.get(indexes[each]) != indexes[owner] for each, owner in batch.listing.owners.items()):
                yield f"a batch would take a companion for another item's in {batch.listing.prefix}"


def _check_vetoed(root: RootPlan) -> Iterator[str]:
    items, goes = root.inventory.items, root.delete_mask
    own = items.with_role(Role.OWN)
    unknown = (index for index, health in items.health.items() if health in (Health.UNREADABLE, Health.UNDATED))
    for index in filter(goes.__getitem__, (*root.inventory.early_vetoes, *root.vetoes, *own, *unknown)):
        yield f"{items.name_of(index)} would go although it is held"
    for companion, owner in items.owners.items():
        if goes[companion] != goes[owner]:
            yield f"{items.name_of(owner)} would be parted from its companion {items.name_of(companion)}"
    for link, target in items.link_targets.items():
        if goes[link] and not goes[target]:
            yield f"the link {items.name_of(link)} would go although {items.name_of(target)} stays"


def _unread(root: RootPlan) -> Iterator[range]:
    """Yields the entries that are known only from the directory index."""
    for listing, span in root.inventory.spans():
        if len(listing.unread) == len(span):
            yield span
        else:
            yield from (span[position : position + 1] for position in listing.unread)


def _check_rules(
    items: Items, marked: set[int], goes: bytes, unread: list[range], policy: Policy, now: float
) -> Iterator[str]:
    # Only real, valid, unmarked items count, and only if this run has seen them.
    others = {*items.roles, *items.health, *marked}
    deleted, kept = bytearray(goes), bytearray(goes).translate(_FLIP)
    for span in unread:
        kept[span.start : span.stop] = bytes(len(span))
    for index in others:
        deleted[index] = kept[index] = 0
        if index not in items.owners and goes[index] and items.health.get(index) is not Health.UNFINISHED:
            may_be_building = items.health.get(index) is Health.INVALID and index not in items.split
            if _is_too_young(items.times[index], policy, now, _DAY if may_be_building else None):
                yield f"{items.name_of(index)} would go although it is too young"
    if items.groups is None:
        del deleted[deleted.rfind(1) + 1 :]  # so that a search among them ends at the last
    invalid = {i for i, health in items.health.items() if health is Health.INVALID} - {*items.roles, *marked}
    for group, members in [(None, None)] if items.groups is None else items.groups.items():
        where = items.root if group is None else f"group {group!r} of {items.root}"
        times, its_deleted, its_kept = (_part(column, members) for column in (items.times, deleted, kept))
        if 1 in its_deleted:
            order = times if items.ranks is None else _part(items.ranks, members)
            faults = _check_series(times, order, its_deleted, its_kept, policy, now, bool(marked))
            yield from (f"{what} in {where}" for what in faults)
        elif invalid and policy.floor and 1 not in its_kept:
            its_invalid = invalid if members is None else invalid.intersection(members)
            if its_invalid and all(map(goes.__getitem__, its_invalid)):
                yield f"no item would remain in {where}"


def _check_max_delete(root: RootPlan, policy: Policy) -> Iterator[str]:
    if (limit := policy.max_delete) is None:
        return
    items, goes = root.inventory.items, root.delete_mask
    count = goes.count(1) - sum(map(goes.__getitem__, items.companions())) - root.approved
    if count > (root.inventory.count_items() * limit.percent / 100 if isinstance(limit, Share) else limit):
        yield f"more than max_delete would go in {items.root}"


def _part(column: Sequence[float], members: Sequence[int] | None) -> Sequence[float]:
    return column if members is None else [column[index] for index in members]


def _check_series(
    times: Sequence[float],
    order: Sequence[float],
    deleted: Sequence[float],
    kept: Sequence[float],
    policy: Policy,
    now: float,
    has_marked: bool,
) -> Iterator[str]:
    """Checks one series in which some real item goes."""
    newest_deleted = max(compress(times, deleted))

    def survivors(column: Sequence[float] = order) -> Iterator[float]:
        is_past = map(float(now + _DAY).__ge__, compress(times, kept))  # items from the future do not count
        return compress(compress(column, kept), is_past)

    if _is_too_young(newest_deleted, policy, now):
        yield "an item that is too young would go"
    if not _has(policy.floor, survivors()):
        yield "fewer items than min_keep would remain"
    newest = policy.floor if policy.on_min_keep == "trim" else min(policy.floor, 1)
    if not policy.takes_kept_items:
        newest = max(newest, policy.keep_last or 0)
        # Under borg's calendar, a marked item can stand for the newest period.
        by_calendar = policy.calendar_slots and not (policy.calendar == "borg" and has_marked)
        if by_calendar and not _has(1, filter(newest_deleted.__le__, survivors(times))):
            yield "one of the newest items would go"
    highest_deleted = newest_deleted if order is times else max(compress(order, deleted))
    if not _has(newest, filter(highest_deleted.__le__, survivors())):
        yield "one of the newest items would go"
    if policy.keep_first and not _has(policy.keep_first, filter(min(compress(order, deleted)).__ge__, survivors())):
        yield "one of the keep_first oldest items would go"


def _is_too_young(time: float, policy: Policy, now: float, default_min_age: float | None = None) -> bool:
    ages = (policy.min_age or default_min_age, None if policy.takes_kept_items else policy.max_age, -_DAY)
    return any(age is not None and time > now - age for age in ages)


def _has(count: int, values: Iterator[float]) -> bool:
    return len(list(islice(values, count))) == count


def _check_nesting(plan: Plan) -> Iterator[str]:
    """No directory that goes contains an entry that stays, in its own root or in another."""
    directories = {
        listing.prefix + name
        for root in plan.roots
        for listing, span in root.inventory.spans()
        if listing.has_directories
        for name in compress(listing.names(), root.delete_mask[span.start : span.stop])
    }
    if not directories:
        return
    seen: set[str] = set()
    for root in plan.roots:
        for prefix, _, span in root.inventory.by_directory():
            path = prefix if 0 in root.delete_mask[span.start : span.stop] else ""
            while (path := path.rpartition("/")[0]) and path not in seen:
                seen.add(path)
                if path in directories:
                    yield f"{path} would go although it contains an item that stays"
