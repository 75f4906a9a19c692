"""Checks that no step of a finished plan touches a held path. It shares no code with what applied the holds."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, partial

from sweeper.core.plan import Plan
from sweeper.core.trash import TrashListing
from sweeper.core.verbs import Verb


def check_holds(plan: Plan) -> Iterator[str]:
    """With a slash after each path, one contains another exactly if it starts it."""
    files = {target.path.rstrip("/") + "/" for target, _ in plan.holds if not target.database}
    lies_in = cache(partial(_lies_in, held=files))
    rows = {target.path for target, _ in plan.holds if target.database}
    ordered = sorted(files | {target.database + "/" for target, _ in plan.holds if target.database})
    for root, batch in (step for stage in plan.stages for step in stage.steps if not step.batch.veto):
        if batch.verb is Verb.MAINTAIN:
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
