"""Decides, from names alone, which entries of a directory are items and which lead to more."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import filterfalse

from sweeper.config.globs import Matcher
from sweeper.config.name_format import ParsedName
from sweeper.config.policy import SelectingPolicy
from sweeper.config.policy.files import is_compressed
from sweeper.core.inventory import Inventory
from sweeper.core.rules.judge import FUTURE_AFTER
from sweeper.linux.statuses import NEVER
from sweeper.stores.files.listing import REMNANT_PREFIX
from sweeper.stores.files.near_misses import nearly_excluded


@dataclass
class Selection:
    """Each list is sorted."""

    files: list[str]
    directories: list[str]
    passages: list[str]
    """Directories to look for items in."""
    remnants: list[str]
    companions: dict[str, list[str]] = field(default_factory=dict)
    rejected: list[str] = field(default_factory=list)
    """Names that would be items but for `name_format`."""


def formatted_part(policy: SelectingPolicy, parts: tuple[str, ...], name: str) -> str:
    """Returns the part of a path that `name_format` describes: the name, or the path from the root."""
    return "/".join((*parts, name)) if policy.name_format and policy.name_format.depth > 1 else name


def parse_name(policy: SelectingPolicy, parts: tuple[str, ...], name: str) -> ParsedName | None:
    assert policy.name_format
    return policy.name_format.parse(formatted_part(policy, parts, name), policy.timezone)


def parse_entry(policy: SelectingPolicy, inventory: Inventory, index: int) -> ParsedName | None:
    *parts, name = inventory.target(index).removeprefix(inventory.root + "/").split("/")
    return parse_name(policy, tuple(parts), name)


def time_in_name(parsed: ParsedName | None, now: float) -> float:
    if parsed is None or parsed.start is None or parsed.end is None:
        return NEVER
    # This month's directory ends in the future, but is not from the future.
    return max(parsed.start, min(parsed.end, now + FUTURE_AFTER))


def select(
    policy: SelectingPolicy,
    parts: tuple[str, ...],
    match: Matcher,
    exclude: Matcher,
    directories: list[str],
    others: list[str],
    is_empty: Callable[[str], bool] = lambda name: False,
) -> Selection:
    """Sorts and trims the two lists in place. `is_empty` is asked about subdirectories, for `type = "empty_dir"`."""
    remnants = _take_reserved(directories)
    _take_reserved(others)
    present = {*directories, *others} if policy.companions else set()

    markers = {*policy.keep_marker.among([*directories, *others])} if policy.keep_marker.is_per_item else ()

    rejected: list[str] = []

    def items(names: Iterable[str]) -> list[str]:
        matching: Iterable[str] = filter(match.test, names)
        if exclude:
            matching = filterfalse(exclude.test, matching)
        if policy.action == "compress":
            matching = filterfalse(is_compressed, matching)
        if markers:
            matching = filterfalse(markers.__contains__, matching)
        if policy.companions:
            # Even without its item, a checksum must not take a backup's slot.
            matching = (name for name in matching if not is_companion(name, policy))
        if not policy.name_format:
            return list(matching)
        accepted: list[str] = []
        for name in matching:
            (accepted if parse_name(policy, parts, name) else rejected).append(name)
        return accepted

    chosen = Selection(
        files=items(others) if policy.type not in ("dir", "empty_dir") else [],
        directories=items(directories) if policy.type in ("any", "dir", "empty_dir") else [],
        passages=[],
        remnants=remnants,
    )
    if policy.type == "empty_dir":
        chosen.directories = list(filter(is_empty, chosen.directories))
    taken = set(chosen.directories)
    claims: dict[str, set[str]] = {}
    for name in (*chosen.files, *chosen.directories) if policy.companions else ():
        for before, after in policy.companions:
            if (companion := before + name + after) in present:
                claims.setdefault(companion, set()).add(name)
    taken.update(claims)
    for companion, (owner, *rivals) in claims.items():
        if not rivals:  # one that two items claim could go with either while the other stays
            chosen.companions.setdefault(owner, []).append(companion)
    if match.descends:
        chosen.passages = [name for name in directories if name not in taken and not exclude.test(name)]
    if rejected:
        on_the_way = {name for name in chosen.passages if match.enter(name)}
        chosen.rejected = [name for name in rejected if name not in on_the_way and name != policy.keep_marker.text]
    return chosen


def near_misses(
    policy: SelectingPolicy,
    parts: tuple[str, ...],
    match: Matcher,
    exclude: Matcher,
    directories: list[str],
    others: list[str],
) -> list[str]:
    """Returns the paths, from the root, that `select` leaves out only because `exclude` nearly matches them."""
    if not exclude:
        return []
    near = [nearly_excluded(policy.exclude, parts, [*filter(exclude.test, each)]) for each in (directories, others)]
    if not any(near):
        return []
    chosen = select(policy, parts, match, Matcher.for_exclude(()), near[0], near[1])
    names = (*chosen.files, *chosen.directories, *filter(match.enter, chosen.passages))
    return ["/".join((*parts, name)) for name in names]


def is_companion(name: str, policy: SelectingPolicy) -> bool:
    """Whether a name has the form of a companion's, with or without its item."""
    return any(
        len(name) > len(before + after) and name.startswith(before) and name.endswith(after)
        for before, after in policy.companions
    )


def _take_reserved(names: list[str]) -> list[str]:
    """Sorts `names`, removes those that nothing may select, and returns sweeper's own among them."""
    names.sort()
    lost = bisect_left(names, "lost+found")
    if names[lost : lost + 1] == ["lost+found"]:
        del names[lost]
    start = end = bisect_left(names, REMNANT_PREFIX)
    while end < len(names) and names[end].startswith(REMNANT_PREFIX):
        end += 1
    own, names[start:end] = names[start:end], []
    return own
