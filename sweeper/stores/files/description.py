"""Describes a `paths` policy to the views."""

from collections.abc import Hashable, Iterator
from typing import TypeVar

from sweeper.config.policy import PathsPolicy, SelectingPolicy
from sweeper.config.units import size_as_written
from sweeper.core.verbs import Verb
from sweeper.stores.description import Rule
from sweeper.stores.rooted_description import RootedDescription, TreeDescription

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
        return super().selection_key(), Verb.of(self.policy).is_in_place, *self._selecting_keys()

    @property
    def selecting(self) -> SelectingPolicy:
        return self.policy

    def _filters(self) -> Iterator[tuple[str, str]]:
        for key in ("larger_than", "smaller_than"):
            if (size := getattr(self.policy, key)) is not None:
                yield key, size_as_written(size)
        for key in ("owner", "exclude_owner"):
            if users := getattr(self.policy, key):
                yield key, ", ".join(user.text for user in users)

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
