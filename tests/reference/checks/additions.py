"""What may change in a plan when a file or a key is added."""

from itertools import pairwise

from tests.reference import generator
from tests.reference.adapter import CALENDAR_RULES, KINDS
from tests.reference.case import parent, within
from tests.reference.checks.view import View
from tests.reference.harness import on_disk
from tests.reference.keys import FLOORS, KEEP_RULES
from tests.reference.model import names

_BYTE_LIMITS = ("max_total_size", "min_free")


def only_real_items_count(draft):
    """A new link, companion or own file changes the fate of no real item."""
    case = draft.case
    case.last_run.clear()  # the earlier rules have exceptions of their own, which no view shows
    if draft.kind == "rows":
        return 0
    for key in ("max_total_size", "min_free", "max_delete"):  # these count bytes or deletions, of whatever role
        draft.keys.pop(key, None)
    for key in ("set_by", "chain_start", "keep_chains"):  # a link can be a member
        draft.keys.pop(key, None)
    generator.complete(draft)
    with on_disk(case) as site:
        before, cases = View(site), 1
        for add in (generator.add_link, generator.add_companion, generator.add_own_file, generator.add_link):
            if (added := add(draft)) is None:
                continue
            site.update()
            after, cases = View(site), cases + 1
            _links_follow_their_items(after, case)
            if not before.entry_around(parent(added)):  # a write inside an item renews it
                changed = (before.deleted ^ after.deleted) & before.verdicts.keys() - before.links.keys()
                if add is generator.add_link and any("keep_links" in keys for keys in case.policies.values()):
                    changed &= after.deleted  # it may be one of them, and so spare an item or stop a rotation
                if any(keys.get("review") and "companions" in keys for keys in case.policies.values()):
                    changed -= {f"{added}.sha256", f"{added}.sig"} - after.deleted  # they are now under review with it
                changed -= _kept_by(added, before, after, case)
                if changed and _is_tied_elsewhere(
                    added, site
                ):  # "with its companions, set and chain": that can only keep more
                    changed -= {path for path in changed - after.deleted if after.verdicts[path].guard == "policy"}
                assert not changed, f"adding {added} changes the fate of {changed}\n{case}"
            before = after
    return cases


def _kept_by(added, before, after, case):
    """Two additions are guards: a link beside a root, and a companion whose owner the policy does not select.

    Each keeps one item, with its companions. That item then uses a place under `max_count`, if it is an obstacle.
    It may also call for a second item of its producer to tell the producers apart, or be that second item.
    """
    if case.nodes[added].type == "link" and parent(added) in map(parent, after.roots):
        item, guard = after.entry_behind(added), "current"
    else:
        item, guard = added.removesuffix(".sha256"), "excluded"
    if item in (None, added) or item not in after.verdicts or after.verdicts[item].guard != guard:
        return set()
    pushed_out = {path for path in after.deleted if guard == "excluded" and after.verdicts[path].reason == "max_count"}
    witnesses = {
        path for view in (before, after) for path, it in view.verdicts.items() if it.reason == "shows_producer"
    }
    return ({item, f"{item}.sha256", f"{item}.sig"} - after.deleted) | pushed_out | witnesses


def _is_tied_elsewhere(added, site):
    """Whether the addition stays as an entry of another policy that has sets or chains."""
    tying = (name for name, keys in site.case.policies.items() if {"set_by", "chain_start"} & keys.keys())
    views = (View(site, name) for name in tying)
    return any(added in view.verdicts and added not in view.deleted for view in views)


def _links_follow_their_items(view, case):
    for link, target in view.links.items():
        assert view.verdicts[link].reason != "invalid", f"the link {link} is invalid\n{case}"
        assert link not in view.deleted or target in (None, *view.deleted), f"{link} goes without its item\n{case}"


def protecting_takes_nothing_more(draft, edits=8):
    """After a new marker, hold, link, floor or further keep rule, nothing goes that stayed before."""
    case = draft.case
    case.last_run.clear()
    with on_disk(case) as site:
        before, cases = View(site), 1
        for _ in range(edits):
            edit, added = _protect(draft, before.policy)
            if added is None:
                continue
            site.update()
            after, cases = View(site), cases + 1
            if edit != "link" or not before.entry_around(parent(added)):  # a write inside an item renews it
                more = after.deleted - before.deleted - {added}
                excused = {path for path in more if _is_listed_exception(path, edit, added, before, after)}
                if edit == "marker" and _is_all_that_dates(added, before, case):
                    excused |= more & before.doubts.keys()
                excused |= {path for path in more if excused and before.verdicts[path].reason == "chain_start"}
                more = {path for path in more - excused if after.links.get(path) not in excused}
                assert not more, f"adding {edit} {added} also takes {more}\n{case}"
            before = after
    return cases


def _protect(draft, policy):
    """Adds or raises one protection. Returns its kind, and its path or value: None if nothing has changed."""
    edit = draft.pick(*(["marker", "link"] * (draft.kind != "rows")), "hold", "floor", "rule")
    if edit == "link" and {"set_by", "chain_start"} & draft.keys.keys():
        return edit, None  # it can be a new member, or a new start
    if edit == "hold":
        return edit, generator.add_hold(draft)
    if edit in ("marker", "link"):
        return edit, (generator.add_marker if edit == "marker" else generator.add_link)(draft)
    key = draft.pick(*FLOORS) if edit == "floor" or not policy.has_keep_rule else draft.pick(*KEEP_RULES)
    value = (FLOORS | KEEP_RULES)[key].value(draft)
    now = policy.floor if key == "min_keep" else getattr(policy, key)
    is_more = (
        (value == "all" and policy.calendar != "borg")  # there, only a number keeps the oldest item too
        or (isinstance(value, int) and value >= (now or 0))
        or now is None
        or (value, now) == ("trim", "abort")
    )
    if not is_more or key not in KINDS[draft.kind].model_fields:
        return key, None
    draft.keys[key] = value
    return key, value


def _is_listed_exception(path, edit, added, before, after):
    """The list in the manual's "Protecting an item never deletes another"."""
    reason, policy = after.verdicts[path].reason, after.policy
    if path in before.doubts:  # a doubt applies the limits in its own way, with the same exceptions
        reason = "max_total_size" if policy.max_total_size else "max_count" if policy.max_count else reason
    by_calendar = any(getattr(after.policy, rule) for rule in CALENDAR_RULES)
    root = after.root_of(path)
    return (
        reason in _BYTE_LIMITS
        or (reason == "max_count" and edit == "keep_first")
        or before.was_aborted(path)
        or before.verdicts[path].reason == "shows_producer"
        or (path in before.doubts and edit in ("marker", "hold") and (policy.valid_marker or policy.valid_min_size))
        # The marker's own bytes can take its directory out of `smaller_than`, and so end a doubt.
        or (path in before.doubts and edit == "marker" and before.entry_around(added) != after.entry_around(added))
        or (path in before.doubts and edit == "marker" and _is_out_of_turn(before.entry_around(added), before))
        or (edit == "min_keep" and before.policy.min_keep is None and before.awaits_a_producer)
        or (edit == "min_keep" and before.verdicts[path].reason == "producer_late")
        or (edit in (*KEEP_RULES, *FLOORS) and edit != "min_keep" and before.is_kept_in_place_of_an_abort(path))
        or (edit == "marker" and getattr(policy, "type", None) == "empty_dir" and policy.arrangement)
        or (reason == "max_count" and by_calendar and edit in (*KEEP_RULES, "marker", "hold"))
        or (reason == "invalid" and edit == "min_age" and after.policy.min_age < 24 * 3600)
        or (edit == "link" and within(added, root) and not before.real_items(root))
    )


def _is_all_that_dates(marker, view, case):
    """Whether a marker is alone in an item. The doubts date that by its other contents, and it has none."""
    item = parent(marker)
    return item in view.verdicts and [path for path in case.nodes if parent(path) == item] == [marker]


def _is_out_of_turn(item, view):
    """Whether an item alone is older than its number suggests. A marker in it changes the date that doubts go by."""
    if not item:
        return False
    root = view.root_of(item)
    read = {path: names.read(path.removeprefix(root)) for path in view.verdicts if view.root_of(path) == root}
    alike = [path for path in read if read[path].rank and read[path].shape == read[item].shape]
    times = {path: view.verdicts[path].time for path in sorted(alike, key=lambda path: read[path].rank)}
    own = times.pop(item, None)
    if not own or len(times) < 2 or None in times.values() or any(a > b for a, b in pairwise(times.values())):
        return False
    return any(own < time for path, time in times.items() if read[path].rank < read[item].rank)
