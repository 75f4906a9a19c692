"""`sweeper purge --root DIR --free SIZE`: takes that root's trash, whoever put it there, and then its items."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from itertools import compress, count, islice

import click

from sweeper._text import escape, human_size, human_span, plural, printable
from sweeper.cli import diagnostics
from sweeper.cli.viewing import Answers, Viewing
from sweeper.commands.init import chains
from sweeper.commands.purge.asking import MOST_LISTED, ask_and_run
from sweeper.commands.purge.offers import Lot, trash_lots
from sweeper.commands.purge.shares import Need, roots_of
from sweeper.commands.scan import PURGE_TITLE, show_previews
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.config.policy import RootedPolicy
from sweeper.config.units import Share
from sweeper.core.trash import TrashListing
from sweeper.core.weight import Freed
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within
from sweeper.operations.trash.contents import TrashBatch, find_trash
from sweeper.operations.trash.emptying import empty_policy, maybe_foreign, plan_emptying
from sweeper.operations.trash.locking import refresh_metrics, trash_context
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import shortfall
from sweeper.records.result import Report, Status
from sweeper.terminal.screen import Screen, Style
from sweeper.terminal.stream import Stream
from sweeper.views.preview import Preview

_SAMPLE = 10
_NEIGHBOURS = 1000


@dataclass
class RootTrash:
    config: Config
    batches: list[TrashBatch]
    """Chosen or not."""
    lots: list[Lot]
    freed: int
    warnings: list[str]

    def empty(self, options: Options) -> Report:
        """Deletes `lots`, or lists them in a dry run."""
        by_path = {batch.path: batch for batch in self.batches}
        chosen: dict[str, dict[TrashBatch, set[int]]] = {}
        for lot in self.lots:
            for path, _, number in (target.rpartition("/") for target in lot.targets):
                chosen.setdefault(lot.policy, {}).setdefault(by_path[path], set()).add(int(number))
        report = Report(options.execute)
        for name, its in chosen.items():
            batches = _of(name, self.batches)
            report.policies[name] = empty_policy(self.config, name, its, batches, options, "purge --free")
        if options.execute:
            self.warnings += refresh_metrics(self.config)
        return report


def make_room_in_root(viewing: Viewing, execute: bool, yes: bool) -> int:
    trash, shared = _TrashFirst(viewing), viewing.shared
    if not execute:
        _check_no_chain_breaks(previews := trash.preview())
        is_short = trash.would_be_short(previews)
        code = show_previews(
            viewing, previews, PURGE_TITLE, is_short=is_short, mode="--dry-run", left_out=[], trash=trash.as_dict()
        )
        if is_short and not (shared.as_json or shared.quiet):
            Screen(sys.stdout).heading("The goal is out of reach.")
        return code
    if not trash.execute(yes):
        code = trash.report.status or Status.FAILED
        if shared.as_json:
            viewing.print_json(code, {}, trash=trash.as_dict())
        else:
            click.echo("No item was touched, as the trash has to go first.", err=True)
        return code
    _check_no_chain_breaks(previews := viewing.previews(viewing.names))
    return ask_and_run(viewing, previews, yes, [], trash.is_short, trash=trash.as_dict())


def _check_no_chain_breaks(previews: list[Preview]) -> None:
    """Raises `UsageError` if the names show that a full backup would go from under an incremental."""
    for root in (root for each in previews for root in each.roots):
        items, goes = root.decision.items, root.delete_mask
        if items.chains or 1 not in goes:
            continue
        going = list(islice(items.by_time(compress(count(), goes), newest_first=True), _NEIGHBOURS))
        later = (index for index, its in enumerate(items.times) if its > items.times[going[0]])
        names = [items.path_of(index) for index in islice(items.by_time(later, newest_first=False), 1)]
        if names and chains.INCREMENTAL.search(names[0]):
            full = next(filter(chains.FULL.search, map(items.path_of, going)), None)
            if full and not chains.INCREMENTAL.search(full):
                option = shlex.quote(f"chain_start={chains.split([full, *names])[1][0]}")
                raise UsageError(
                    f"{escape(names[0])} looks like an incremental backup, and would be useless without "
                    f"{escape(full)}; to take whole chains, add --set {option}"
                )


class _TrashFirst:
    def __init__(self, viewing: Viewing) -> None:
        self._viewing, (self._name,) = viewing, viewing.names
        config = viewing.config
        goal = config.policies[self._name].min_free
        assert goal
        self._goal = goal
        self._roots = list(map(os.path.realpath, roots_of(config, [self._name], "/").get(self._name, ())))
        with viewing.working() as options:
            self._trash = choose_trash(config, self._roots, goal, options)
        for warning in self._trash.warnings:
            diagnostics.complain(f"WARNING: {printable(warning)}")
        self.report = Report(execute=False)

    def preview(self) -> list[Preview]:
        """Shows the trash that would go, and returns the plan for what is missing after that."""
        viewing, trash = self._viewing, self._trash
        if not trash.lots:
            return viewing.previews([self._name])
        if not (viewing.shared.quiet or viewing.shared.as_json):
            _show(Screen(sys.stdout), trash, viewing.now)
        lowered = as_if_freed(viewing.config, self._name, self._roots[0], trash.freed)
        with viewing.working() as options:
            self.report = trash.empty(replace(options, keep_events=True))
            return [replace(Preview.of(lowered, self._name, options, Host(lowered)), config=viewing.config)]

    def execute(self, yes: bool) -> bool:
        """Asks, and deletes the trash. Returns whether items may follow: only if all went as shown."""
        viewing, shared, trash = self._viewing, self._viewing.shared, self._trash
        if not trash.lots:
            return True
        if not (yes and (shared.quiet or shared.as_json)):
            _show(Screen(sys.stderr if shared.as_json else sys.stdout), trash, viewing.now)
        if not yes and not Answers().agree(f"Delete {_amount(trash)} from the trash? [y/N] "):
            return False
        with viewing.working() as options:
            expendable = viewing.config.settings.audit_log != STDOUT_ONLY
            output = None if shared.as_json else Stream(options.stop, quiet=shared.quiet, expendable=expendable)
            self.report = trash.empty(
                replace(options, execute=True, now=None, output=output, keep_events=shared.as_json)
            )
        for name, result in self.report.policies.items():
            for error in result.errors:
                diagnostics.complain(f"{name}: {error}")
        return not self.report.status

    def would_be_short(self, previews: list[Preview]) -> bool:
        """A guard can keep what the limit has counted as gone, and then the plan reports no missed limit."""
        (preview,) = previews
        missing = {disk_of(root): shortfall(root, self._goal).bytes for root in self._roots}
        is_missed = any(problem.kind == "limit-missed" for problem in preview.problems)
        return is_missed or sum(max(each, 0) for each in missing.values()) > self._trash.freed + preview.freed

    def is_short(self) -> bool:
        return any(shortfall(root, self._goal) for root in self._roots if os.path.isdir(root))

    def as_dict(self) -> dict[str, object]:
        return {name: result.as_dict() for name, result in self.report.policies.items()}


def _amount(trash: RootTrash) -> str:
    return f"{plural(sum(len(lot.entries) for lot in trash.lots), 'item')} ({human_size(trash.freed)})"


def _show(screen: Screen, trash: RootTrash, now: float) -> None:
    screen.heading(f"First, from the trash: {_amount(trash)}")
    rows, freed = [], Freed()
    is_long = screen.is_terminal and len(trash.lots) > MOST_LISTED
    for lot in trash.lots[:_SAMPLE] if is_long else trash.lots:
        before = freed.bytes
        freed.add(lot.weight)
        sizes = [human_size(freed.bytes - before), *[""] * (len(lot.origins) - 1)]  # one for all that goes together
        rows += [
            (f"{human_span(max(now - lot.time, 0))} ago", size, lot.policy, escape(path))
            for size, path in zip(sizes, lot.origins, strict=True)
        ]
    screen.table(("TRASHED", "FREES", "POLICY", "WAS AT"), "<><", rows)
    if is_long:
        rest = sum(len(lot.origins) for lot in trash.lots[_SAMPLE:])
        screen.prose(f"... and {rest} more. To list them, leave out --execute and add | less.", "  ", Style.DIM)
    screen.line()
    screen.flush()


def choose_trash(config: Config, roots: list[str], goal: int | Share, options: Options) -> RootTrash:
    """Picks the oldest entries from these roots, on each filesystem that is short of the goal."""
    roots = [root for root in roots if shortfall(root, goal) and (isinstance(goal, Share) or goal <= space(root).size)]
    if not roots:
        return RootTrash(config, [], [], 0, [])
    trash = find_trash(config, roots)
    found = RootTrash(config, trash.batches, [], 0, [])
    beneath = [batch for batch in trash.batches if any(is_within(batch.header.root, root) for root in roots)]
    foreign = maybe_foreign(config, beneath)
    found.warnings += dict.fromkeys(foreign.values())
    reviewed = {name for name, policy in config.policies.items() if policy.review}
    usable = [batch for batch in beneath if batch not in foreign and batch.header.policy not in reviewed]
    for disk, root in {disk_of(root): root for root in roots}.items():
        here, lots = [batch for batch in usable if disk_of(batch.trash) == disk], []
        for name in dict.fromkeys(batch.header.policy for batch in here):
            try:
                lots += _offered(found, name, _of(name, here), options)
            except (SweeperError, OSError) as error:
                found.warnings.append(f"the trash of {name} is left alone: {cause(error)}")
        need = Need(config, root, goal)
        found.lots += need.pick(sorted(lots, key=lambda lot: lot.turn))
        found.freed += need.freed.bytes
    return found


def as_if_freed(config: Config, name: str, root: str, freed: int) -> Config:
    """Returns the config for a preview of what must go once the trash has."""
    policy = config.policies[name]
    assert isinstance(policy, RootedPolicy) and policy.min_free
    goal = policy.min_free if isinstance(policy.min_free, int) else round(policy.min_free.of(int(space(root).size)))
    lowered = policy.model_copy(update={"min_free": max(goal - freed, 0)})
    return replace(config, policies={**config.policies, name: lowered})


def _offered(trash: RootTrash, name: str, batches: list[TrashBatch], options: Options) -> list[Lot]:
    context = trash_context(trash.config, name, Host(trash.config), options)
    plan, _ = plan_emptying(context, dict.fromkeys(batches), _of(name, trash.batches), trash.warnings)
    return [
        lot
        for batch in plan.extra_steps
        if not batch.veto and isinstance(batch.listing, TrashListing)
        for lot in trash_lots(name, batch.listing, list(batch.positions))
    ]


def _of(name: str, batches: list[TrashBatch]) -> list[TrashBatch]:
    return [batch for batch in batches if batch.header.policy == name]
