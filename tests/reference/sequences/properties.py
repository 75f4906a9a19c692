"""What must be true of every command, whatever came before. Each property yields its violations."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from tests.reference.case import basename, within
from tests.reference.sequences.selection import afterwards, is_excluded, is_narrower, matches, seconds, selects, ties
from tests.reference.sequences.stage import Spot, Stage
from tests.reference.sequences.story import LIMITS, OWN_MARKER
from tests.support.world import Ran, targets

HOLD_REASON = "lawsuit"
TIES = {"set_by", "chain_start", "companions"}


@dataclass
class Change:
    """One command, and where the entries were before and after it."""

    stage: Stage
    verb: str
    ran: Ran
    before: dict[str, Spot]
    held: set[str]
    """The entries that a hold covered when it began."""
    markers: set[str]
    """The markers that lay beside files then."""
    actor: str = ""
    """The one configured policy that acted by its rules, if there is one."""
    options: tuple = ()
    named: set[str] | None = None
    """The entries that a person has named to go, if it takes no others."""
    is_unsettled: bool = False
    """An earlier command was killed, and this one may finish what that had begun."""
    has_edits: bool = False
    after: dict[str, Spot] = field(init=False)

    def __post_init__(self):
        self.after = self.stage.spots
        self.changed = {name for name, was in self.before.items() if was.state != "gone" and self.after[name] != was}

    @property
    def was_killed(self):
        return self.ran.code < 0

    @property
    def binding(self):
        """The policies whose protection the command must obey."""
        return {} if "--no-config" in self.options else self.stage.policies

    @cached_property
    def compressed(self):
        return {name for name in self.changed if self.after[name] == ("live", f"{self.before[name].path}.gz", "")}

    @cached_property
    def taken(self):
        """The entries that have left their root: deleted, trashed or moved."""
        return {name for name in self.changed - self.compressed if self.before[name].state == "live"}

    def was_moved(self, name):
        """By a command that no kill has touched."""
        return name in self.taken and self.after[name].state == "live" and not (self.was_killed or self.is_unsettled)

    def items_of(self, keys):
        # What a killed run has only renamed aside is put back before the plan is made.
        spots = {name: self.after[name] if spot.state == "gone" else spot for name, spot in self.before.items()}
        live = ((self.stage.entries[name], spot.path) for name, spot in spots.items() if spot.state == "live")
        # To a policy that does not know them as markers, they are items.
        markers = () if "keep_marker" in keys else self.markers
        marked = {path: self.stage.entries[basename(path).removesuffix(".keep")] for path in markers}
        strays = ((entry._replace(name=path, is_tree=False), path) for path, entry in marked.items())
        return [entry for entry, path in (*live, *strays) if selects(keys, entry, path)]

    def came_in_after(self, keys, name, other):
        """Whether an action gave an entry a path that the policy selects, when the other was in the trash already.

        They were never tied. `sweeper check` notes an `exclude` that a file can leave in this way.
        """
        stage = self.stage
        is_later = self.before[other].state == "trash" and stage.renamed.get(name, 0) > stage.left[other]
        return is_later and not selects(keys, stage.entries[name], f"{stage.entries[name].directory}/{name}")

    def age(self, entry):
        return self.stage.now - entry.time


def what_stays_keeps_what_it_needs(change):
    """In the root or in the trash, under any command, limit or action, and whichever policy acts."""
    before, after, entries = change.before, change.after, change.stage.entries
    binding = [(name, each) for name, its in change.binding.items() for each in afterwards(its, change.binding)]
    for policy, keys in binding:
        tied = ties(keys, entries, {name: spot.path for name, spot in before.items()})
        still_tied = ties(keys, entries, {name: spot.path for name, spot in after.items()}) if change.compressed else ()
        for tie in tied:
            kind, name, needed = tie
            if "gone" in (before[name].state, before[needed].state):
                continue
            if before[needed].state == "trash" and change.stage.came[name] > change.stage.left[needed]:
                continue  # it had gone already, and the trash only puts off the end
            if change.came_in_after(keys, name, needed) or change.came_in_after(keys, needed, name):
                continue
            if (change.was_killed or change.is_unsettled) and (kind != "chain" or change.actor != policy):
                continue  # a kill can split a set, and only a policy's own run follows its chains
            if kind == "item" and name not in change.held and change.actor != policy and after[needed].state != "live":
                continue  # a companion that is merely left over does not keep its item
            stays = after[name].state == "live" and name not in change.taken
            is_spared = name in change.held or (change.named is not None and name not in change.named)
            is_kept_in_trash = before[name].state == after[name].state == "trash" and is_spared
            is_parted = {name, needed} & change.compressed and tie not in still_tied and "action" not in keys
            if stays and before[name].state == "live" and needed in change.taken:
                yield f"{name} stays without {needed}, its {kind} under {policy}"
            elif (stays or is_kept_in_trash) and after[needed].state == "gone":
                yield f"{name} is kept ({after[name].state}), but {needed} is gone, its {kind} under {policy}"
            elif stays and is_parted and after[needed].state == "live":
                yield f"compressing has parted {name} from {needed}, its {kind} under {policy}"
            elif change.was_moved(name) and before[needed].state == "live" and needed not in change.taken:
                yield f"{name} has moved without {needed}, its {kind} under {policy}"


def markers_bind_every_run(change):
    has_own = [keys for keys in change.binding.values() if keys.get("keep_marker") == OWN_MARKER]
    for name in change.taken | change.compressed:
        entry, path = change.stage.entries[name], change.before[name].path
        is_named = f"{path}.keep" in change.markers and any(selects(keys, entry, path) for keys in has_own)
        if is_named or (entry.is_marked and entry.is_tree):
            yield f"{name} has a marker"


def floors_bind_every_run(change):
    for policy, keys in change.binding.items():
        items = change.items_of(keys)
        floor = keys.get("min_keep", int("action" not in keys))
        lost = [item for item in items if item.name in change.taken]
        for item in lost:
            if change.age(item) < seconds(keys, "min_age"):
                yield f"{item.name} is under the min_age of {policy}"
            if sum(each.time <= item.time for each in items) <= keys.get("keep_first", 0):
                yield f"{item.name} is within the keep_first of {policy}"
        if lost and len(items) - len(lost) < min(floor, len(items)):
            yield f"{len(items) - len(lost)} items are left under the min_keep of {policy}"


def ad_hoc_runs_obey_exclude(change):
    if change.verb not in ("adhoc", "stranger"):
        return
    for policy, keys in change.binding.items():
        for name in change.taken:
            path = change.before[name].path
            if matches(keys, change.stage.entries[name], path) and is_excluded(keys, path):
                yield f"{policy} excludes {name}"


def holds_keep(change):
    """Under every command, for every user, in the root and in the trash."""
    for name in change.changed & change.held:
        if (change.before[name].state, change.after[name].state) != ("trash", "live"):
            yield f"{name} is held, but went from {change.before[name]} to {change.after[name]}"
    if change.verb == "stranger" and HOLD_REASON in change.ran.out + change.ran.err:
        yield "another user has seen the reason of a hold"


def only_what_was_named_goes(change):
    """By `apply`, or by `trash --empty` with a path. An item takes its companions along."""
    if change.named is not None and not change.is_unsettled:
        for name in change.changed - change.named:
            if not {name.removesuffix(".sum"), f"{name}.sum"} & change.named:
                yield f"{name} was not named"


def the_narrower_policy_decides(change):
    """If neither is narrower, both must let an item go. A limit overrides the other's keep rules."""
    policies = change.stage.policies
    own = policies.get(change.actor, {"action": None})
    if "action" in own or change.is_unsettled:
        return
    has_limit = bool(own.keys() & LIMITS)
    lines = re.findall(r"SKIPPED \(policy: policy (\w) keeps it under (?:max_age|keep_last)\): (.*)", change.ran.out)
    for policy, keys in policies.items():
        if policy == change.actor or "action" in keys or keys["root"] != own["root"]:
            continue
        items, decides = change.items_of(keys), is_narrower(own, keys)
        mine = {item.name for item in change.items_of(own)}
        if decides is False and not has_limit and not keys.keys() & LIMITS:
            for item in (item for item in items if item.name in change.taken & mine):
                is_young = change.age(item) < seconds(keys, "max_age")
                if is_young or sum(each.time >= item.time for each in items) <= keys.get("keep_last", 0):
                    yield f"{change.actor} took {item.name}, which {policy} keeps"
        if change.has_edits or any(each.keys() & TIES for each in (own, keys)):
            continue  # the line may then be for another item's sake, or for earlier rules
        if yielded := [path for other, path in lines if other == policy]:
            is_reported = re.search(rf"WARNING: .*\bpolicy {policy}\b", change.ran.out)
            if decides or not own.keys() & {"max_age", "keep_last", "keep_daily"}:
                yield f"{change.actor} decides, but left {yielded} to {policy}"
            elif decides is is_narrower(keys, own) is False and change.verb == "run" and not is_reported:
                yield f"{change.actor} and {policy} disagree on {yielded}, and nothing says so"


def places_stay(change):
    for policy, keys in change.stage.policies.items():
        for key in keys.keys() & {"root", "move_to"}:
            if not os.path.isdir(change.stage.real(keys[key][2:])):
                yield f"the {key} of {policy} is gone"


def commands_end_in_order(change):
    text = change.ran.out + change.ran.err
    if "internal error" in text or "ABORT (verify)" in text or "worker process failed" in text:
        yield "sweeper reports a fault of its own"


ON_CHANGE = (
    what_stays_keeps_what_it_needs,
    markers_bind_every_run,
    floors_bind_every_run,
    ad_hoc_runs_obey_exclude,
    only_what_was_named_goes,
)
ALWAYS = (holds_keep, the_narrower_policy_decides, places_stay, commands_end_in_order)


def each_change_has_one_line(stage, places):
    """Compares the whole audit log with where the entries are. `places` has each path that one had in a trash."""
    audit = stage.audit()
    lines = {}
    for head in ("DELETED", "TRASHED", "RESTORED", "COMPRESSED", "MOVED"):
        lines[head] = Counter(places.get(path) or basename(path).removesuffix(".gz") for path in targets(audit, head))
    expired = {places[path] for path in targets(audit, "DELETED") if path in places}
    for name, spot in stage.spots.items():
        # After a kill, one command can take an entry back out of the trash and then delete it.
        # A tree there gets its line once its last directory has gone, which can be long after its content.
        is_half_deleted = os.path.isdir(stage.real(spot.place.removesuffix(".deleting") + ".deleting"))
        is_trashed = spot.state == "trash" or is_half_deleted or name in expired
        is_deleted = spot.state == "gone" and not is_half_deleted
        got = [lines["DELETED"][name], lines["TRASHED"][name] - lines["RESTORED"][name]]
        got += [lines["COMPRESSED"][name], lines["MOVED"][name]]
        has_moved = not within(spot.path, stage.entries[name].directory)
        if got != (expected := [is_deleted, is_trashed, spot.path.endswith(".gz"), has_moved]):
            yield f"{name} is at {spot}: deleted, trashed, compressed, moved have {got} lines, not {expected}"
