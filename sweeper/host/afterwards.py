"""Follows a policy's items to where its action leaves them, so that their ties still bind the other policies."""

import os
from collections.abc import Callable, Iterable

from sweeper.config.globs import GLOBSTAR, Pattern
from sweeper.config.locations import PathGlob
from sweeper.config.name_format import NameFormats, parse_name_format
from sweeper.config.policy import FilesPolicy, Policy
from sweeper.config.policy.files import COMPRESSED
from sweeper.core.verbs import Verb

_ONLY_TIES: dict[str, object] = {"action": "delete", "review": False, "min_keep": 0, "keep_first": 0}
_ONLY_TIES |= dict.fromkeys(("move_to", "move_to_require_file", "require_file", "active", "min_age", "min_free"))


def afterwards(policy: Policy, resolve: Callable[[str], str]) -> FilesPolicy | None:
    """Returns a policy that selects and ties what this one has compressed or moved. It is never run.

    None if there is nothing to follow. `resolve` resolves a directory's path.
    """
    verb = Verb.of(policy)
    if not (isinstance(policy, FilesPolicy) and verb.keeps_data):
        return None
    if not (policy.set_by or policy.chain_start or policy.companions):
        return None
    roots = [PathGlob(resolve(glob.base), glob.pattern) for glob in policy.root]
    if policy.move_to:
        top, shared = resolve(policy.move_to), os.path.commonpath([glob.base for glob in roots]).rstrip("/")
        roots = [glob._replace(base=top + glob.base[len(shared) :]) for glob in roots]
    renamed = _with_both_names(policy, verb.suffix) if verb.suffix else {}
    return policy.model_copy(update={**_ONLY_TIES, **renamed, "root": tuple(roots), "missing_ok": True})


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
