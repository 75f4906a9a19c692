"""What the descriptions of all kinds with a root directory share."""

import os
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import TypeVar

from sweeper._text import escape
from sweeper.config.globs import Matcher, Pattern, is_reserved
from sweeper.config.policy import Policy, RootedPolicy, TreePolicy
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.trace import is_within
from sweeper.stores.description import Description, NonItem, Rule

_T = TypeVar("_T", bound=TreePolicy, covariant=True)
_P = TypeVar("_P", bound=RootedPolicy, covariant=True)


class TreeDescription(Description[_T]):
    """Says which names beneath a root `match` and `exclude` select."""

    def selection_rules(self) -> Iterator[Rule]:
        for label, patterns in (("Match", self.policy.match), ("Exclude", self.policy.exclude)):
            if patterns:
                yield label, _joined(patterns)

    def selection_key(self) -> Hashable:
        return self.policy.match, self.policy.exclude

    def may_select(self, root: str, parts: Sequence[str], is_directory: bool) -> bool:
        if self._is_excluded([*parts], at_any_depth=False) or any(map(is_reserved, parts)):
            return False
        matcher = Matcher.for_match(self._patterns())
        for depth, name in enumerate(parts, 1):
            if self._is_excluded([*parts[:depth]]):
                return False
            if matcher.test(name) and self._accepts(parts[:depth], is_directory or depth < len(parts)):
                key = self._filter_against(os.path.join(root, *parts[:depth]), measure=False)
                if key != "type":  # a directory that is not empty is entered
                    return key is None
            matcher = matcher.enter(name)
        return is_directory and bool(matcher)

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        if self.policy.keep_marker.among([parts[-1]]):
            return "keep_marker"
        if is_reserved(parts[-1]):
            return "a reserved name"
        if self._is_excluded([*parts]):
            return "exclude"
        matcher = reduce(Matcher.enter, parts[:-1], Matcher.for_match(self._patterns()))
        is_match = matcher.test(parts[-1]) and self._accepts(parts, is_directory)
        key = self._filter_against(os.path.join(root, *parts), measure=True) if is_match else None
        if is_directory and matcher.enter(parts[-1]) and key in (None, "type"):
            return "no item inside"
        if key:
            return key
        return self._rule_against_match(parts, is_directory) if matcher.test(parts[-1]) else "match"

    def _rule_against_match(self, parts: Sequence[str], is_directory: bool) -> str:
        """Returns what leaves out an entry that the patterns match."""
        return "match"

    def _filter_against(self, path: str, measure: bool) -> str | None:
        """Returns the key that leaves an entry out for its size, owner or contents. `measure` allows reading a tree."""
        return None

    def _patterns(self) -> Sequence[Pattern]:
        return self.policy.match or [("*",)]

    def _accepts(self, parts: Sequence[str], is_directory: bool) -> bool:
        """Whether an entry that the patterns match passes the kind's other tests of name and type."""
        return True

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        return self._why_not_item(os.path.relpath(name, root).split("/")) if is_within(name, root) else None

    def _why_not_item(self, parts: list[str]) -> NonItem:
        """`parts` is a path relative to its root."""
        marker, name = self.policy.keep_marker, parts[-1]
        if marker.among([name]):
            protected = self._what_marker_protects(name)
            return NonItem(f"It is a keep marker, which protects {protected}. It is not an item itself.")
        if self._is_excluded(parts):
            return NonItem("The policy never counts or touches it: it is excluded.")
        hint = "; only a pattern that starts with a dot selects a dot-name" * any(part[0] == "." for part in parts)
        keys = escape(" and ".join(self._selecting_keys()))
        return NonItem(f"The policy never counts or touches it: it selects only {keys}{hint}.")

    def _what_marker_protects(self, name: str) -> str:
        return " and ".join(map(escape, self.policy.keep_marker.by_item([name]))) or "everything in its directory"

    def _selecting_keys(self) -> Iterator[str]:
        yield f"match = {_joined(self.policy.match or [('*',)])}"

    def _is_excluded(self, parts: list[str], at_any_depth: bool = True) -> bool:
        exclude = Matcher.for_exclude(self.policy.exclude)
        exclude = exclude if at_any_depth else exclude.for_contents()
        return any(matches(exclude, parts[:depth]) for depth in range(1, len(parts) + 1))


class RootedDescription(TreeDescription[_P]):
    """Adds what a root on this host has."""

    def guard_rules(self) -> Iterator[Rule]:
        if self.policy.current:
            yield "Current link", ", ".join(self.policy.current)
        if self.policy.keep_links:
            yield "Kept links", ", ".join(self.policy.keep_links)
        if self.policy.active:
            yield "Active query", f"in {self.policy.active.database}"

    def named_paths(self) -> Sequence[str]:
        return (*self.policy.sources, *self.policy.current, *self.policy.keep_links)

    def required_paths(self) -> Sequence[str]:
        roots = () if self.policy.missing_ok else (glob.base for glob in self.policy.root)
        return (*self.policy.databases, *roots)

    def may_cover_paths(self, paths: Sequence[str]) -> bool:
        return any(is_within(path, root) or is_within(root, path) for root in self._roots() for path in paths)

    def for_measuring(self) -> Policy:
        return (
            super()
            .for_measuring()
            .model_copy(update={"require_in_use_check": False, "active": None, "current": (), "keep_links": ()})
        )

    def _roots(self) -> list[str]:
        roots = [glob.base for glob in self.policy.root]
        for glob in self.policy.root:
            try:
                roots += expand(glob, [])  # a match may be a link that leads elsewhere
            except GlobLimitError:  # planning will say so
                continue
        return list(map(os.path.realpath, roots))


def matches(matcher: Matcher, parts: Sequence[str]) -> bool:
    """Whether a path, given relative to its root, matches."""
    for part in parts[:-1]:
        matcher = matcher.enter(part)
    return bool(matcher.test(parts[-1]))


def _joined(patterns: Sequence[Pattern]) -> str:
    return ", ".join(map("/".join, patterns))
