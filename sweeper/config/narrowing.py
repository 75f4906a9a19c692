"""Tells which of two policies has the narrower selection.

Only the config counts. If today's files did, the arrival of one could hand all the others to another policy.
"""

import re
from collections.abc import Sequence
from functools import cache

from sweeper.config.globs import GLOBSTAR, Pattern, escape, name_test
from sweeper.config.name_tokens import CODES, is_free, tokenize
from sweeper.config.policy import LogfilePolicy, Policy, RowsPolicy, SelectingPolicy

_GLOB_TOKEN = re.compile(r"\\.|\[[^]]+\]|.", re.S)
_DIRECTIVES = 0xF0000
"""In a glob, a directive such as %Y is the private-use character at this offset from its letter."""
_SPELLINGS = {chr(_DIRECTIVES + ord(token[-1])): code.expression for token, code in CODES.items() if "-" not in token}
"""%-d shares its character with %d, so that stands only for what both select."""
_SUBTYPES = {"dir": "empty_dir", "symlink": "dangling"}


def is_narrower(one: Policy, one_root: str, other: Policy, other_root: str) -> bool:
    """Whether the first policy selects strictly less than the second, each seen from one resolved root.

    Names, sizes, owners and `where` come first. `type`, `exclude` and further roots only break a tie.
    """
    if not selects_within(one, one_root, other, other_root):
        return False
    if not selects_within(other, other_root, one, one_root):
        return True
    return _details_within(one, other) and not _details_within(other, one)


def selects_within(one: Policy, one_root: str, other: Policy, other_root: str, parts: bool = False) -> bool:
    """Whether the second policy selects all that the first does. With `parts`, what lies in its items counts too."""
    if isinstance(one, RowsPolicy) or isinstance(other, RowsPolicy):
        return _conditions(other) <= _conditions(one)
    inner, tail = _name_filters(one, one_root), (GLOBSTAR,) if parts else ()
    return _filters_within(one, other) and all(
        any(_all_within(each, [(*pattern, *tail) for pattern in wider]) for each in inner)
        for wider in _name_filters(other, other_root)
    )


def as_paths(policy: Policy) -> SelectingPolicy | None:
    """Returns the keys by which a policy selects names, if it has them all."""
    return policy if isinstance(policy, SelectingPolicy) else None


def _conditions(policy: Policy) -> set[str]:
    """Returns the parts of `where` that must all hold. One that is not a plain AND of such parts stays whole."""
    if not isinstance(policy, RowsPolicy) or not policy.where:
        return set()
    if re.search(r"(?i)\b(or|between|case|select)\b|--|/\*", policy.where):
        return {policy.where.strip()}
    parts = {part.strip() for part in re.split(r"(?i)\sand\s", policy.where)}
    is_plain = all(part.count("(") == part.count(")") and part.count("'") % 2 == 0 for part in parts)
    return parts if is_plain else {policy.where.strip()}


def _name_filters(policy: Policy, root: str) -> list[list[Pattern]]:
    """Returns lists of absolute patterns. An item matches one pattern of each list."""
    top = tuple(map(escape, root.split("/")))
    if isinstance(policy, LogfilePolicy):
        return [[(*top, *each[:-1], f"{each[-1]}.*.gz") for each in policy.match]]
    keys = as_paths(policy)
    assert keys
    matches = [(*top, *each, "*") if each[-1] == GLOBSTAR else (*top, *each) for each in keys.patterns]
    if not keys.name_format:
        return [matches]
    formats = [tuple(map(_format_as_glob, each.text.split("/"))) for each in keys.name_format.formats]
    if keys.name_format.depth > 1:
        return [matches, [(*top, *each) for each in formats]]
    return [matches, [(*pattern[:-1], *each) for pattern in matches for each in formats]]


def _format_as_glob(component: str) -> str:
    """A directive is no wildcard: only * or the same directive selects all that it does, and it selects no *."""
    return "".join(
        chr(_DIRECTIVES + ord(token[-1])) if token in CODES else "*" if is_free(token) else escape(token[0])
        for token in tokenize(component)
    )


def _filters_within(one: Policy, other: Policy) -> bool:
    inner, outer = as_paths(one), as_paths(other)
    if not outer:
        return True
    if not inner:
        return not (outer.selects_by_size or outer.owner)
    is_larger = outer.larger_than is None or (inner.larger_than is not None and inner.larger_than >= outer.larger_than)
    is_smaller = not outer.smaller_than or bool(inner.smaller_than and inner.smaller_than <= outer.smaller_than)
    return is_larger and is_smaller and (not outer.owner or bool(inner.owner and {*inner.owner} <= {*outer.owner}))


def _details_within(one: Policy, other: Policy) -> bool:
    inner, outer = as_paths(one), as_paths(other)
    if not inner or not outer:
        return True
    roots, wider_roots = ([tuple(source.split("/")) for source in each.sources] for each in (one, other))
    return (
        (outer.type in ("any", inner.type) or _SUBTYPES.get(outer.type) == inner.type)
        and {*outer.exclude} <= {*inner.exclude}
        and {*outer.exclude_owner} <= {*inner.exclude_owner}
        and (not outer.name_format or bool(inner.name_format))
        # Roots that are spelt through different links cannot be compared.
        and (_all_within(roots, wider_roots) or not _all_within(wider_roots, roots))
    )


def _all_within(patterns: Sequence[Pattern], wider: Sequence[Pattern]) -> bool:
    return all(any(_path_within(pattern, each) for each in wider) for pattern in patterns)


@cache
def _path_within(pattern: Pattern, wider: Pattern) -> bool:
    if wider[:1] == (GLOBSTAR,):
        return any(_path_within(pattern[skipped:], wider[1:]) for skipped in range(len(pattern) + 1))
    if not pattern or not wider:
        return pattern == wider
    return pattern[0] != GLOBSTAR and _name_within(pattern[0], wider[0]) and _path_within(pattern[1:], wider[1:])


def _name_within(component: str, wider: str) -> bool:
    """Matches one glob against another, whose wildcards only a wildcard that is as wide can stand for."""
    tokens = _GLOB_TOKEN.findall(component)
    reached = {0}
    for wanted in _GLOB_TOKEN.findall(wider):
        if wanted == "*":
            reached = set(range(min(reached), len(tokens) + 1))
        elif not (reached := {at + length for at in reached for length in _lengths_within(tokens[at:], wanted)}):
            return False
    return len(tokens) in reached


def _lengths_within(tokens: Sequence[str], wider: str) -> list[int]:
    """Returns how many of the first tokens one token can stand for. A directive covers a date that is spelt out."""
    if tokens and _token_within(tokens[0], wider):
        return [1]
    lengths = range(1, len(tokens) + 1) if wider in _SPELLINGS else ()
    return [length for length in lengths if re.fullmatch(_SPELLINGS[wider], "".join(tokens[:length]))]


def _token_within(token: str, wider: str) -> bool:
    if ord(token[-1]) >= _DIRECTIVES:
        return token == wider
    if token == wider or (wider == "?" and token != "*"):
        return True
    is_literal = token not in ("*", "?") and not token.startswith("[")
    return is_literal and bool(name_test((wider,), True)(token[-1]))
