"""Shares the space that is missing on a filesystem among the configured policies."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sweeper._text import escape, plural
from sweeper.commands.purge.offers import Lot, Offers, Tier
from sweeper.config.emergency import Emergency
from sweeper.config.model import Config
from sweeper.config.policy import RootedPolicy
from sweeper.config.units import Share
from sweeper.core.weight import Freed, combined
from sweeper.errors import UsageError
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import disk_of
from sweeper.linux.trace import is_within
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import roots_asked, shortfall, with_own_records
from sweeper.views.preview import Preview


@dataclass
class PolicyShare:
    name: str
    stops: list[str] = field(default_factory=list)
    """Why it gives no more."""
    lots: list[Lot] = field(default_factory=list)
    preview: Preview | None = None
    """The plan that takes `lots`. Its config is the one to run."""

    @cached_property
    def counts(self) -> Counter[Tier]:
        """The entries that the plan takes."""
        if not self.preview:
            return Counter()
        kept = sum(len(lot.targets) for lot in self.lots if lot.tier is Tier.KEPT)
        kept, going = min(kept, self.preview.going), self.preview.going
        trash = sum(len(lot.targets) for lot in self.lots if lot.tier is Tier.TRASH)
        return Counter({Tier.TRASH: trash, Tier.DUE: going - kept, Tier.KEPT: kept})


@dataclass
class Division:
    shares: list[PolicyShare]
    freed: int
    is_enough: bool

    @property
    def previews(self) -> list[Preview]:
        """In the order of running: should less be needed after all, it is kept items that stay."""
        ordered = sorted(self.shares, key=lambda share: max(map(_turn, share.lots), default=(0, 0.0)))
        return [share.preview for share in ordered if share.preview and share.preview.due]


def roots_of(config: Config, names: Sequence[str], directory: str) -> dict[str, list[str]]:
    """Returns the roots beneath a directory, for those of the policies that have any."""
    found: dict[str, list[str]] = {}
    for root in Host(config).neighbours([directory]).roots_near([directory]):
        if root.name in names and is_within(root.path, directory) and _disk(root.path) is not None:
            found.setdefault(root.name, []).append(root.path)
    return {name: found[name] for name in names if name in found}


def policies_on(config: Config, names: Sequence[str], directory: str) -> list[str]:
    """Returns those of the policies that have a root beneath a directory, and on its filesystem."""
    disk = disk_of(directory)
    return [name for name, roots in roots_of(config, names, directory).items() if disk in map(_disk, roots)]


def _disk(path: str) -> int | None:
    try:
        return disk_of(path)
    except OSError:
        return None


def check_one_disk(roots: Sequence[str]) -> None:
    if len(set(map(_disk, roots))) != 1:
        fault = "lie on several filesystems" if roots else "have no directory on this host"
        raise UsageError(f"these policies {fault}; name the one to make room in: sweeper purge PATH --free SIZE")


def divide(
    config: Config, names: Sequence[str], directory: str, goal: int | Share, options: Options, with_review: bool
) -> Division:
    """Plans each policy as if it had to reach the goal alone, picks across those plans, and plans what was picked."""
    if not shortfall(directory, goal):
        return Division([], 0, is_enough=True)
    host, emergency = Host(config), Emergency(goal, directory)
    shares = {name: PolicyShare(name) for name in names}
    offered: dict[str, list[Lot]] = {}
    for name, share in shares.items():
        if reason := _why_left_out(config, name, with_review):
            share.stops.append(reason)
            continue
        alone = Preview.of(_in_emergency(config, name, emergency), name, options, host)
        offers = Offers(alone.plan, config.policies[name]) if alone.plan else None
        offered[name] = offers.lots if offers else []
        share.stops += _obstacles(alone, is_capped=bool(offers and offers.is_capped))
        del alone, offers  # a plan of a million items must not stay beside the next one
    picked, freed, is_enough = pick((lot for lots in offered.values() for lot in lots), config, directory, goal)
    futile = _futile(picked, config)
    for index, lot in enumerate(picked):
        if index not in futile:
            shares[lot.policy].lots.append(lot)
    spared = Counter(picked[index].policy for index in futile)
    for name, lots in offered.items():
        share = shares[name]
        if is_enough and (len(share.lots) + spared[name] < len(lots) or (picked and picked[-1].policy == name)):
            share.stops = ["the goal is met"]
        if spared[name]:
            share.stops.insert(0, f"{plural(spared[name], 'item')} hard-linked elsewhere")
        if share.lots:
            targets = frozenset(target for lot in share.lots for target in lot.targets)
            its_config = _in_emergency(config, name, replace(emergency, share=targets))
            share.preview = Preview.of(its_config, name, options, host)
    return Division(list(shares.values()), freed, is_enough)


def pick(lots: Iterable[Lot], config: Config, directory: str, goal: int | Share) -> tuple[list[Lot], int, bool]:
    """Returns the lots to take, the bytes that they free, and whether that reaches the goal."""
    (size, inodes), line_bytes = with_own_records(shortfall(directory, goal), disk_of(directory), config.settings)
    picked, freed, seen = list[Lot](), Freed(), set[str]()
    for lot in sorted(lots, key=_turn):
        if freed.bytes >= size and freed.inodes >= inodes:
            break
        if seen.isdisjoint(lot.targets):  # two policies can select one item
            seen.update(lot.targets)
            picked.append(lot)
            freed.add(lot.weight)
            size += line_bytes * len(lot.targets)
    return picked, freed.bytes, freed.bytes >= size and freed.inodes >= inodes


def _futile(picked: Sequence[Lot], config: Config) -> set[int]:
    """Returns the places of the lots that are not due, and free nothing because other hard links stay."""
    chained = {name for name, policy in config.policies.items() if getattr(policy, "chain_start", None)}
    freed = Freed()
    freed.add(combined(lot.weight for lot in picked))
    return {
        index
        for index, lot in enumerate(picked)
        # An incremental that stays would keep its full backup.
        if lot.tier is Tier.KEPT and lot.policy not in chained and freed.gains_nothing_from(lot.weight)
    }


def _turn(lot: Lot) -> tuple[int, float]:
    return lot.tier, lot.time


def _in_emergency(config: Config, name: str, emergency: Emergency) -> Config:
    """The other policies stay as they are, since they say what this one must leave."""
    return replace(config, policies={**config.policies, name: config.policies[name].under(emergency)})


def _why_left_out(config: Config, name: str, with_review: bool) -> str | None:
    policy = config.policies[name]
    if not isinstance(policy, RootedPolicy):
        return "its items are not files"
    if policy.action == "compress":
        return "it only compresses"
    return "it needs review; add --all" if policy.review and not with_review else None


def _obstacles(alone: Preview, is_capped: bool) -> Iterator[str]:
    if not (plan := alone.plan):
        yield escape(alone.error or "")
        return
    yield from (f"aborts: {escape(abort.message)}" for abort in plan.aborts)
    if plan.edit and plan.edit.waits:
        yield f"an edit waits for: {alone.config.command('approve', plan.name)}"
    yield from (each.message for each in plan.problems if each.kind == "limit-missed")
    guards = Counter(objection.guard for root in roots_asked(plan) for objection in root.inventory.objections.values())
    yield from (f"{plural(count, 'item')} skipped ({guard})" for guard, count in guards.items())
    policy = plan.policy.configured
    if is_capped:
        yield f"max_delete = {policy.max_delete}"
    elif not policy.has_written_floor:
        yield "no min_keep or min_age"
    elif not plan.aborts:
        floors = [f"{key} = {count}" for key in ("min_keep", "keep_first") if (count := getattr(policy, key))]
        yield ", ".join([*floors, *(["min_age"] if policy.min_age else [])]) or "nothing is left"
