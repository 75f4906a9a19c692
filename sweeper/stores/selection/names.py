"""Decides, from names alone, which entries of a directory are items and which lead to more."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import filterfalse, islice

from sweeper.config.globs import Matcher, Pattern
from sweeper.config.name_format import ParsedName
from sweeper.config.policy import SelectingPolicy
from sweeper.config.policy.files import is_compressed
from sweeper.core.inventory import Inventory

REMNANT_PREFIX = ".sweeper-"
MOST_PASSED_OVER = 1000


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
    for before, after in policy.companions:
        for name in (*chosen.files, *chosen.directories):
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
    return any(_items_of(name, policy))


def _items_of(name: str, policy: SelectingPolicy) -> Iterator[str]:
    """Yields the names whose companion a name would be."""
    for before, after in policy.companions:
        if len(name) > len(before + after) and name.startswith(before) and name.endswith(after):
            yield name[len(before) : len(name) - len(after)]


def item_depth(
    policy: SelectingPolicy,
    parts: tuple[str, ...],
    is_directory: bool,
    is_empty: Callable[[tuple[str, ...], str], bool] = lambda above, name: False,
) -> int:
    """Returns how many components of a path name an item, whatever its size and owner, or 0 if none do."""
    match, exclude = Matcher.for_match(policy.patterns), Matcher.for_exclude(policy.exclude)
    for depth, name in enumerate(parts, start=1):
        directories, others = ([name], []) if is_directory or depth < len(parts) else ([], [name])
        above = parts[: depth - 1]
        chosen = select(policy, above, match, exclude, directories, others, partial(is_empty, above))
        if chosen.files or chosen.directories:
            return depth
        if not chosen.passages:
            break
        match, exclude = match.enter(name), exclude.enter(name)
    return 0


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


def orphans_among(
    names: set[str], policy: SelectingPolicy, parts: tuple[str, ...], match: Matcher, exclude: Matcher
) -> Iterator[str]:
    """Yields those names in a directory whose item, if it were there, would be selected by its name."""

    def is_wanted(item: str) -> bool:
        is_matched = match.test(item) and not exclude.test(item)
        return bool(is_matched and (not policy.name_format or parse_name(policy, parts, item)))

    for name in names:
        items = list(_items_of(name, policy))
        is_alone = names.isdisjoint(items) and any(map(is_wanted, items))
        if is_alone and not exclude.test(name):
            yield name


def nearly_excluded(exclude: Sequence[Pattern], parts: Sequence[str], names: list[str]) -> list[str]:
    """Returns those of some excluded names in a directory that no pattern matches as it is written."""
    if not names:
        return []
    test = reduce(Matcher.enter, parts, Matcher.for_exclude(exclude, loose=False)).test
    return [name for name in names if not test(name)]


def left_out_unasked(
    paths: Iterable[str], root: str, policy: SelectingPolicy, others: Sequence[tuple[str, SelectingPolicy]]
) -> Iterator[str]:
    """Yields those of some paths in a root that no key leaves out on purpose, and that no other policy selects."""
    if policy.selects_by_size or policy.owner or policy.exclude_owner:
        return
    for path in islice(paths, MOST_PASSED_OVER):
        name = path.rpartition("/")[2]
        is_meant = path == policy.require_file or policy.keep_marker.among([name]) or is_companion(name, policy)
        if is_meant or name.startswith(".") or _reaches(Matcher.for_exclude(policy.exclude), path):
            continue
        beneath = ((other, f"{root}/{path}".removeprefix(f"{its_root}/")) for its_root, other in others)
        if not any(
            its_path != f"{root}/{path}" and _reaches(Matcher.for_match(other.patterns), its_path)
            for other, its_path in beneath
        ):
            yield path


def _reaches(matcher: Matcher, path: str) -> bool:
    """Whether some patterns match a path, or a directory on the way to it."""
    for name in path.split("/"):
        if matcher.test(name):
            return True
        matcher = matcher.enter(name)
    return False
