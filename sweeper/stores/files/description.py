"""Describes to the views the policies that have a root: what they select, and why a path is not an item."""

import os
import stat
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from sweeper._text import escape, human_size
from sweeper.config.globs import Matcher, Pattern, is_reserved
from sweeper.config.policy import PathsPolicy, Policy, RootedPolicy, SelectingPolicy, TreePolicy
from sweeper.config.units import size_as_written
from sweeper.core.verbs import Verb
from sweeper.linux.expand import expand_all
from sweeper.linux.stopping import Stop
from sweeper.linux.trace import is_within
from sweeper.linux.tree import read_tree_at
from sweeper.linux.users import user_name
from sweeper.stores.description import Description, NonItem, Rule
from sweeper.stores.files.filters import EmptyTrees, Filter
from sweeper.stores.selection.names import PathVerdict, is_companion, reaches, verdict_on

_T = TypeVar("_T", bound=TreePolicy, covariant=True)
_R = TypeVar("_R", bound=RootedPolicy, covariant=True)
_S = TypeVar("_S", bound=SelectingPolicy, covariant=True)
_P = TypeVar("_P", bound=PathsPolicy, covariant=True)


class TreeDescription(Description[_T]):
    """Says which names beneath a root `match` and `exclude` select."""

    def selection_rules(self) -> Iterator[Rule]:
        for label, patterns in (("Match", self.policy.match), ("Exclude", self.policy.exclude)):
            if patterns:
                yield label, _joined(patterns)

    def selection_key(self) -> Hashable:
        return self.policy.match, self.policy.exclude

    def may_select(self, root: str, parts: Sequence[str], is_directory: bool) -> bool:
        verdict, _ = _judge_path(self.policy, root, parts, is_directory, measure=False)
        is_spared = any(map(is_reserved, parts)) or reaches(
            Matcher.for_exclude(self.policy.exclude).for_contents(), "/".join(parts)
        )
        return not is_spared and (verdict.key in (None, "companions") or verdict.leads_on)

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        if self.policy.keep_marker.among([parts[-1]]):
            return "keep_marker"
        verdict, _ = _judge_path(self.policy, root, parts, is_directory)
        return "no item inside" if verdict.leads_on else verdict.key or "type"

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        if not is_within(name, root):
            return None
        parts = os.path.relpath(name, root).split("/")
        if self.policy.keep_marker.among([parts[-1]]):
            protected = self._what_marker_protects(parts[-1])
            return NonItem(f"It is a keep marker, which protects {protected}. It is not an item itself.")
        verdict, phrase = _judge_path(self.policy, root, parts, os.path.isdir(name) and not os.path.islink(name))
        if verdict.key == "exclude":
            return NonItem("The policy never counts or touches it: it is excluded.")
        if verdict.key == "action":
            return NonItem("It is compressed already, so the policy never counts or touches it.")
        if is_companion(parts[-1], self.policy):
            return NonItem("It is named like a companion, but belongs to no one item, so it is left alone.")
        hint = "; only a pattern that starts with a dot selects a dot-name" if "/." in "/" + "/".join(parts) else ""
        keys = escape(" and ".join(self._selecting_keys()))
        sentence = f"The policy never counts or touches it: it selects only {keys}{hint}."
        if not phrase:
            return NonItem(sentence)
        refused = os.path.join(root, *parts[: verdict.depth])
        subject = "It" if verdict.depth == len(parts) else f"It lies in {escape(refused)}, which"
        return NonItem(f"{subject} {escape(phrase)}. {sentence}")

    def _what_marker_protects(self, name: str) -> str:
        return " and ".join(map(escape, self.policy.keep_marker.by_item([name]))) or "everything in its directory"

    def _selecting_keys(self) -> Iterator[str]:
        yield f"match = {_joined(self.policy.match or [('*',)])}"


class RootedDescription(TreeDescription[_R]):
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
        unguarded = {"require_in_use_check": False, "active": None, "current": (), "keep_links": ()}
        return super().for_measuring().model_copy(update=unguarded)

    def _roots(self) -> list[str]:
        matches = expand_all(self.policy.root)  # a match may be a link that leads elsewhere
        return list(map(os.path.realpath, (*(glob.base for glob in self.policy.root), *matches)))


def _joined(patterns: Sequence[Pattern]) -> str:
    return ", ".join(map("/".join, patterns))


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
            yield "Age from", " or ".join(policy.clocks) + (", whichever is newest" if policy.clocks[1:] else "")
        if policy.companions:
            yield "Companions", ", ".join(f"{before}{{name}}{after}" for before, after in policy.companions)
        valid = [f"it holds {policy.valid_marker}"] if policy.valid_marker else []
        valid += [f"it has at least {size_as_written(policy.valid_min_size)}"] if policy.valid_min_size else []
        if valid:
            yield "Valid if", " and ".join(valid)

    def selection_key(self) -> Hashable:
        return super().selection_key(), Verb.of(self.policy).is_in_place, *self._selecting_keys()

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


def _judge_path(
    policy: TreePolicy, root: str, parts: Sequence[str], is_directory: bool, measure: bool = True
) -> tuple[PathVerdict, str | None]:
    """Returns the verdict, and a phrase if it is not the name's fault. Without `measure`, a tree of any size passes."""

    verdict = verdict_on(policy, tuple(parts), is_directory, partial(EmptyTrees(Stop()).is_empty_in, root))
    path = os.path.join(root, *parts[: verdict.depth])
    if verdict.key == "type" and policy.type == "empty_dir" and os.path.isdir(path) and not os.path.islink(path):
        return verdict, "is not empty"
    if verdict.key is None and (why := _why_filtered_out(policy, path, measure)):
        return verdict._replace(key=why[0]), why[1]
    return verdict, None


def _why_filtered_out(policy: TreePolicy, path: str, measure: bool) -> tuple[str, str] | None:
    """Returns the key and a phrase such as "belongs to alice", or None if the entry passes or cannot be read."""
    wanted = Filter(policy)
    try:
        status = os.lstat(path)
        is_directory = stat.S_ISDIR(status.st_mode)
        if not wanted.takes_owner(status.st_uid):
            is_excluded = any(user.uid == status.st_uid for user in policy.exclude_owner)
            return "exclude_owner" if is_excluded else "owner", f"belongs to {user_name(status.st_uid)}"
        if not wanted.by_size or (is_directory and not measure):
            return None
        size = read_tree_at(path, Stop()).size if is_directory else status.st_size
    except OSError:
        return None
    if wanted.takes_size(size):
        return None
    key = "smaller_than" if policy.smaller_than and size >= policy.smaller_than else "larger_than"
    exact = f" ({size:,} bytes)" if size >= 1024 else ""
    return key, f"has {human_size(size)}{exact}"


DESCRIPTION = PathsDescription
