"""Replaces a file by NAME.gz, unless another policy would then judge it more harshly."""

import os
from array import array
from collections.abc import Hashable, Iterator

from sweeper.config.policy import Arrangement, PathsPolicy
from sweeper.core.items import Items
from sweeper.core.naming import Naming
from sweeper.core.objection import Objection
from sweeper.core.verbs import Verb
from sweeper.guards.facts import Root
from sweeper.linux import copying
from sweeper.stores.files.copying.steps import Form
from sweeper.stores.files.copying.taking import CopyingAction
from sweeper.stores.files.enclosing import EnclosingItems, OuterItem
from sweeper.stores.files.listing import PathListing, open_directory_of
from sweeper.stores.files.visit import Findings
from sweeper.stores.selection.names import is_companion, parse_name

_GZIP_FRAME_BYTES = 18
_BEST_RATIO = 1032  # deflate's limit


class Compress(CopyingAction):
    verb = Verb.COMPRESS
    form = Form(".gz", copying.GZIP)

    def refine(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        if enclosing:
            for listing in findings.listings:
                _protect(listing, enclosing, self.context.name)


def _protect(listing: PathListing, enclosing: EnclosingItems, own_name: str) -> None:
    """Adds objections to a listing."""
    policies = {
        name: policy
        for name, policy in enclosing.policies_over(listing.prefix.removesuffix("/"))
        if name != own_name and isinstance(policy, PathsPolicy) and _can_be_misled(policy)
    }
    others = {name: _marked(listing, policy) for name, policy in policies.items()}
    for position, name in enumerate(listing.names() if others else ()):
        before = enclosing.of_file(listing.prefix + name)
        after = enclosing.of_file(copy := listing.prefix + name + Compress.form.suffix)
        selecting_source, selecting_copy = ({outer.name for outer in each} for each in (before, after))
        for outer in before:
            is_item = outer.name in others and outer.path == listing.prefix + name
            if is_item and (reason := _why_parted(outer, is_still_item=outer.name in selecting_copy)):
                listing.objections.setdefault(position, Objection("policy", reason))
        for outer in after:
            if outer.name not in others:
                continue
            source, size = listing.prefix + name, listing.fingerprint(position).size
            reason = _why_misjudged(outer, source, size, copy) if outer.name in selecting_source else None
            if outer.path == copy and is_companion(name, outer.policy):
                reason = f"it is a companion in {outer.name}, where it would count as an item once compressed"
            elif outer.path == copy and name in others[outer.name]:
                reason = f"its keep marker of {outer.name} would not fit its new name"
            if reason:
                listing.objections.setdefault(position, Objection("policy", reason))
        for other, policy in policies.items():
            if any(_is_item_of(other, listing.prefix + item, enclosing) for item in _items_left(name, policy)):
                reason = f"its new name would part it from its item in {other}"
                listing.objections.setdefault(position, Objection("policy", reason))


def _items_left(name: str, policy: PathsPolicy) -> Iterator[str]:
    """Yields the names of the items whose companion a file would be now, and no longer once compressed."""
    for before, after in policy.companions:
        item = name[len(before) : len(name) - len(after)]
        if before + item + after == name and (before, after + Compress.form.suffix) not in policy.companions:
            yield item


def _is_item_of(policy_name: str, path: str, enclosing: EnclosingItems) -> bool:
    around = enclosing.of_directory(path) if os.path.isdir(path) else enclosing.of_file(path)
    return os.path.lexists(path) and any((outer.name, outer.path) == (policy_name, path) for outer in around)


def _can_be_misled(policy: PathsPolicy) -> bool:
    goes_by_names = policy.companions or policy.keep_marker.is_per_item or _tying_keys(policy)
    return bool(goes_by_names or policy.valid_min_size or policy.smaller_than or _renewed_clock(policy))


def _why_parted(outer: OuterItem, is_still_item: bool) -> str | None:
    """For a file that is an item of another policy."""
    if not is_still_item and _tying_keys(outer.policy):
        return f"its new name would take it out of the sets or chains of {outer.name}"
    directory, name = os.path.split(outer.path)
    if any(os.path.lexists(f"{directory}/{before}{name}{after}") for before, after in outer.policy.companions):
        return f"its new name would part it from its companions in {outer.name}"
    return None


def _why_misjudged(outer: OuterItem, source: str, size: int, copy: str) -> str | None:
    """For a policy that selects a file, or a directory around it, both before and after."""
    if outer.policy.valid_min_size:
        return f"once compressed, it could be under the valid_min_size of {outer.name}"
    limit = outer.policy.smaller_than or 0
    if _GZIP_FRAME_BYTES + size // _BEST_RATIO < limit and (size >= limit or outer.path != copy):
        return f"once compressed, it could be under the smaller_than of {outer.name}"
    if outer.path == copy and (clock := _renewed_clock(outer.policy)):
        return f"{outer.name} ranks it by {clock}, which compressing would renew"
    keys = _tying_keys(outer.policy)
    if outer.path == copy and keys and _ties(outer, keys, source) != _ties(outer, keys, copy):
        return f"its new name would change its place in the sets or chains of {outer.name}"
    return None


def _tying_keys(policy: PathsPolicy) -> Arrangement | None:
    return keys if (keys := policy.arrangement) and (keys.set_by or keys.chain_start) else None


def _ties(outer: OuterItem, keys: Arrangement, path: str) -> Hashable:
    """Returns the series and the set that a policy reads from a file's name, and whether it starts a chain."""
    policy, (*parts, name) = outer.policy, path[len(outer.root) :].strip("/").split("/")
    parsed = parse_name(policy, tuple(parts), name) if policy.name_format else None
    naming = Naming(Items(array("d", [0]), lambda _: path, outer.root, parse_name=lambda _: parsed), keys)
    return parsed and parsed.fields.get(policy.group_by or ""), naming.set_key(0), naming.starts_chain(0)


def _renewed_clock(policy: PathsPolicy) -> str | None:
    """Returns a time that a policy ranks by, and that a copy cannot be given."""
    return next((clock for clock in policy.clocks if clock in ("ctime", "btime") and policy.ranks_items), None)


def _marked(listing: PathListing, policy: PathsPolicy) -> set[str]:
    """Returns the names in a listing's directory that have a marker of their own."""
    if not policy.keep_marker.is_per_item:
        return set()
    try:
        with open_directory_of(listing.root, listing.parts) as cursor:
            return set(policy.keep_marker.by_item(os.listdir(cursor.descriptor)))
    except OSError:
        return set(listing.names())


ACTION = Compress
