"""The verifier's checks of the batches: their verbs, the trash, approval and holds. It reads no gate's answer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import repeat

from sweeper.core.edit import Taken
from sweeper.core.items import Health
from sweeper.core.listing import TrashListing
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.ties import Tie, paths_of


def check_trash(plan: Plan, by_rules: bool) -> Iterator[str]:
    """Without `by_rules`, trash may go before its time."""
    for stage in plan.stages:
        for step in stage.steps:
            if not step.batch.veto and (fault := _fault(plan, stage, step, by_rules)):
                yield f"{fault} in {step.batch.listing.prefix}"
    for root in plan.roots:
        yield from _check_ties(plan, root)
        if plan.holds and 1 in root.delete_mask:
            yield from _check_needed_in_root(plan, root)


def _check_needed_in_root(plan: Plan, root: RootPlan) -> Iterator[str]:
    """No item leaves its root for good that a held entry in any trash builds on, by its manifest."""
    batches = (batch for its, batch in plan.steps() if its is root and batch.verb.takes_items and not batch.veto)
    if not (leaving := [batch for batch in batches if not (batch.verb.is_undoable or batch.verb.is_in_place)]):
        return
    inventory, holds = root.inventory, _Holds(plan)
    listings = (*(each.read() for each in inventory.trash), *inventory.other_trash())
    needed: set[str] = set()
    for listing in filter(None, listings):
        held = {tie for position, ties in listing.all_ties.items() if holds.on_entry(listing, position) for tie in ties}
        highest = dict(sorted(held))
        earlier = (name for name, tie in listing.left_behind if tie.place <= highest.get(tie.name, -1))
        needed.update(*map(paths_of, (*highest, *earlier)))
    if needed:
        taken = (target for batch in leaving for target in batch.targets() if target in needed)
        yield from (f"{target} would go although a held entry in the trash needs it" for target in taken)


def _check_ties(plan: Plan, root: RootPlan) -> Iterator[str]:
    """By the manifests, no entry leaves the trash that is needed by one that stays.

    One that is held or back in a root needs it whichever trash that came from. Any other needs what the same run or
    a later one has put in its own trash.
    """
    batches = [batch for its, batch in plan.steps() if its is root and not batch.veto]
    if not any(isinstance(batch.listing, TrashListing) and batch.listing.ties for batch in batches):
        return
    goes = {(id(batch.listing), position) for batch in batches for position in batch.positions}
    own = [listing for each in root.inventory.trash if (listing := each.read())]
    runs = dict.fromkeys(run for _, run in sorted((each.trashed, each.run) for each in own))
    ranks = {run: rank for rank, run in enumerate(runs)}
    highest: defaultdict[str, dict[int, int]] = defaultdict(dict)  # by chain, and by the first rank that is bound
    for rank, (name, place) in _staying(plan, root, own, goes, ranks):
        highest[name][rank] = max(place, highest[name].get(rank, place))
    for listing in own:
        for position, ties in listing.all_ties.items():
            needed = (rank for name, place in ties for rank, top in highest.get(name, {}).items() if top >= place)
            if (id(listing), position) in goes and min(needed, default=len(ranks)) <= ranks[listing.run]:
                yield f"{listing.origins[position]} would leave the trash although its set or chain needs it"


def _staying(
    plan: Plan, root: RootPlan, own: list[TrashListing], goes: set[tuple[int, int]], ranks: dict[str, int]
) -> Iterator[tuple[int, Tie]]:
    """Yields the ties of what stays, each with the rank of the first run whose entries it can need."""
    holds = _Holds(plan)
    others = root.inventory.other_trash()
    for listing, is_own in (*zip(own, repeat(True)), *zip(others, repeat(False))):
        for position, ties in listing.all_ties.items():
            if plan.holds and holds.on_entry(listing, position):
                yield from zip(repeat(0), ties)
            elif is_own and (id(listing), position) not in goes:
                yield from zip(repeat(ranks[listing.run]), ties)
    yield from ((0, each.tie) for read in root.inventory.departed for each in read() if each.is_in_place)


def _fault(plan: Plan, stage: Stage, step: Step, by_rules: bool) -> str | None:
    (root, batch), period = step, plan.policy.trash_period
    listing, items = batch.listing, root.inventory.items
    has_min_free = plan.policy.min_free is not None
    if isinstance(listing, TrashListing) and not listing.vetoes.keys().isdisjoint(batch.positions):
        return "trash would go although it is held"
    if (is_expiry := batch.verb.is_final and not batch.verb.takes_items) and not by_rules:
        return None
    if period is None:
        return "a policy without trash would use one" if is_expiry or batch.verb.is_undoable else None
    if isinstance(listing, TrashListing):
        is_due = listing.is_half_deleted or plan.now >= max(listing.expires, listing.trashed + period)
        return None if is_due or (has_min_free and stage.until_free) else "trash would go before its time"
    if not batch.verb.deletes_items or (has_min_free and stage.until_free):
        return None
    for index in map(batch.index_of, batch.positions):
        owner = items.owners.get(index, index)
        is_link = owner in items.link_targets or owner in root.inventory.links_to_other_roots
        if items.health.get(index) is not Health.UNFINISHED and not (has_min_free and is_link):
            return "an item would bypass the trash"
    return None


def check_action(plan: Plan) -> Iterator[str]:
    wanted = plan.policy.action
    for root, batch in plan.steps():
        verb, health = batch.verb, root.inventory.items.health
        if not verb.takes_items or (verb.present if verb.keeps_data else "delete") == wanted:
            continue
        is_remnant = all(health.get(batch.index_of(each)) is Health.UNFINISHED for each in batch.positions)
        if not (verb.deletes_items and is_remnant):
            yield f"an item in {batch.listing.prefix} would be {verb.past} although action is {wanted}"


def check_unapproved(plan: Plan) -> Iterator[str]:
    """Until an edit or a jump of the clock is approved, nothing goes that would stay without it."""
    if plan.edit and plan.edit.needs_approval:
        yield from _check_against(plan, plan.edit.taken_before or Taken(), "an unapproved edit")
    if plan.clock_jump:
        yield from _check_against(plan, plan.clock_jump.taken_before or Taken(), "a jump of the clock")


def _check_against(plan: Plan, before: Taken, cause: str) -> Iterator[str]:
    for batch in (batch for _, batch in plan.steps() if batch.verb.word and not batch.veto):
        for target in batch.targets():
            path = target
            if batch.verb.deletes_items and target in before.trashed:
                yield f"{target} would bypass the trash although only {cause} says so"
            if target in before.like(batch.verb):
                continue
            while path and path not in before.trees:
                path = path.rpartition("/")[0]
            if not path:
                yield f"{target} would go although only {cause} takes it"


def check_holds(plan: Plan) -> Iterator[str]:
    holds = _Holds(plan)
    for root, batch in (step for step in plan.steps() if step.batch.verb.word and not step.batch.veto):
        if isinstance(batch.listing, TrashListing):
            held = filter(holds.on_path, (*batch.targets(), *batch.pick(batch.listing.origins)))
        elif root.inventory.has_paths:
            held = filter(holds.on_path, batch.targets())
        else:
            held = filter(None if holds.on_table(root.inventory.root) else holds.rows.__contains__, batch.targets())
        yield from (f"{target} would be {batch.verb.word.lower()} although it is held" for target in held)


class _Holds:
    """With a slash after each path, one contains another exactly if it starts it."""

    def __init__(self, plan: Plan) -> None:
        self.rows = {target.path for target, _ in plan.holds if target.database}
        self._files = {target.path.rstrip("/") + "/" for target, _ in plan.holds if not target.database}
        self._ordered = sorted(self._files | {target.database + "/" for target, _ in plan.holds if target.database})
        self._covers = cache(self._is_at_or_beneath_one)

    def on_path(self, path: str) -> bool:
        """Whether a path is, contains or lies in something held."""
        at = bisect_left(self._ordered, path + "/")
        is_inside = at < len(self._ordered) and self._ordered[at].startswith(path + "/")
        return is_inside or self._covers(path.rpartition("/")[0])

    def on_entry(self, listing: TrashListing, position: int) -> bool:
        """Whether an entry in the trash is held, there or by its former path."""
        return self.on_path(listing.origins[position]) or self.on_path(listing.prefix + listing.name_at(position))

    def on_table(self, table: str) -> bool:
        """Tries each reading of `DATABASE#table`, since either part can have a # of its own."""
        return table in self.rows or any(self._covers(table[:at]) for at, each in enumerate(table) if each == "#")

    def _is_at_or_beneath_one(self, path: str) -> bool:
        return any(f"{path[:at]}/" in self._files for at, each in enumerate(path + "/") if each == "/")
