"""Shares the space that is missing on a filesystem among the configured policies."""

import gc
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise

from sweeper._text import escape, human_size, plural
from sweeper.commands.purge.offers import TURN, Lot, Offers, Tier
from sweeper.config.model import Config
from sweeper.config.policy import Emergency, RootedPolicy
from sweeper.config.units import Share, size_as_written
from sweeper.core.compact import Digests
from sweeper.core.verbs import Verb
from sweeper.core.weight import Need
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import has_recent_items, roots_asked, shortfall, with_own_records
from sweeper.views.preview import Preview

_LARGE = 50_000


@dataclass
class PolicyShare:
    name: str
    stops: list[str] = field(default_factory=list)
    """Why it gives no more."""
    counts: Counter[Tier] = field(default_factory=Counter)
    """The entries that the plan takes."""
    last_turn: tuple[Tier, float] = (Tier.TRASH, 0.0)
    preview: Preview | None = None

    def drop_plan(self) -> None:
        """A large plan must not stay in memory beside the next one. It has cycles, so only a collection frees it."""
        is_large = self.preview is not None and self.preview.total > _LARGE
        self.preview = None
        if is_large:
            gc.collect()


@dataclass
class Division:
    shares: list[PolicyShare]
    freed: int
    is_enough: bool

    @property
    def previews(self) -> list[Preview]:
        """In the order of running: should less be needed after all, it is the items not yet due that stay."""
        ordered = sorted(self.shares, key=lambda share: share.last_turn)
        return [share.preview for share in ordered if share.preview and share.preview.due]


class Goal(Need):
    """What a filesystem lacks, and what the lots that were picked make up of it."""

    def __init__(self, config: Config, directory: str, goal: int | Share) -> None:
        super().__init__(*with_own_records(shortfall(directory, goal), disk_of(directory), config.settings))

    def pick(self, lots: Iterable[Lot]) -> Iterator[Lot]:
        """Yields the first lots, until they are enough."""
        for lot in lots:
            if not self.missing:
                return
            self.take(lot.weight, len(lot.entries))
            yield lot


def room_in_words(directory: str, target: int | Share) -> str:
    missing, goal = shortfall(directory, target), f"the goal of {size_as_written(target)} free"
    amount = human_size(missing.bytes) if missing.bytes > 0 else f"{missing.inodes:,} inodes"
    verdict = f"{amount} short of {goal}" if missing else f"which meets {goal}"
    found = space(directory)
    reserve = f", as {human_size(found.overdrawn)} of root's reserve is refilled first" if found.overdrawn else ""
    return f"The filesystem of {escape(directory)} has {human_size(found.free)} free, {verdict}{reserve}."


def roots_of(config: Config, names: Sequence[str], directory: str) -> dict[str, list[str]]:
    """Returns the roots beneath a directory, for those of the policies that have any."""
    found: dict[str, list[str]] = {}
    for root in Host(config).neighbours([directory]).roots_near([directory]):
        if root.name in names and is_within(root.path, directory) and disk_or_none(root.path) is not None:
            found.setdefault(root.name, []).append(root.path)
    return {name: found[name] for name in names if name in found}


def policies_on(config: Config, names: Sequence[str], directory: str) -> list[str]:
    """Returns those of the policies that have a root beneath a directory, and on its filesystem."""
    disk = disk_of(directory)
    return [name for name, roots in roots_of(config, names, directory).items() if disk in map(disk_or_none, roots)]


def disk_or_none(path: str) -> int | None:
    try:
        return disk_of(path)
    except OSError:
        return None


def divide(
    config: Config, names: Sequence[str], directory: str, goal: int | Share, options: Options, with_review: bool
) -> Division:
    """Plans each policy as if it had to reach the goal alone, picks across those plans, and plans what was picked."""
    if not shortfall(directory, goal):
        return Division([], 0, is_enough=True)
    host, emergency, need = Host(config), Emergency(goal, directory), Goal(config, directory, goal)
    shares, offers = {name: PolicyShare(name) for name in names}, dict[str, Offers]()
    for name, share in shares.items():
        if reason := _why_left_out(config, name, directory, with_review):
            share.stops.append(reason)
            continue
        share.preview = Preview.of(in_emergency(config, name, emergency), name, options, host)
        if not share.preview.error:
            offers[name] = Offers(share.preview.plan, config.policies[name])
    futile, last = _pick_across(offers, need, config, _may_share_items(shares.values()))
    for name, share in shares.items():
        if share.preview:
            _note_stops(share, offers.get(name), futile[name], need, name == last)
        if name not in offers or not share.preview or not offers[name].counts:
            share.preview = None
            continue
        share.counts, share.last_turn = offers[name].counts, offers[name].last_turn
        if plan := offers[name].plan_of_taken():
            share.preview = Preview(share.preview.config, plan)
            continue
        taken = Digests(offers.pop(name).taken())
        its_config = in_emergency(config, name, emergency._replace(beyond_share=taken.lacking))
        share.drop_plan()
        share.preview = Preview.of(its_config, name, options, host)
        early = min(share.counts[Tier.EARLY], share.preview.going)
        share.counts[Tier.DUE], share.counts[Tier.EARLY] = share.preview.going - early, early
    return Division(list(shares.values()), need.bytes, not need.missing)


def _pick_across(
    offers: Mapping[str, Offers], need: Goal, config: Config, may_share_items: bool
) -> tuple[Counter[str], str | None]:
    """Returns how many lots of each policy stay because they would free nothing, and whose lot came last."""
    if not may_share_items and (everything := _if_all_is_needed(offers, need)):
        for lot in everything:
            need.take(lot.weight, len(lot.entries))
            offers[lot.policy].take(lot)
        return Counter(), everything[-1].policy
    lots: Iterable[Lot] = heapq.merge(*(each.lots() for each in offers.values()), key=TURN)
    linked, futile, last = list[Lot](), Counter[str](), None
    for lot in need.pick(_each_item_once(lots) if may_share_items else lots):
        last = lot.policy
        # An incremental that stayed would keep its full backup.
        if lot.weight.links and lot.tier is Tier.EARLY and not getattr(config.policies[last], "chain_start", None):
            linked.append(lot)
        else:
            offers[last].take(lot)
    for lot in linked:
        if need.gains_nothing_from(lot.weight):
            futile[lot.policy] += 1
        else:
            offers[lot.policy].take(lot)
    return futile, last


def _if_all_is_needed(offers: Mapping[str, Offers], need: Goal) -> list[Lot]:
    """Returns all that is offered if there is nothing to choose, which saves putting it in order. Otherwise nothing."""
    lots, trial = list[Lot](), deepcopy(need)
    for each in offers.values():
        if (its_lots := each.in_bulk()) is None:
            return []
        lots += its_lots
    for lot in lots:
        trial.take(lot.weight, len(lot.entries))
    # One policy's plan takes items early only as far as the goal.
    is_exact = len({lot.policy for lot in lots}) == 1 and any(lot.tier is Tier.EARLY for lot in lots)
    return lots if is_exact or trial.missing else []


def _may_share_items(shares: Iterable[PolicyShare]) -> bool:
    """Whether any root is or lies in another."""
    roots = sorted(root.inventory.root + "/" for share in shares if share.preview for root in share.preview.roots)
    return any(inner.startswith(outer) for outer, inner in pairwise(roots))


def _each_item_once(lots: Iterable[Lot]) -> Iterator[Lot]:
    seen: set[str] = set()
    for lot in lots:
        if seen.isdisjoint(targets := lot.targets):
            seen.update(targets)
            yield lot


def _note_stops(share: PolicyShare, offers: Offers | None, futile: int, need: Goal, came_last: bool) -> None:
    assert share.preview
    share.stops += _obstacles(share.preview, is_capped=bool(offers and offers.is_capped))
    if offers and not need.missing and (came_last or offers.has_more):
        share.stops = ["the goal is met"]
    if futile:
        share.stops.insert(0, f"{plural(futile, 'item')} hard-linked elsewhere")


def in_emergency(config: Config, name: str, emergency: Emergency) -> Config:
    """The other policies stay as they are, since they say what this one must leave."""
    return replace(config, policies={**config.policies, name: config.policies[name].under(emergency)})


def _why_left_out(config: Config, name: str, directory: str, with_review: bool) -> str | None:
    policy = config.policies[name]
    if not isinstance(policy, RootedPolicy):
        return "its items are not files"
    if (verb := Verb.of(policy)).is_in_place:
        return f"it only {verb.present}es"
    if policy.move_to and disk_or_none(policy.move_to) == disk_of(directory):
        return "it only moves within this filesystem"
    return "it needs review; add --all" if policy.review and not with_review else None


def _obstacles(alone: Preview, is_capped: bool) -> Iterator[str]:
    if alone.error:
        yield escape(alone.error)
        return
    plan = alone.plan
    yield from (f"a run would abort, as {escape(abort.message)}" for abort in plan.aborts)
    if plan.edit and plan.edit.waits:
        yield f"an edit waits for: {alone.config.command('approve', plan.name)}"
    yield from (each.message for each in plan.problems if each.kind == "limit-missed")
    guards = Counter(veto.guard for root in roots_asked(plan) for veto in root.vetoes.values())
    yield from (f"{plural(count, 'item')} skipped ({guard})" for guard, count in guards.items())
    policy = plan.policy.configured
    if is_capped:
        yield f"max_delete = {policy.max_delete}"
    elif not policy.has_written_floor:
        yield "no min_keep or min_age"
    elif not plan.aborts:
        floors = [f"{key} = {count}" for key in ("min_keep", "keep_first") if (count := getattr(policy, key))]
        if policy.min_age:
            floors.append("min_age")
        elif policy.leaves_last_hour and any(map(has_recent_items, roots_asked(plan))):
            floors.append("the last hour")
        yield ", ".join(floors) or "nothing is left"
