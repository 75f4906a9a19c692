"""What the names in a root give reason to report: rejected ones, orphans, near misses and chains out of order."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import partial, reduce
from operator import itemgetter

from sweeper._dataclass import dataclass
from sweeper._text import escape, plural
from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import KeepMarker
from sweeper.config.name_format import NameFormats
from sweeper.config.policy import TreePolicy
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.problem import Problem
from sweeper.core.rules.producers import group_by_shape
from sweeper.core.veto import Cause, Veto, uncounted
from sweeper.stores.selection.classify import FieldValues
from sweeper.stores.selection.names import reaches, read_paths

SAMPLE = 500
_OUT_OF_PLACE = Veto("chain", "a keep marker hides which chain a directory is in")
_FAULT = "only if letter case and Unicode form are ignored"
_EXACT = 'If the difference is meant, put a letter of the name in brackets, as in "[k]eep"'


@dataclass
class RejectedNames:
    """The entries that `match` selects and `name_format` rejects: one slip in a format and nothing is cleaned."""

    count: int = 0
    example: str | None = None
    """The last in name order, which for dated names is the newest."""
    newest: list[tuple[str, float]] = field(default_factory=list)
    """Some names with their mtimes, as evidence for the doubts."""

    def add(self, count: int, sample: Sequence[tuple[str, float]]) -> None:
        """`sample` includes the last name."""
        self.count += count
        self.example = max(filter(None, (self.example, *(name for name, _ in sample))), default=None)
        self.newest += sample
        if len(self.newest) > 2 * SAMPLE:
            self.newest = sorted(self.newest, key=itemgetter(1, 0))[-SAMPLE:]

    def merge(self, more: "RejectedNames") -> None:
        self.add(more.count, more.newest)
        self.example = max(filter(None, (self.example, more.example)), default=None)

    def report(self, name_format: NameFormats, inventory: Inventory, result: ScanResult) -> None:
        """Adds a problem if every entry of a root is rejected, and a note if only some are."""
        if self.example is None:
            return
        inventory.items.rejected = sorted(self.newest)
        where, entries = escape(inventory.root), f"{self.count} {'entry' if self.count == 1 else 'entries'}"
        example = escape(f'"{self.example}" stops matching {name_format.mismatch(self.example)}')
        if len(inventory):
            result.notes.append(f"name_format rejects {entries} in {where}, which it leaves alone: {example}")
        else:
            message = f"name_format rejects every entry in {where} ({entries}), so nothing is cleaned: {example}"
            result.problems.append(Problem("nothing-selected", message))


@dataclass
class NameFindings:
    """About one root."""

    fields: FieldValues = field(default_factory=FieldValues)
    rejected: RejectedNames = field(default_factory=RejectedNames)
    orphans: list[str] = field(default_factory=list)
    """The companions whose item is gone. No run deletes them, so they would pile up unseen."""
    near_misses: list[str] = field(default_factory=list)
    """The paths, from the root, that are not selected because `exclude` nearly matches them."""

    def merge(self, more: "NameFindings") -> None:
        self.orphans += more.orphans
        self.near_misses += more.near_misses
        self.fields.merge(more.fields)
        self.rejected.merge(more.rejected)

    def finish(self, policy: TreePolicy, inventory: Inventory, result: ScanResult) -> None:
        """Gives an inventory what follows from its names, and adds it to the result with the findings."""
        inventory.has_item_markers, inventory.orphans = policy.keep_marker.is_per_item, self.orphans
        inventory.items.own_mtime = partial(_own_mtime, inventory)
        if policy.name_format:
            inventory.items.read_paths = partial(read_paths, policy)
        group_by_shape(inventory.items, policy)
        _veto_if_out_of_order(policy, inventory, result)
        result.inventories.append(inventory)
        result.warnings += self.fields.warnings(policy.group_by)
        result.problems += _near_miss_problems(policy, inventory, self.near_misses)
        if self.orphans:
            result.notes.append(_orphans_note(self.orphans, inventory.root))
        if policy.name_format:
            self.rejected.report(policy.name_format, inventory, result)


def _own_mtime(inventory: Inventory, index: int) -> float:
    listing, position = inventory.locate(index)
    return listing.fingerprint(position)[0]


def _veto_if_out_of_order(policy: TreePolicy, inventory: Inventory, result: ScanResult) -> None:
    """Making a marker in a directory renews it, which would move it to the last chain and free its own."""
    keys = policy.arrangement
    if not keys or not keys.chain_start:
        return
    if keys.order_by != "own_mtime" and (keys.order_by != "time" or policy.clocks == ("name",)):
        return
    for index in sorted(uncounted(inventory.early_vetoes)):
        listing, position = inventory.locate(index)
        if listing.is_directory(position):
            inventory.add_vetoes(dict.fromkeys(range(len(inventory)), _OUT_OF_PLACE))
            message = (
                f"nothing goes in {escape(inventory.root)}, as its chains go by file times, which a keep marker may "
                f"have changed for {escape(inventory.target(index))}; date the names with name_format, or set order_by"
            )
            result.problems.append(Problem("marker-holds-all", message))
            return


def _near_miss_problems(policy: TreePolicy, inventory: Inventory, left_out: Sequence[str]) -> Iterator[Problem]:
    """Reports an `exclude` or a keep marker that keeps something only if letter case and Unicode form are ignored."""
    if paths := [*left_out, *_inside_items(policy, inventory)]:
        fault = f"exclude matches {_example(inventory, paths)} {_FAULT}"
        yield Problem("near-miss", f"{fault}. It stays; add its spelling to exclude. {_EXACT}")
    if paths := list(_markers(policy.keep_marker, inventory)):
        fault = f"{_example(inventory, paths)} is a keep marker {_FAULT}"
        fix = f'correct its name (keep_marker is "{escape(policy.keep_marker.text)}")'
        yield Problem("near-miss", f"{fault}. What it marks stays; {fix}. {_EXACT}")


def _markers(marker: KeepMarker, inventory: Inventory) -> Iterator[str]:
    """Yields the markers that are misspelt, or that misspell their item."""
    examples = {each.path: index for index, each in inventory.early_vetoes.items() if each.cause is Cause.MARKER}
    for path, index in examples.items():
        directory, _, name = path.rpartition("/")
        if marker.nearly_matches(name):
            item = inventory.target(index).removeprefix(inventory.root + "/")
            # One inside a directory is named from there.
            is_inside = inventory.directory and not os.path.lexists(f"{inventory.root}/{path}")
            yield os.path.join(os.path.dirname(item), path) if is_inside else path
        elif named := marker.by_item([name]):
            above, _, item = inventory.target(index).removeprefix(inventory.root + "/").rpartition("/")
            if above == directory and item not in named and item in marker.by_item([name, item]):
                yield path


def _inside_items(policy: TreePolicy, inventory: Inventory) -> Iterator[str]:
    """Yields the near misses for which a directory stays."""
    if not policy.exclude:
        return
    for index, veto in inventory.early_vetoes.items():
        if veto.cause is not Cause.EXCLUDED_CONTENT:
            continue
        item = inventory.target(index).removeprefix(inventory.root + "/")
        # A bucket's veto names the path from the root, and a directory's from the item.
        start = os.path.dirname(item) if inventory.directory else ""
        path = os.path.join(start, veto.path)
        is_excluded = path.startswith(item + "/") and _excludes(policy, item, path, loose=True)
        if is_excluded and not _excludes(policy, item, path, loose=False):
            yield path


def _excludes(policy: TreePolicy, item: str, path: str, loose: bool) -> bool:
    matcher = reduce(Matcher.enter, item.split("/")[:-1], Matcher.for_exclude(policy.exclude, loose)).for_contents()
    return reaches(matcher, path.split("/", item.count("/"))[-1])


def _example(inventory: Inventory, paths: Sequence[str]) -> str:
    more = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
    return escape(f"{inventory.root}/{min(paths)}") + more


def _orphans_note(paths: Sequence[str], root: str) -> str:
    more = f" and {len(paths) - 1} more (scan --all lists them)" if len(paths) > 1 else ""
    return (
        f"{plural(len(paths), 'orphaned companion')} in {escape(root)}, which no run deletes as the item is gone: "
        f"{escape(min(paths))}{more}"
    )
