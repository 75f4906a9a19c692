"""Decides, from names alone, which entries of a directory are items and which lead to more."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import cache, reduce
from itertools import filterfalse, islice
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.globs import Matcher, Pattern, is_reserved
from sweeper.config.name_format import ParsedName, Readings
from sweeper.config.policy import TreePolicy
from sweeper.config.policy.files import is_compressed
from sweeper.core.verbs import Verb

REMNANT_PREFIX = ".sweeper-"
MOST_PASSED_OVER = 1000
RESERVED = "a reserved name"
_NO_FILES = ("dir", "empty_dir")
_WITH_DIRECTORIES = ("any", *_NO_FILES)

IsEmpty = Callable[[tuple[str, ...], str], bool]
"""Is asked about a directory, by the parts above it and its name."""


@dataclass
class Selection:
    """Each list is sorted."""

    files: list[str]
    directories: list[str]
    to_search: list[str]
    """Directories to look for items in."""
    remnants: list[str]
    companions: dict[str, list[str]] = field(default_factory=dict)
    rejected: list[str] = field(default_factory=list)
    """Names that would be items but for `name_format`."""
    near_misses: Sequence[str] = ()
    """The paths, from the root, that are left out only because `exclude` nearly matches them."""
    orphans: Sequence[str] = ()
    """The companions whose item is not there."""
    readings: Readings | None = None
    """What `name_format` has read of the items."""


class PathVerdict(NamedTuple):
    """What the names on a path from the root say about it."""

    depth: int
    """How many of its components name the item, or the entry that is left out."""
    key: str | None
    """What leaves that entry out. None for an item."""
    leads_on: bool = False
    """It is a directory in which items are looked for."""


def formatted_part(policy: TreePolicy, parts: tuple[str, ...], name: str) -> str:
    """Returns the part of a path that `name_format` describes: the name, or the path from the root."""
    is_deep = policy.name_format and policy.name_format.depth > 1
    return "/".join((*policy.moved_from, *parts, name)) if is_deep else name


def parse_name(policy: TreePolicy, parts: tuple[str, ...], name: str) -> ParsedName | None:
    assert policy.name_format
    return policy.name_format.parse(formatted_part(policy, parts, name), policy.timezone)


def read_names(policy: TreePolicy, parts: tuple[str, ...], names: Sequence[str]) -> Readings:
    """Reads some names of one directory, and leaves out those that `name_format` rejects."""
    assert policy.name_format
    if not (above := formatted_part(policy, parts, "")):
        return policy.name_format.read(names, policy.timezone)
    found = policy.name_format.read([above + name for name in names], policy.timezone)
    return replace(found, names=[path[len(above) :] for path in found.names])


def read_paths(policy: TreePolicy, paths: Sequence[str]) -> Readings:
    """Returns a row for each of some paths from the root."""
    assert policy.name_format
    names = paths if policy.name_format.depth > 1 else [path.rpartition("/")[2] for path in paths]
    if above := formatted_part(policy, (), ""):
        names = [above + name for name in names]
    return policy.name_format.read(names, policy.timezone).only(names)


def select(
    policy: TreePolicy,
    parts: tuple[str, ...],
    match: Matcher,
    exclude: Matcher,
    directories: list[str],
    others: list[str],
    is_empty: Callable[[str], bool] = lambda name: False,
) -> Selection:
    """Sorts and trims the two lists in place. `is_empty` is asked about subdirectories, for `type = "empty_dir"`."""
    remnants = _take_reserved(directories) + _take_reserved(others)
    present = {*directories, *others} if policy.companions else set()

    markers = {*policy.keep_marker.among([*directories, *others])} if policy.keep_marker.is_per_item else ()
    tests = _refusing_tests(policy, exclude, markers)

    def matching(names: Iterable[str]) -> list[str]:
        names = filter(match.test, names)
        for refuses in tests.values():
            names = filterfalse(refuses, names)
        return list(names)

    chosen = Selection(
        files=matching(others) if policy.type not in _NO_FILES else [],
        directories=matching(directories) if policy.type in _WITH_DIRECTORIES else [],
        to_search=[],
        remnants=remnants,
    )
    rejected = _apply_name_format(policy, parts, chosen) if policy.name_format else ()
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
        chosen.to_search = [name for name in directories if name not in taken and not exclude.test(name)]
    if rejected:
        on_the_way = {name for name in chosen.to_search if match.enter(name)}
        chosen.rejected = [name for name in rejected if name not in on_the_way and name != policy.keep_marker.text]
    if exclude:
        near = [nearly_excluded(policy.exclude, parts, [*filter(exclude.test, each)]) for each in (directories, others)]
        if any(near):
            missed = select(policy, parts, match, Matcher.for_exclude(()), near[0], near[1])
            names = (*missed.files, *missed.directories, *filter(match.enter, missed.to_search))
            chosen.near_misses = ["/".join((*parts, name)) for name in names]
    if present:
        chosen.orphans = list(_orphans_among(present, policy, parts, match, exclude))
    return chosen


def _apply_name_format(policy: TreePolicy, parts: tuple[str, ...], chosen: Selection) -> list[str]:
    """Takes the names that it rejects out of a selection, and returns them."""
    names = chosen.files + chosen.directories
    chosen.readings = read_names(policy, parts, names)
    if not policy.grouped:  # only groups need the fields, which would be sent to the workers
        chosen.readings.fields = {}
    if len(chosen.readings.names) == len(names):
        return []
    fits = set(chosen.readings.names).__contains__
    chosen.files, chosen.directories = list(filter(fits, chosen.files)), list(filter(fits, chosen.directories))
    return list(filterfalse(fits, names))


def _refusing_tests(
    policy: TreePolicy, exclude: Matcher, markers: Collection[str]
) -> dict[str, Callable[[str], object]]:
    """Returns, by key, the tests that leave out a name which the patterns match."""
    tests: dict[str, Callable[[str], object]] = {"exclude": exclude.test} if exclude else {}
    if Verb.of(policy).is_in_place:
        tests["action"] = is_compressed
    if markers:
        tests["keep_marker"] = markers.__contains__
    if policy.companions:  # even without its item, a checksum must not take a backup's slot
        tests["companions"] = _companion_test(policy.companions)
    return tests


def verdict_on(policy: TreePolicy, parts: tuple[str, ...], is_directory: bool, is_empty: IsEmpty) -> PathVerdict:
    """Says of one path what `select` says of each directory on the way, and why. Size and owner do not count."""
    match, exclude, verdict = (
        Matcher.for_match(policy.patterns),
        Matcher.for_exclude(policy.exclude),
        PathVerdict(0, "match"),
    )
    for depth, name in enumerate(parts, start=1):
        if is_reserved(name) or exclude.test(name):
            return PathVerdict(depth, RESERVED if is_reserved(name) else "exclude")
        above, can_hold = parts[: depth - 1], is_directory or depth < len(parts)
        key = _key_against(policy, above, name, can_hold, exclude, is_empty) if match.test(name) else "match"
        match, exclude = match.enter(name), exclude.enter(name)
        if not (verdict := PathVerdict(depth, key, leads_on=bool(key and can_hold and match))).leads_on:
            break
    return verdict


def _key_against(
    policy: TreePolicy, above: tuple[str, ...], name: str, is_directory: bool, exclude: Matcher, is_empty: IsEmpty
) -> str | None:
    markers = policy.keep_marker.among([name]) if policy.keep_marker.is_per_item else ()
    if key := next((key for key, refuses in _refusing_tests(policy, exclude, markers).items() if refuses(name)), None):
        return key
    if policy.name_format and not parse_name(policy, above, name):
        return "name_format"
    has_type = policy.type in _WITH_DIRECTORIES if is_directory else policy.type not in _NO_FILES
    return None if has_type and (policy.type != "empty_dir" or is_empty(above, name)) else "type"


def is_companion(name: str, policy: TreePolicy) -> bool:
    """Whether a name has the form of a companion's, with or without its item."""
    return bool(policy.companions and _companion_test(policy.companions)(name))


@cache
def _companion_test(forms: tuple[tuple[str, str], ...]) -> Callable[[str], object]:
    return re.compile("|".join(f"{re.escape(before)}.+{re.escape(after)}" for before, after in forms), re.S).fullmatch


def _items_of(name: str, policy: TreePolicy) -> Iterator[str]:
    """Yields the names whose companion a name would be."""
    for before, after in policy.companions:
        if len(name) > len(before + after) and name.startswith(before) and name.endswith(after):
            yield name[len(before) : len(name) - len(after)]


def item_depth(
    policy: TreePolicy,
    parts: tuple[str, ...],
    is_directory: bool,
    is_empty: IsEmpty = lambda above, name: False,
) -> int:
    """Returns how many components of a path name an item, whatever its size and owner, or 0 if none do."""
    verdict = verdict_on(policy, parts, is_directory, is_empty)
    return 0 if verdict.key else verdict.depth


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


def _orphans_among(
    names: set[str], policy: TreePolicy, parts: tuple[str, ...], match: Matcher, exclude: Matcher
) -> Iterator[str]:
    """Yields those names in a directory whose item, if it were there, would be selected by its name."""

    def is_wanted(item: str) -> bool:
        is_matched = match.test(item) and not exclude.test(item)
        return bool(is_matched and (not policy.name_format or parse_name(policy, parts, item)))

    accompanied = {before + name + after for before, after in policy.companions for name in names}
    endings = tuple(after for _, after in policy.companions)
    for name in names - accompanied:
        if name.endswith(endings) and any(map(is_wanted, _items_of(name, policy))) and not exclude.test(name):
            yield name


def nearly_excluded(exclude: Sequence[Pattern], parts: Sequence[str], names: list[str]) -> list[str]:
    """Returns those of some excluded names in a directory that no pattern matches as it is written."""
    if not names:
        return []
    test = reduce(Matcher.enter, parts, Matcher.for_exclude(exclude, loose=False)).test
    return [name for name in names if not test(name)]


def left_out_unasked(
    paths: Iterable[str], root: str, policy: TreePolicy, others: Sequence[tuple[str, TreePolicy]]
) -> Iterator[str]:
    """Yields those of some paths in a root that no key leaves out on purpose, and that no other policy selects."""
    if policy.selects_by_size or policy.owner or policy.exclude_owner:
        return
    for path in islice(paths, MOST_PASSED_OVER):
        name = path.rpartition("/")[2]
        is_meant = path == policy.require_file or policy.keep_marker.among([name]) or is_companion(name, policy)
        if is_meant or name.startswith(".") or reaches(Matcher.for_exclude(policy.exclude), path):
            continue
        beneath = ((other, f"{root}/{path}".removeprefix(f"{its_root}/")) for its_root, other in others)
        if not any(
            its_path != f"{root}/{path}" and reaches(Matcher.for_match(other.patterns), its_path)
            for other, its_path in beneath
        ):
            yield path


def reaches(matcher: Matcher, path: str) -> bool:
    """Whether some patterns match a path, or a directory on the way to it."""
    for name in path.split("/"):
        if matcher.test(name):
            return True
        matcher = matcher.enter(name)
    return False
