"""The verifier's checks of the batches: their verbs, the trash, approval and holds. It reads no gate's answer."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, partial

from sweeper.core.edit import Taken
from sweeper.core.items import Health
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.trash import TrashListing
from sweeper.core.verbs import Verb


def check_trash(plan: Plan, by_rules: bool) -> Iterator[str]:
    """Without `by_rules`, trash may go before its time."""
    for stage in plan.stages:
        for step in stage.steps:
            if not step.batch.veto and (fault := _fault(plan, stage, step, by_rules)):
                yield f"{fault} in {step.batch.listing.prefix}"
    for root in plan.roots:
        yield from _check_ties(plan, root)


def _check_ties(plan: Plan, root: RootPlan) -> Iterator[str]:
    """By the manifests, no entry goes that is needed by one that stays: of the same run, or back in its place."""
    batches = [batch for its, batch in plan.steps() if its is root and not batch.veto]
    if not any(isinstance(batch.listing, TrashListing) and batch.listing.ties for batch in batches):
        return
    goes = {(id(batch.listing), position) for batch in batches for position in batch.positions}
    listings = [listing for each in root.inventory.trash if isinstance(listing := each.read(), TrashListing)]
    entries = [(it, position, tie) for it in listings for position, ties in it.all_ties.items() for tie in ties]
    stays = [(it.run, tie) for it, position, tie in entries if (id(it), position) not in goes]
    stays += [("", each.tie) for read in root.inventory.departed for each in read() if each.is_in_place]
    highest = {(run, name): place for run, (name, place) in sorted(stays)}
    for listing, position, (name, place) in entries:
        needed_up_to = max(highest.get((run, name), -1) for run in (listing.run, ""))
        if (id(listing), position) in goes and place <= needed_up_to:
            yield f"{listing.origins[position]} would leave the trash although its set or chain needs it"


def _fault(plan: Plan, stage: Stage, step: Step, by_rules: bool) -> str | None:
    (root, batch), period = step, plan.policy.trash_period
    listing, items = batch.listing, root.inventory.items
    has_min_free = plan.policy.min_free is not None
    if isinstance(listing, TrashListing) and not listing.objections.keys().isdisjoint(batch.positions):
        return "trash would go although it is held"
    if batch.verb is Verb.EXPIRE and not by_rules:
        return None
    if period is None:
        return "a policy without trash would use one" if batch.verb in (Verb.TRASH, Verb.EXPIRE) else None
    if isinstance(listing, TrashListing):
        is_due = listing.is_half_deleted or plan.now >= max(listing.expires, listing.trashed + period)
        return None if is_due or (has_min_free and stage.until_free) else "trash would go before its time"
    if batch.verb is not Verb.DELETE or (has_min_free and stage.until_free):
        return None
    for position in batch.positions:
        index = listing.start + position if listing.indexes is None else listing.indexes[position]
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
        if verb is not Verb.DELETE or not is_remnant:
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
            if batch.verb is Verb.DELETE and target in before.trashed:
                yield f"{target} would bypass the trash although only {cause} says so"
            if target in before.targets[Verb.DELETE if batch.verb.takes_items else batch.verb]:
                continue
            while path and path not in before.trees:
                path = path.rpartition("/")[0]
            if not path:
                yield f"{target} would go although only {cause} takes it"


def check_holds(plan: Plan) -> Iterator[str]:
    """With a slash after each path, one contains another exactly if it starts it."""
    files = {target.path.rstrip("/") + "/" for target, _ in plan.holds if not target.database}
    lies_in = cache(partial(_lies_in, held=files))
    rows = {target.path for target, _ in plan.holds if target.database}
    ordered = sorted(files | {target.database + "/" for target, _ in plan.holds if target.database})
    for root, batch in (step for step in plan.steps() if not step.batch.veto):
        if not batch.verb.word:
            continue
        source, is_row = root.inventory.root, not root.inventory.has_paths
        is_all_held = is_row and (source in rows or any(_lies_in(each, files) for each in _databases(source)))
        origins = batch.pick(batch.listing.origins) if isinstance(batch.listing, TrashListing) else ()
        for target in (*(batch.listing.prefix + name for name in batch.names()), *origins):
            if is_row:
                is_held = is_all_held or target in rows
            else:
                is_held = lies_in(target.rpartition("/")[0]) or _is_or_contains(target, ordered)
            if is_held:
                yield f"{target} would be {batch.verb.word.lower()} although it is held"


def _lies_in(path: str, held: set[str]) -> bool:
    path, end = path + "/", 0
    while end := path.find("/", end) + 1:
        if path[:end] in held:
            return True
    return False


def _is_or_contains(path: str, ordered: list[str]) -> bool:
    position = bisect_left(ordered, path + "/")
    return position < len(ordered) and ordered[position].startswith(path + "/")


def _databases(table: str) -> Iterator[str]:
    """Yields each reading of `DATABASE#table`, since either part can have a # of its own."""
    return (table[:position] for position, character in enumerate(table) if character == "#")
