"""The item guards, and the order in which they are asked. Those that also check a root have modules of their own."""

from collections.abc import Callable, Iterator, Sequence
from stat import S_IFMT

from sweeper.core.objection import GuardId, Objection, contains_excluded, contains_trash, marked_by
from sweeper.guards import active, current, in_use, tier
from sweeper.guards.facts import GuardContext, Item, Need

NOT_NAMES = frozenset(("", ".", ".."))


def are_names(parts: Sequence[str]) -> bool:
    """Whether each is one component that leads down."""
    return "/" not in "".join(parts) and NOT_NAMES.isdisjoint(parts)


def outside_root(item: Item, context: GuardContext) -> str | None:
    """An item must lie strictly beneath its root, in the very directory that was scanned."""
    place = item.place
    if not are_names((*place.parts, item.name)):
        return "not beneath the root"
    if place.planned not in (None, place.identity):
        return "its directory was replaced"
    return None


def own_file(item: Item, context: GuardContext) -> str | None:
    """Sweeper's own config, log, state and installation stay, and so do the files a policy names."""
    place = item.place
    for identity in (*(entry.identity for entry in item.entries()), place.root.identity, *place.beneath_root):
        if identity in context.own:
            return context.own[identity]
    return next(filter(None, (context.needed.get(entry.identity) for entry in item.entries())), None)


def needs_in(item: Item, context: GuardContext) -> Iterator[Need]:
    return filter(None, (context.other_policies.get(entry.identity) for entry in item.entries()))


def needed_by_other(item: Item, context: GuardContext) -> str | None:
    """An item stays if it is or contains something without which another policy would abort."""
    return next((need.what for need in needs_in(item, context)), None)


def mounted(item: Item, context: GuardContext) -> str | None:
    """An item that is or has a mount point, the source of a bind mount or a btrfs subvolume stays whole."""
    # The walk notices mounted directories; only the mount table shows a mounted file.
    if item.tree and item.tree.mount:
        return ""
    paths = list(map(item.path_of, item.entries()))
    if not context.mounts.isdisjoint(paths):
        return ""
    return next((f"mounted at {context.bind_sources[path]}" for path in paths if path in context.bind_sources), None)


def excluded(item: Item, context: GuardContext) -> Objection | None:
    """A directory goes whole or not at all, so one excluded path in it keeps all of it."""
    if any(entry.identity in context.roots for entry in item.entries()):
        return Objection("excluded", "holds another root of this policy")
    if item.tree and item.tree.excluded:
        return contains_excluded(item.tree.excluded)
    return None


def unreadable(item: Item, context: GuardContext) -> str | None:
    """What could not be read in full may hold anything."""
    return item.tree.unreadable if item.tree else None


def differs(planned: tuple[float, int, int, int], found: tuple[float, int, int, int]) -> bool:
    """Compares fingerprints. Not ctime: unlinking one hard link moves that of its siblings."""
    return planned[:3] != found[:3] or S_IFMT(planned[3]) != S_IFMT(found[3])


def changed(item: Item, context: GuardContext) -> str | None:
    """The verdict was about the item as scanned, and does not carry over to anything else."""
    return "" if item.planned and item.found and differs(item.planned, item.found) else None


GUARDS: dict[GuardId, Callable[[Item, GuardContext], Objection | str | None]] = {
    "prefix": outside_root,
    "current": current.objection,
    "self": own_file,
    "policy": needed_by_other,
    "tier": tier.objection,
    "mount": mounted,
    "active": active.objection,
    "in-use": in_use.objection,
    "excluded": excluded,
    "unreadable": unreadable,
    "changed": changed,
}


def first_objection(item: Item, context: GuardContext) -> Objection | None:
    """Returns the first objection. A guard returns None, one with a cause, or just the detail, which may be empty."""
    for name, guard in GUARDS.items():
        if (found := guard(item, context)) is not None:
            if item.marker:  # it speaks for any guard, since the rules must know that the item fills no slot
                return marked_by(item.marker)._replace(hides=None if name == "active" else name)
            return found if isinstance(found, Objection) else Objection(name, found)
    return _wait_for_trash(item)  # last, since the limits take it to mean that nothing else objects


def _wait_for_trash(item: Item) -> Objection | None:
    return contains_trash(item.tree.trash) if item.tree and item.tree.trash else None
