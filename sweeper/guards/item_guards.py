"""The item guards, and the order in which they are asked."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from stat import S_IFMT

from sweeper.core.veto import Cause, GuardId, Veto, contains_excluded, contains_trash, marked_by
from sweeper.guards.facts import GuardContext, Item, NeededPath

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


def live(item: Item, context: GuardContext) -> Veto | None:
    """Never delete what a `current` link or one of `keep_links` leads to, or anything on the way there.

    A link beside the root counts too, and so does what Jenkins keeps.
    """
    place = item.place
    for links in context.live:
        if (
            any(entry.identity in links.way for entry in item.entries())
            or (links.are_named and not links.targets.isdisjoint(place.beneath_root))
            or item.resolves_to in links.targets
            # A link that ends at this name was pointed here just as the item was renamed aside.
            or (place.identity, item.name) in links.missing
        ):
            return Veto("current", "" if links.are_named else "a link leads there")
    if item.kept_by_jenkins:
        return Veto("current", item.kept_by_jenkins, Cause.JENKINS)
    return next((Veto("current", f"{links.broken} leads nowhere") for links in context.live if links.broken), None)


def own_file(item: Item, context: GuardContext) -> str | None:
    """Sweeper's own config, log, state and installation stay, and so do the files a policy names."""
    place = item.place
    for identity in (*(entry.identity for entry in item.entries()), place.root.identity, *place.beneath_root):
        if identity in context.own:
            return context.own[identity]
    return next(filter(None, (context.needed.get(entry.identity) for entry in item.entries())), None)


def needs_in(item: Item, context: GuardContext) -> Iterator[NeededPath]:
    needs = filter(None, (context.other_policies.get(entry.identity) for entry in item.entries()))
    return (need for need in needs if not f"{need.root}/".startswith(f"{item.place.path}/{item.name}/"))


def needed_by_other(item: Item, context: GuardContext) -> str | None:
    """An item stays if it is or contains something without which another policy would abort."""
    return next((need.what for need in needs_in(item, context)), None)


def protected(item: Item, context: GuardContext) -> str | None:
    """Protected areas are cleaned only by a policy that names their tier."""
    if not context.areas:
        return None
    entries = [entry.identity for entry in item.entries()]
    lineage = (*item.place.root.lineage, *item.place.beneath_root, *entries[:1])
    for way in (lineage, *([each] for each in entries)):
        if area := context.closed_area(way):
            return area.tier
    return None


def mounted(item: Item, context: GuardContext) -> str | None:
    """An item that is or has a mount point, the source of a bind mount or a btrfs subvolume stays whole."""
    # The walk notices mounted directories; only the mount table shows a mounted file.
    if item.tree and item.tree.mount:
        return ""
    paths = list(map(item.path_of, item.entries()))
    if not context.mounts.isdisjoint(paths):
        return ""
    return next((f"mounted at {context.bind_sources[path]}" for path in paths if path in context.bind_sources), None)


def active(item: Item, context: GuardContext) -> Veto | str | None:
    """An item stays while it holds a keep marker, or the `active` query names it."""
    place, named = item.place, context.active
    if marker := item.marker:
        return marked_by(marker)
    if named.failure:
        return named.failure
    if not named.names and not named.identities:
        return None
    parts = (*place.parts, item.name)
    paths = list(accumulate(parts, "{}/{}".format))
    identities = (*(entry.identity for entry in item.entries()), place.root.identity, *place.beneath_root)
    if (
        not named.names.isdisjoint((*parts, *paths))
        or paths[-1] in named.above_names
        or not named.identities.isdisjoint(identities)
    ):
        return "named by the query"
    return None


def in_use(item: Item, context: GuardContext) -> str | None:
    """An item stays while any process holds it, or anything in it."""
    for entry in item.entries():
        for holder in context.holders.get(entry.identity, ()):
            # A hard-linked file counts under the name it was opened by, where that name is known.
            if entry.linked_as is None or holder.opened_as in (None, entry.linked_as):
                return f"pid {holder.pid} {holder.name}" if holder.pid else "a process that cannot be inspected"
    if context.hidden_processes and context.must_see_processes:
        return "some processes cannot be inspected"
    return None


def excluded(item: Item, context: GuardContext) -> Veto | None:
    """A directory goes whole or not at all, so one excluded path in it keeps all of it."""
    if any(entry.identity in context.roots for entry in item.entries()):
        return Veto("excluded", "holds another root of this policy")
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


GUARDS: dict[GuardId, Callable[[Item, GuardContext], Veto | str | None]] = {
    "prefix": outside_root,
    "current": live,
    "self": own_file,
    "policy": needed_by_other,
    "tier": protected,
    "mount": mounted,
    "active": active,
    "in-use": in_use,
    "excluded": excluded,
    "unreadable": unreadable,
    "changed": changed,
}


def first_veto(item: Item, context: GuardContext) -> Veto | None:
    """Returns the first veto. A guard returns None, one with a cause, or just the detail, which may be empty."""
    for name, guard in GUARDS.items():
        if (found := guard(item, context)) is not None:
            if item.marker:  # it speaks for any guard, since the rules must know that the item fills no slot
                return marked_by(item.marker)._replace(hides=None if name == "active" else name)
            found = found if isinstance(found, Veto) else Veto(name, found)
            return found._replace(hides="active") if name != "active" and active(item, context) else found
    return _wait_for_trash(item)  # last, since the limits take it to mean that nothing else objects


def _wait_for_trash(item: Item) -> Veto | None:
    return contains_trash(item.tree.trash) if item.tree and item.tree.trash else None
