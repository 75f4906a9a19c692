"""Keeps a rotation from changing what another policy decides about an item that is or contains the log."""

import os
from dataclasses import replace

from sweeper.core.objection import Objection
from sweeper.stores.files import outer_items
from sweeper.stores.files.enclosing import EnclosingItems, OuterItem
from sweeper.stores.files.listing import PathListing
from sweeper.stores.files.timestamps import set_mtime


def objection(listing: PathListing, name: str, archive: str, enclosing: EnclosingItems, own: str) -> Objection | None:
    """Returns a reason not to rotate a log, if putting its mtime back would not leave such an item as it was."""
    # Asked anew, since an `in-use` objection that copytruncate overrides may have hidden this one.
    alone = replace(listing, packed_names=name, objections={})
    outer_items.protect(alone, enclosing, own)
    if alone.objections:
        return alone.objections[0]
    path = listing.prefix + name
    selecting_archive = {outer.name for outer in enclosing.of_file(listing.prefix + archive)}
    for outer in enclosing.of_file(path):
        if outer.path == path and (detail := _why_verdict_would_change(outer, outer.name in selecting_archive)):
            return Objection("policy", detail)
    return None


def _why_verdict_would_change(log: OuterItem, selects_archive: bool) -> str | None:
    policy = log.policy
    if policy.ranks_items and "ctime" in policy.clocks:
        return f"{log.name} ranks it by ctime, which emptying it would move"
    if policy.valid_min_size:
        return f"once emptied, it would be under the valid_min_size of {log.name}"
    if selects_archive and (policy.keep_last or policy.max_count or policy.calendar_slots):
        return f"its archive would push another item out of {log.name}; exclude the archives there"
    return None


def restore_emptied_log(log: int, mtime: float) -> None:
    """Gives an emptied log its former mtime, unless it has been written to since."""
    set_mtime(log, mtime)
    # Checked afterwards: an earlier write shows in the size, and a later one sets the mtime itself.
    if os.fstat(log).st_size:
        os.utime(log)
