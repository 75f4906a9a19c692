"""Follows items to where compressing and moving leave them, so that their ties still bind the other policies."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.locations import PathGlob
from sweeper.config.name_format import NameFormats, parse_name_format
from sweeper.config.policy import FilesPolicy, Policy
from sweeper.config.policy.files import COMPRESSED
from sweeper.core.verbs import Verb
from sweeper.linux.trace import is_within

_ONLY_TIES: dict[str, object] = {"action": "delete", "review": False, "min_keep": 0, "keep_first": 0}
_ONLY_TIES |= dict.fromkeys(("move_to", "move_to_require_file", "trash", "trash_dir"))
_ONLY_TIES |= dict.fromkeys(("require_file", "active", "min_age", "min_free"))


class _Move(NamedTuple):
    bases: Sequence[str]
    """Of a policy's roots. Resolved, as is `to`."""
    to: str

    def of(self, root: PathGlob) -> PathGlob | None:
        """Returns where it puts the items of a root, or None if that lies in none of its own."""
        if not any(is_within(root.base, base) for base in self.bases):
            return None
        return root._replace(base=self.to + root.base.removeprefix(os.path.commonpath(self.bases).rstrip("/")))


def afterwards(policies: Mapping[str, Policy], resolve: Callable[[str], str]) -> Iterator[tuple[str, FilesPolicy]]:
    """Yields, for each policy with ties, one that selects and ties its compressed or moved items. It is never run."""
    on_files = {name: policy for name, policy in policies.items() if isinstance(policy, FilesPolicy)}
    moves = [_Move([resolve(it.base) for it in p.root], resolve(p.move_to)) for p in on_files.values() if p.move_to]
    for name, policy in on_files.items():
        suffix = Verb.of(policy).suffix
        if (policy.set_by or policy.chain_start or policy.companions) and (moves or suffix):
            own = [glob._replace(base=resolve(glob.base)) for glob in policy.root]
            roots = _reached(own, moves)
            keys = _with_both_names(policy, suffix) | {"root": (*own, *roots)} if suffix else {"root": roots}
            yield name, policy.model_copy(update=_ONLY_TIES | keys | {"missing_ok": True})


def _reached(roots: Sequence[PathGlob], moves: Sequence[_Move]) -> tuple[PathGlob, ...]:
    """Returns where one move or several can take the items of some roots. No move takes an item twice."""
    found, waiting = dict[PathGlob, None](), [(root, moves) for root in roots]
    for root, left in waiting:
        for move in left:
            if (there := move.of(root)) and there not in found:
                found[there] = None
                waiting.append((there, [each for each in left if each is not move]))
    return tuple(found)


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
        "valid_min_size": None,  # a sound backup can shrink to any size
    }
