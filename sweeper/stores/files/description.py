"""Describes a `paths` policy to the views."""

import os
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from sweeper._text import escape
from sweeper.config.globs import Matcher, Pattern
from sweeper.config.policy import PathsPolicy, SelectingPolicy
from sweeper.config.policy.files import is_compressed
from sweeper.config.units import size_as_written
from sweeper.stores.description import NonItem, Rule
from sweeper.stores.files.unselected import why_filtered_out
from sweeper.stores.rooted_description import RootedDescription, TreeDescription, matches
from sweeper.stores.selection.names import parse_name

_S = TypeVar("_S", bound=SelectingPolicy, covariant=True)
_P = TypeVar("_P", bound=PathsPolicy, covariant=True)


class SelectionDescription(TreeDescription[_S]):
    """Says what the keys select that files and buckets share."""

    def selection_rules(self) -> Iterator[Rule]:
        policy = self.policy
        yield from super().selection_rules()
        if policy.type != "any":
            yield "Type", policy.type
        yield from ((key.replace("_", " ").capitalize(), value) for key, value in self._filters())
        if policy.name_format:
            yield "Name format", policy.name_format.text
        if policy.clocks != ("mtime",):
            yield "Age from", " or ".join(policy.clocks) + ", whichever is newest" * (len(policy.clocks) > 1)
        if policy.companions:
            yield "Companions", ", ".join(f"{before}{{name}}{after}" for before, after in policy.companions)
        valid = [f"it holds {policy.valid_marker}"] if policy.valid_marker else []
        valid += [f"it has at least {size_as_written(policy.valid_min_size)}"] if policy.valid_min_size else []
        if valid:
            yield "Valid if", " and ".join(valid)

    def selection_key(self) -> Hashable:
        return super().selection_key(), self.policy.action == "compress", *self._selecting_keys()

    def _patterns(self) -> Sequence[Pattern]:
        return self.policy.patterns

    def _accepts(self, parts: Sequence[str], is_directory: bool) -> bool:
        policy = self.policy
        has_type = policy.type == "any" or policy.type.endswith("dir") == is_directory
        has_type &= not (policy.action == "compress" and is_compressed(parts[-1]))
        return has_type and (not policy.name_format or bool(parse_name(policy, tuple(parts[:-1]), parts[-1])))

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        found = super().why_not_item(root, name)
        parts, match = os.path.relpath(name, root).split("/"), Matcher.for_match(self.policy.patterns)
        for depth in range(1, len(parts) + 1) if found and not self._is_excluded(parts) else ():
            path = os.path.join(root, *parts[:depth])
            # The scan enters a directory that is not empty, and any under a type that selects none.
            is_judged = depth == len(parts) or self.policy.type in ("any", "dir")
            is_judged &= not self._is_named_like_companion(parts[depth - 1])
            if found and is_judged and matches(match, parts[:depth]) and (why := why_filtered_out(self.policy, path)):
                subject = "It" if depth == len(parts) else f"It lies in {escape(path)}, which"
                return NonItem(f"{subject} {escape(why.phrase)}. {found.sentence}")
        return found

    def _filter_against(self, path: str, measure: bool) -> str | None:
        if self._is_named_like_companion(os.path.basename(path)):
            return None
        return why.key if (why := why_filtered_out(self.policy, path, measure)) else None

    def _is_named_like_companion(self, name: str) -> bool:
        return any(name.startswith(before) and name.endswith(after) for before, after in self.policy.companions)

    def _filters(self) -> Iterator[tuple[str, str]]:
        for key in ("larger_than", "smaller_than"):
            if (size := getattr(self.policy, key)) is not None:
                yield key, size_as_written(size)
        for key in ("owner", "exclude_owner"):
            if users := getattr(self.policy, key):
                yield key, ", ".join(user.text for user in users)

    def _rule_against_match(self, parts: Sequence[str], is_directory: bool) -> str:
        policy, name = self.policy, parts[-1]
        if self._is_named_like_companion(name):
            return "companions"
        if policy.name_format and not parse_name(policy, tuple(parts[:-1]), name):
            return "name_format"
        return "action" if policy.action == "compress" and is_compressed(name) else "type"

    def _why_not_item(self, parts: list[str]) -> NonItem:
        name = parts[-1]
        if self.policy.action == "compress" and is_compressed(name):
            return NonItem("It is compressed already, so the policy never counts or touches it.")
        if self._is_named_like_companion(name) and not self._is_excluded(parts):
            return NonItem("It is named like a companion, but belongs to no one item, so it is left alone.")
        return super()._why_not_item(parts)

    def _selecting_keys(self) -> Iterator[str]:
        policy = self.policy
        if policy.match or not policy.name_format:
            yield from super()._selecting_keys()
        if policy.name_format:
            yield f"name_format = {policy.name_format.text}"
        if policy.type != "any":
            yield f"type = {policy.type}"
        yield from map(" = ".join, self._filters())


class PathsDescription(SelectionDescription[_P], RootedDescription[_P]):
    def guard_rules(self) -> Iterator[Rule]:
        yield from super().guard_rules()
        if self.policy.keep_marker_scope == "owner":
            yield "Keep markers", "keep only their owner's items, except root's"

    def _what_marker_protects(self, name: str) -> str:
        if self.policy.keep_marker_scope == "owner":
            return "its owner's items in its directory, or all of them if it is root's"
        return super()._what_marker_protects(name)

    def session_policy(self) -> PathsPolicy:
        return self.policy


DESCRIPTION = PathsDescription
