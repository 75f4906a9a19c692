"""`sweeper purge PATH --free SIZE`: makes room within the configured policies."""

import os
from typing import Any

from sweeper._text import escape, human_size, plural, printable
from sweeper.cli.sweeping import run_sweep
from sweeper.cli.viewing import Answers, Viewing
from sweeper.commands.purge.offers import Tier
from sweeper.commands.purge.shares import (
    Division,
    PolicyShare,
    disk_or_none,
    divide,
    in_emergency,
    policies_on,
    room_in_words,
    roots_of,
)
from sweeper.config.policy import Emergency
from sweeper.config.units import Share, parse_size_or_share
from sweeper.core.confirmation import Confirmation
from sweeper.errors import UsageError
from sweeper.linux.mounts import space
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import shortfall
from sweeper.records.result import Report, Status
from sweeper.terminal.screen import Screen, Style
from sweeper.usage.tree import DiskTree, PolicyCover, Subtree
from sweeper.views.plan_json import plan_as_dict
from sweeper.views.plan_view import LONG, Trouble, show_plan

_INDENT = 4
_MOST_UNCOVERED = 5
_OVERDRAWN = (
    "A full disk does not show how much of root's reserved space is in use, and that is refilled first. "
    "To free the rest, repeat this command."
)


class _EmergencyOptions(Options):
    @property
    def is_recorded(self) -> bool:
        """It does only a part of a run's work, so it says nothing of the policy's health."""
        return False


def make_room(viewing: Viewing, path: str | None, free: str, *, execute: bool, yes: bool, with_review: bool) -> int:
    shared, config = viewing.shared, viewing.config
    directory = _directory(viewing, path)
    goal = _goal(free, directory)
    names = policies_on(config, viewing.names, directory)
    with viewing.working() as options:
        division = divide(config, names, directory, goal, options, with_review)
    screen, due = viewing.screen, sum(each.due for each in division.previews)
    must_ask = execute and due > 0 and (not yes or any(each.policy.review for each in division.previews))
    if must_ask or not viewing.is_terse:
        _show_plans(screen, division, directory, goal)
    question = f"Remove {plural(due, 'item')} ({human_size(division.freed)}), without using the trash?"
    is_declined = must_ask and not Answers().agree(f"{question} [y/N] ")
    shown = {each.name: _share_as_dict(each, execute) for each in division.shares} if shared.as_json else {}
    report, was_full = Report(execute), not (space(directory).free or space(directory).overdrawn)
    if execute and not is_declined:
        report = _run(viewing, _confirm(division), Emergency(goal, directory))
    is_met = not shortfall(directory, goal) if execute else division.is_enough
    code = Status.worst([report.status, Status.DONE if is_met and not is_declined else Status.FAILED])
    is_short = not is_met and not report.stopped and not (is_declined and division.is_enough)
    directories, files = _uncovered(viewing, directory) if is_short else ([], [])
    if shared.as_json:
        results = {name: result.as_dict() for name, result in report.policies.items()}
        policies = {name: {**each, "result": results.get(name)} for name, each in shown.items()}
        facts = {"path": escape(directory), "free_bytes": int(space(directory).free), "goal_met": is_met}
        facts |= {"declined": is_declined, "uncovered": [each.as_dict() for each in directories]}
        viewing.print_json(code, policies, **facts, uncovered_files=[each.as_dict() for each in files])
    elif code or not shared.quiet:
        if report.policies or shared.quiet:
            screen.prose(room_in_words(directory, goal), whole=[directory])
        elif due:
            screen.prose("Nothing was deleted." if execute else "Nothing was deleted. To do it, add --execute.")
        if is_short and was_full and division.is_enough and report.policies and not report.status:
            screen.prose(_OVERDRAWN, style=Style.NOTICE)
        for noun, rows in (("directories", directories), ("other files" if directories else "files", files)):
            if rows:
                screen.heading(f"The largest {noun} that no policy covers")
                screen.table(("SIZE", "PATH"), ">", [(human_size(each.bytes), escape(each.path)) for each in rows])
    return code


def _uncovered(viewing: Viewing, directory: str) -> tuple[list[Subtree], list[Subtree]]:
    with viewing.working() as options:
        tree = DiskTree(
            directory, options.stop, options.progress, PolicyCover(viewing.config, directory), only_uncovered=True
        )
    return tree.largest_apart(_MOST_UNCOVERED)


def _directory(viewing: Viewing, path: str | None) -> str:
    if path is not None:
        if not os.path.isdir(path):
            raise UsageError(f"'{escape(path)}' is not a directory; name one on the filesystem that is full")
        return os.path.realpath(path)
    roots = [root for its in roots_of(viewing.config, viewing.names, "/").values() for root in its]
    if len(set(map(disk_or_none, roots))) != 1:
        fault = "lie on several filesystems" if roots else "have no directory on this host"
        raise UsageError(f"these policies {fault}; name the one to make room in: sweeper purge PATH --free SIZE")
    return os.path.commonpath(roots)


def _goal(text: str, directory: str) -> int | Share:
    try:
        goal = parse_size_or_share(text)
    except ValueError as error:
        raise UsageError(f"--free: {error}") from None
    if not (size := space(directory).size):
        raise UsageError(f"the filesystem of {escape(directory)} reports no size, so --free has nothing to measure")
    if isinstance(goal, int) and goal > size:
        fault = f"the filesystem of {escape(directory)} holds only {human_size(size)}"
        raise UsageError(f"--free asks for {text}, but {fault}; check the unit and the path")
    return goal


def _show_plans(screen: Screen, division: Division, directory: str, goal: int | Share) -> None:
    screen.prose(room_in_words(directory, goal), whole=[directory])
    trouble = Trouble(screen)
    previews = [share.preview for share in division.shares if share.preview]
    is_long = screen.is_terminal and sum(each.due for each in previews) > LONG
    for preview in previews:
        if is_long:
            trouble.show_alone(preview)
        else:
            show_plan(screen, preview, trouble)
    if division.shares:
        _show_shares(screen, division.shares)
        screen.line()
    if is_long:
        screen.prose("To list each item, leave out --execute and add | less.", style=Style.DIM)
    if not division.is_enough:
        why = f"the policies can free {f'only {human_size(division.freed)}' if division.freed else 'no space'}"
        if not division.shares:
            why = f"no policy has a root on that filesystem at or beneath {escape(directory)}"
        screen.prose(f"The goal is out of reach: {why}.", style=Style.NOTICE, whole=[directory])
    screen.flush()


def _confirm(division: Division) -> dict[str, Confirmation]:
    """Returns what was shown, in the order of running. Drops the plans, to make room for those of the runs."""
    confirmed = {each.name: Confirmation.of(each.plan) for each in division.previews}
    for share in division.shares:
        share.drop_plan()
    return confirmed


def _run(viewing: Viewing, confirmed: dict[str, Confirmation], emergency: Emergency) -> Report:
    report = Report(execute=True)
    for name, shown in confirmed.items():
        config = in_emergency(viewing.config, name, emergency._replace(beyond_share=shown.lacking))
        options = _EmergencyOptions(execute=True, confirmed={name: shown})
        report.policies.update(run_sweep(config, [name], options, viewing.shared).policies)
        if options.stop.requested:
            report.stopped = True
            break
    return report


def _show_shares(screen: Screen, shares: list[PolicyShare]) -> None:
    """A reason that is too long for a line goes below the table."""
    stops = {share.name: printable("; ".join(share.stops)) for share in shares}
    long = {name: text for name, text in stops.items() if not screen.fits(len(text) + _INDENT)}
    rows = [
        (
            share.name,
            *(str(share.counts[tier]) for tier in Tier),
            human_size(share.preview.freed if share.preview else 0),
            "see below" if share.name in long else stops[share.name],
        )
        for share in shares
    ]
    screen.line()
    screen.table(("POLICY", "TRASH", "DUE", "EARLY", "FREES", "STOPPED BY"), "<>>>>", rows)
    for name, text in long.items():
        screen.prose(f"{name}: {text}", "  ")


def _share_as_dict(share: PolicyShare, execute: bool) -> dict[str, Any]:
    plan = share.preview and plan_as_dict(share.preview)
    if plan and execute:
        plan["items"] = iter(list(plan["items"]))  # while they can still be weighed
    return {**{tier.name.lower(): share.counts[tier] for tier in Tier}, "stopped_by": share.stops, "plan": plan}
