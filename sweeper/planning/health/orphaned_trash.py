"""Finds the due items that wait for a trash inside them which no run will empty."""

import os
from collections.abc import Iterator
from contextlib import suppress

from sweeper._text import escape
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.core.veto import Cause
from sweeper.host.context import RunContext
from sweeper.linux.cursor import opened
from sweeper.records.trash_format import ManifestError, batch_names, entry_numbers, read_header
from sweeper.stores.files.remnants import removal_command
from sweeper.stores.files.trash.directory import why_orphaned

_SETTLED_SECONDS = 86400  # until then, a batch without a manifest may be one that a run is making


def orphaned_trash(plan: Plan, context: RunContext) -> Iterator[Problem]:
    """As in a root's own trash, a batch is a problem only once its time is up: until then it can still undo a run."""
    if context.config.is_adhoc:  # it may not know the policies that own them
        return
    waiting = ((root, index, veto) for root in plan.roots for index, veto in root.skipped())
    inside = (each for each in waiting if each[2].cause is Cause.TRASH_INSIDE)
    for trash in sorted({root.inventory.locate(index)[0].prefix + veto.path for root, index, veto in inside}):
        for reason, command in dict.fromkeys(_orphans(trash, context)):
            fault = f"a due item stays for the trash in it, which no policy will empty, as {reason}: {escape(trash)}"
            yield Problem("unfinished-work", f"{fault}; get back what you need, then run: {command}")


def _orphans(trash: str, context: RunContext) -> Iterator[tuple[str, str]]:
    """Yields why each entry of a trash will stay, and the command that removes it."""
    with suppress(OSError), opened(trash) as descriptor:
        batches = batch_names(descriptor)
        for name in sorted(os.listdir(descriptor)):
            with suppress(FileNotFoundError):  # a run has just emptied it
                if found := _orphan(f"{trash}/{name}", name in batches, context):
                    yield found


def _orphan(path: str, is_batch: bool, context: RunContext) -> tuple[str, str] | None:
    config, trash, status = context.config, os.path.dirname(path), os.lstat(path)
    by_hand = escape(removal_command(path))
    with suppress(OSError, ManifestError), opened(path) as batch:
        if is_batch:
            header = read_header(batch)
            has_root = (header.policy, header.root) in context.host.neighbours([header.root]).roots_near([header.root])
            reason = why_orphaned(trash, header, config.policies.get(header.policy), has_root)
            if not reason or header.expires > context.now:
                return None
            if status.st_uid != os.geteuid() or not entry_numbers(batch):
                return reason, by_hand
            return reason, config.command("trash", "--empty", "--execute", "-p", header.policy, trash)
    is_settled = context.now - status.st_mtime > _SETTLED_SECONDS
    return ("it has an entry without a usable manifest", by_hand) if is_settled else None
