"""`sweeper purge --root DIR --free SIZE`: takes that root's trash, whoever put it there, and then its items."""

import os
import shlex
from dataclasses import replace
from itertools import compress, count, islice

import click

from sweeper._text import escape, human_size, human_span, plural
from sweeper.cli import diagnostics
from sweeper.cli.viewing import Answers, Viewing
from sweeper.commands.init import chains
from sweeper.commands.purge.asking import Purge
from sweeper.commands.purge.offers import TURN, Lot, trash_lots
from sweeper.commands.purge.shares import Goal, room_in_words, roots_of
from sweeper.config.model import STDOUT_ONLY
from sweeper.config.units import Share
from sweeper.core.weight import Freed
from sweeper.errors import SweeperError, UsageError, cause
from sweeper.host.snapshot import Host
from sweeper.linux.mounts import disk_of, space
from sweeper.linux.trace import is_within
from sweeper.operations.trash.contents import TrashBatch, find_trash
from sweeper.operations.trash.emptying import among, empty_policy, maybe_foreign, plan_emptying
from sweeper.operations.trash.locking import refresh_metrics, trash_context
from sweeper.pipeline.runner import Options
from sweeper.planning.free_space import shortfall
from sweeper.records.result import Report, Status
from sweeper.terminal.screen import Style
from sweeper.terminal.stream import Stream
from sweeper.views.plan_view import LONG, SAMPLE
from sweeper.views.preview import Preview

_NEIGHBOURS = 1000


class PurgeOfRoot(Purge):
    def __init__(self, viewing: Viewing, yes: bool) -> None:
        super().__init__(viewing, yes)
        self._config, (self._name,) = viewing.config, viewing.names
        goal = self._config.policies[self._name].min_free
        assert goal
        self._goal = goal
        self._roots = list(map(os.path.realpath, roots_of(self._config, [self._name], "/").get(self._name, ())))
        self._batches: list[TrashBatch] = []
        """The trash of the roots, chosen or not."""
        self._lots: list[Lot] = []
        self._freed = 0
        self.more["trash"] = {}

    def start(self, execute: bool) -> int:
        viewing = self.viewing
        with viewing.working() as options:
            warnings = self._choose_trash(options)
        diagnostics.warn(*warnings)
        if not execute:
            _check_no_chain_breaks(preview := self._preview_after_trash())
            return self.preview([preview], self._would_be_short(preview))
        if self._lots and (code := self._ask_and_empty()):
            if viewing.shared.as_json:
                viewing.print_json(code, {}, trash=self.more["trash"])
            else:
                click.echo("No item was touched, as the trash has to go first.", err=True)
            return code
        (preview,) = viewing.previews([self._name])
        _check_no_chain_breaks(preview)
        return self.run([preview])

    def is_short(self) -> bool:
        return any(shortfall(root, self._goal) for root in self._roots if os.path.isdir(root))

    def show_goal(self, previews: list[Preview], is_done: bool = False) -> None:
        """Beforehand, also warns of configured policies in the same directories: an operator may count on them."""
        (preview,), config = previews, self._config
        roots = [root.inventory.root for root in preview.roots]
        for found, root in {space(root): root for root in reversed(roots)}.items():
            if found.size:
                self.screen.prose(room_in_words(root, self._goal), whole=[root])
        if is_done or not preview.due:
            return
        names = {root.name for root in Host(config).neighbours(roots).roots_near(roots)} - {preview.name}
        # What a review policy selects is kept from every other policy.
        if others := sorted(name for name in names if not config.policies[name].review):
            self.screen.prose(
                f"WARNING: these directories also have a configured policy: {escape(', '.join(others))}. "
                "Its floors, markers and exclude apply to --free, but its keep rules do not, so check the list.",
                style=Style.NOTICE,
            )

    def _choose_trash(self, options: Options) -> list[str]:
        """Picks the oldest entries from the roots, on each filesystem that is short of the goal. Returns warnings."""
        config, goal = self._config, self._goal
        short = (root for root in self._roots if shortfall(root, goal))
        if not (roots := [root for root in short if isinstance(goal, Share) or goal <= space(root).size]):
            return []
        self._batches = find_trash(config, roots).batches
        beneath = [batch for batch in self._batches if any(is_within(batch.header.root, root) for root in roots)]
        foreign = maybe_foreign(config, beneath)
        warnings = list(dict.fromkeys(foreign.values()))
        reviewed = {name for name, policy in config.policies.items() if policy.review}
        usable = [batch for batch in beneath if batch not in foreign and batch.header.policy not in reviewed]
        for disk, root in {disk_of(root): root for root in roots}.items():
            here, lots = [batch for batch in usable if disk_of(batch.trash) == disk], list[Lot]()
            for name in dict.fromkeys(batch.header.policy for batch in here):
                try:
                    context = trash_context(config, name, Host(config), options)
                    its, elsewhere = dict.fromkeys(_of(name, here)), among(dict.fromkeys(here))
                    plan, _ = plan_emptying(context, its, _of(name, self._batches), warnings, elsewhere)
                    lots += trash_lots(name, plan.extra_steps)
                except (SweeperError, OSError) as error:
                    warnings.append(f"the trash of {name} is left alone: {cause(error)}")
            need = Goal(config, root, goal)
            self._lots += need.pick(sorted(lots, key=TURN))
            self._freed += need.bytes
        return warnings

    def _preview_after_trash(self) -> Preview:
        """Shows the trash that would go, and returns the plan for what is missing after that."""
        config, name, goal = self._config, self._name, self._goal
        if not self._lots:
            return self.viewing.previews([name])[0]
        if not self.viewing.is_terse:
            self._show_trash()
        size = goal if isinstance(goal, int) else round(goal.of(int(space(self._roots[0]).size)))
        # A goal below zero can still be missed, while root's reserve is in use. 0 would switch the limit off.
        policy = config.policies[name].model_copy(update={"min_free": (size - self._freed) or 1})
        lowered = replace(config, policies={**config.policies, name: policy})
        with self.viewing.working() as options:
            self._empty(replace(options, keep_events=True))
            return replace(Preview.of(lowered, name, options, Host(lowered)), config=config)

    def _would_be_short(self, preview: Preview) -> bool:
        """A guard can keep what the limit has counted as gone, and then the plan reports no missed limit."""
        missing = {disk_of(root): shortfall(root, self._goal).bytes for root in self._roots}
        is_missed = any(problem.kind == "limit-missed" for problem in preview.problems)
        return is_missed or sum(max(each, 0) for each in missing.values()) > self._freed + preview.freed

    def _ask_and_empty(self) -> Status:
        """Items may follow only if all went as shown."""
        shared = self.viewing.shared
        if not (self.yes and self.viewing.is_terse):
            self._show_trash()
        if not self.yes and not Answers().agree(f"Delete {self._amount} from the trash? [y/N] "):
            return Status.FAILED
        with self.viewing.working() as options:
            expendable = self._config.settings.audit_log != STDOUT_ONLY
            output = None if shared.as_json else Stream(options.stop, quiet=shared.quiet, expendable=expendable)
            report = self._empty(replace(options, execute=True, now=None, output=output, keep_events=shared.as_json))
            warnings = refresh_metrics(self._config)
        diagnostics.warn(*warnings)
        for name, result in report.policies.items():
            for error in result.errors:
                diagnostics.complain(f"{name}: {error}")
        # A chain that lies in two trashes can need a second turn, and no item may go in its place.
        is_waiting = len(report.policies) > 1 and any(result.skipped for result in report.policies.values())
        return report.status or (Status.FAILED if is_waiting else Status.DONE)

    def _empty(self, options: Options) -> Report:
        """Deletes the chosen trash, or lists it in a dry run."""
        by_path = {batch.path: batch for batch in self._batches}
        chosen: dict[str, dict[TrashBatch, set[int]]] = {}
        for lot in self._lots:
            for path, _, number in (target.rpartition("/") for target in lot.targets):
                chosen.setdefault(lot.policy, {}).setdefault(by_path[path], set()).add(int(number))
        report = Report(options.execute)
        elsewhere = among({batch: numbers for its in chosen.values() for batch, numbers in its.items()})
        for name, its in chosen.items():
            batches = _of(name, self._batches)
            report.policies[name] = empty_policy(self._config, name, its, batches, options, "purge --free", elsewhere)
        self.more["trash"] = {name: result.as_dict() for name, result in report.policies.items()}
        return report

    @property
    def _amount(self) -> str:
        return f"{plural(sum(len(lot.entries) for lot in self._lots), 'item')} ({human_size(self._freed)})"

    def _show_trash(self) -> None:
        screen, lots, rows, freed = self.screen, self._lots, [], Freed()
        screen.heading(f"First, from the trash: {self._amount}")
        is_long = screen.is_terminal and len(lots) > LONG
        for lot in lots[:SAMPLE] if is_long else lots:
            when, size = f"{human_span(max(self.viewing.now - lot.time, 0))} ago", human_size(freed.add(lot.weight))
            for path in lot.origins:
                rows.append((when, size, lot.policy, escape(path)))
                size = ""  # one for all that goes together
        screen.table(("TRASHED", "FREES", "POLICY", "WAS AT"), "<><", rows)
        if is_long:
            rest = sum(len(lot.entries) for lot in lots[SAMPLE:])
            screen.prose(f"... and {rest} more. To list them, leave out --execute and add | less.", "  ", Style.DIM)
        screen.line()
        screen.flush()


def _of(name: str, batches: list[TrashBatch]) -> list[TrashBatch]:
    return [batch for batch in batches if batch.header.policy == name]


def _check_no_chain_breaks(preview: Preview) -> None:
    """Raises `UsageError` if the names show that a full backup would go from under an incremental."""
    for root in preview.roots:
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
