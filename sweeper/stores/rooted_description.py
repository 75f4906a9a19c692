"""What the descriptions of all kinds with a root directory share."""

import os
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from sweeper._text import escape
from sweeper.config.globs import Matcher, Pattern, is_reserved
from sweeper.config.policy import Policy, RootedPolicy, SelectingPolicy, TreePolicy
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.linux.trace import is_within
from sweeper.stores.description import Description, NonItem, Rule
from sweeper.stores.files.unselected import judge_path
from sweeper.stores.selection.names import is_companion, reaches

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

    @property
    def selecting(self) -> SelectingPolicy:
        """The policy whose selection a scan makes."""
        raise NotImplementedError

    def may_select(self, root: str, parts: Sequence[str], is_directory: bool) -> bool:
        verdict, _ = judge_path(self.selecting, root, parts, is_directory, measure=False)
        is_spared = any(map(is_reserved, parts)) or reaches(
            Matcher.for_exclude(self.policy.exclude).for_contents(), "/".join(parts)
        )
        return not is_spared and (verdict.key in (None, "companions") or verdict.leads_on)

    def rule_against(self, root: str, parts: Sequence[str], is_directory: bool) -> str:
        if self.policy.keep_marker.among([parts[-1]]):
            return "keep_marker"
        verdict, _ = judge_path(self.selecting, root, parts, is_directory)
        return "no item inside" if verdict.leads_on else verdict.key or "type"

    def why_not_item(self, root: str, name: str) -> NonItem | None:
        if not is_within(name, root):
            return None
        parts = os.path.relpath(name, root).split("/")
        if self.policy.keep_marker.among([parts[-1]]):
            protected = self._what_marker_protects(parts[-1])
            return NonItem(f"It is a keep marker, which protects {protected}. It is not an item itself.")
        verdict, phrase = judge_path(self.selecting, root, parts, os.path.isdir(name) and not os.path.islink(name))
        if verdict.key == "exclude":
            return NonItem("The policy never counts or touches it: it is excluded.")
        if verdict.key == "action":
            return NonItem("It is compressed already, so the policy never counts or touches it.")
        if is_companion(parts[-1], self.selecting):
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


def _joined(patterns: Sequence[Pattern]) -> str:
    return ", ".join(map("/".join, patterns))
