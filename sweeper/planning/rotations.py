"""Takes back rotations that a scan has already counted on."""

from collections.abc import Callable
from itertools import compress

from sweeper.core.inventory import Inventory, Listing
from sweeper.core.objection import Cause, Objection
from sweeper.stores.interface import Scan


def cancel_rotations(inventory: Inventory, scan: Scan, objection_to: Callable[[str], Objection | None]) -> None:
    """Vetoes the logs that a guard objects to. Their planned archives then take neither a slot nor space."""
    unmade = {
        index: objection._replace(cause=Cause.NOT_MADE)
        for index, objection in inventory.objections.items()
        if objection.guard == "new" and objection_to(_log_of(inventory, index))
    }
    if unmade:
        inventory.veto(unmade)
        for rotation in scan.extra_steps(inventory, bytearray(len(inventory))).before:
            rotation.veto = objection_to(rotation.listing.prefix + rotation.names()[0]) or rotation.veto
        inventory.listings = [  # each has a listing of its own, which now weighs nothing
            Listing(prefix=each.prefix, packed_names=each.packed_names, start=each.start)
            if each.start in unmade
            else each
            for each in inventory.listings
        ]


def displaced_archives(inventory: Inventory, goes: bytearray, is_held: Callable[[str], bool]) -> set[int]:
    """Returns the newest archive that is to go of each log whose planned rotation is held after the rules have run."""
    planned = {
        index
        for index, objection in inventory.objections.items()
        if objection.guard == "new" and not objection.is_uncounted
    }
    logs = {log for index in planned if is_held(log := _log_of(inventory, index))}
    oldest_first = sorted(compress(range(len(goes)), goes), key=inventory.items.times.__getitem__) if logs else ()
    return set({log: index for index in oldest_first if (log := _log_of(inventory, index)) in logs}.values())


def _log_of(inventory: Inventory, archive: int) -> str:
    return inventory.target(archive).rsplit(".", 2)[0]
