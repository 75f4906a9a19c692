"""Follows items to where compressing and moving leave them, so that their ties still bind the other policies."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import filterfalse
from typing import NamedTuple

from sweeper.config.globs import GLOBSTAR, Matcher, Pattern
from sweeper.config.locations import PathGlob
from sweeper.config.name_format import NameFormats, parse_name_format
from sweeper.config.policy import FilesPolicy, Policy
from sweeper.config.policy.files import COMPRESSED
from sweeper.core.verbs import Verb
from sweeper.host.path_index import PathIndex
from sweeper.linux.trace import is_within

_ONLY_TIES: dict[str, object] = {"action": "delete", "review": False, "min_keep": 0, "keep_first": 0}
_ONLY_TIES |= dict.fromkeys(("move_to", "move_to_require_file", "trash", "trash_dir"))
_ONLY_TIES |= dict.fromkeys(("require_file", "active", "min_age", "min_free")) | {"missing_ok": True}


class _Place(NamedTuple):
    root: PathGlob
    moved_from: tuple[str, ...] = ()
    """The directories beneath the policy's own root that its items have lost from their paths."""


class _Move(NamedTuple):
    bases: tuple[str, ...]
    """Of a policy's roots. Resolved, as is `to`."""
    to: str

    def of(self, place: _Place) -> Iterator[_Place]:
        """Yields where it puts the items of a place that is near one of its bases."""
        (base, pattern), lost = place
        if is_within(base, source := os.path.commonpath(self.bases)):
            yield _Place(PathGlob(self.to + base.removeprefix(source.rstrip("/")), pattern), lost)
            return
        way, roots = source[len(base) :].strip("/").split("/"), Matcher.for_match([pattern] if pattern else [])
        if not pattern:
            yield _Place(PathGlob(self.to), (*lost, *way))
        for depth, name in enumerate(way, 1):
            if roots.test(name):
                yield _Place(PathGlob(self.to), (*lost, *way[depth:]))
            roots = roots.enter(name)
        yield from (_Place(PathGlob(self.to, rest), lost) for rest in sorted(roots.position))


def afterwards(policies: Mapping[str, Policy], resolve: Callable[[str], str]) -> Iterator[tuple[str, FilesPolicy]]:
    """Yields, for each policy with ties, some that select and tie its compressed or moved items. They are never run."""
    on_files = {name: policy for name, policy in policies.items() if isinstance(policy, FilesPolicy)}
    moves = [_Move((*(resolve(it.base) for it in p.root),), resolve(p.move_to)) for p in on_files.values() if p.move_to]
    by_base = PathIndex[_Move]()
    for move in moves:
        for base in move.bases:
            by_base.add(base, move)
    for name, policy in on_files.items():
        suffix = Verb.of(policy).suffix
        if (policy.set_by or policy.chain_start or policy.companions) and (moves or suffix):
            own = [_Place(glob._replace(base=resolve(glob.base))) for glob in policy.root]
            roots: dict[tuple[str, ...], list[PathGlob]] = {}
            for root, moved_from in (*(own if suffix else ()), *_reached(own, by_base)):
                roots.setdefault(moved_from, []).append(root)
            tying = policy.model_copy(update=_ONLY_TIES | (_with_both_names(policy, suffix) if suffix else {}))
            for moved_from, its in roots.items():
                if (keys := _beneath(tying, moved_from)) is not None:
                    yield name, tying.model_copy(update=keys | {"root": tuple(its)})


def _reached(places: Sequence[_Place], moves: PathIndex[_Move]) -> Iterable[_Place]:
    """Returns where one move or several can take the items of some places. No move takes an item twice."""
    found, waiting = dict[_Place, None](), [(place, frozenset[_Move]()) for place in places]
    for place, made in waiting:
        for move in filterfalse(made.__contains__, dict.fromkeys(moves.near(place.root.base))):
            for there in filterfalse(found.__contains__, move.of(place)):
                found[there] = None
                waiting.append((there, made | {move}))
    return found


def _beneath(policy: FilesPolicy, way: tuple[str, ...]) -> dict[str, object] | None:
    """Returns the keys as they read from a directory beneath the root, or None if nothing is selected there."""
    if not way:
        return {}
    match = reduce(Matcher.enter, way, Matcher.for_match(policy.patterns))
    if not match or (exclude := Matcher.for_exclude(policy.exclude).along(way, item_depth=0)) is None:
        return None
    starts = reduce(Matcher.enter, way, Matcher.for_any_depth(policy.chain_start))
    keys = {"match": match.position, "exclude": exclude.as_excludes(), "chain_start": starts.position}
    return {key: tuple(sorted(patterns)) for key, patterns in keys.items()} | {"moved_from": way}


def _with_both_names(policy: FilesPolicy, suffix: str) -> dict[str, object]:
    """Returns the keys that fit a name both with and without a suffix, since a chain can have members of each kind."""

    def both(patterns: Iterable[Pattern]) -> tuple[Pattern, ...]:
        pairs = ((each, each if each[-1] == GLOBSTAR else (*each[:-1], each[-1] + suffix)) for each in patterns)
        return tuple(dict.fromkeys(each for pair in pairs for each in pair))

    never_items = tuple((f"*{each}",) for each in COMPRESSED if each != suffix)
    names = policy.name_format
    return {
        "match": both(policy.patterns),
        "exclude": both(policy.exclude) + never_items,
        "chain_start": both(policy.chain_start),
        "name_format": names
        and NameFormats((*(parse_name_format(each.text + suffix) for each in names.formats), *names.formats)),
        "valid_min_size": policy.valid_min_size if policy.chain_start else None,  # it only tells where chains start
        "compressed_suffix": suffix,
    }
