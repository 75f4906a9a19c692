"""Keeps back what a plan takes beyond a baseline, such as the rules before an edit, until a person approves."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice

from sweeper._text import escape, with_parents
from sweeper.config import edits
from sweeper.config.load import load_rules
from sweeper.config.model import Config
from sweeper.config.policy import Policy, RootedPolicy
from sweeper.core.edit import Difference, Edit, KeyChange, Taken, edit_in_words
from sweeper.core.listing import Listing
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.problem import Problem
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.core.weight import Freed
from sweeper.errors import ConfigError, SweeperError, cause
from sweeper.host.context import RunContext
from sweeper.host.snapshot import Host
from sweeper.linux.expand import GlobLimitError, expand
from sweeper.planning.draft import Answer, Draft, screened
from sweeper.records.approvals import RuleRecord, read_record, record_path, recorded_names
from sweeper.records.state_file import StateError
from sweeper.stores.registry import describe

RULE_CHANGE = Veto("rule-change")
_PLACE = ("root", "database", "table")
_SELECTION = frozenset((*_PLACE, "match", "name_format", "type", "owner", "where", "action"))


class Baseline:
    def __init__(
        self,
        difference: Difference | None,
        veto: Veto | None,
        plan_baseline: Callable[[], Plan | None],
        baseline_name: str,
    ) -> None:
        """Counts into `difference`, and does nothing without one. Without a `veto`, it only counts."""
        self._difference, self._veto = difference, veto
        self._plan_baseline, self._baseline_name = plan_baseline, baseline_name
        self._freed = Freed()
        self._new_steps: defaultdict[Verb, set[str]] = defaultdict(set)

    def unapproved(self, draft: Draft, root: RootPlan) -> Answer:
        """The gate. It counts what the baseline would not take, and vetoes that if it must wait."""
        if not self._difference:
            return Answer()
        displaced = set(self._stand_ins(root) if self._veto else ())
        return screened(root, partial(self._screen, displaced))

    def report(self, plan: Plan) -> Plan:
        """Returns a finished plan with what waits, and why."""
        raise NotImplementedError

    def _screen(self, displaced: set[int], verb: Verb, listing: Listing, position: int, target: str) -> Veto | None:
        difference = self._difference
        assert difference
        if verb.takes_items and (listing.start + position in displaced or self._is_new_deletion(verb, target)):
            self._freed.add(listing.weigh([position]))
            difference.more_items, difference.more_bytes = difference.more_items + 1, self._freed.bytes
        elif verb.word and not verb.takes_items and not self._was_taken(verb, target):
            self._new_steps[verb].add(target)  # one step can be asked about twice
            difference.more_steps[verb] = len(self._new_steps[verb])
        else:
            return None  # the baseline takes it too, or like a backup it only follows the deletions
        return self._veto

    def _is_new_deletion(self, verb: Verb, target: str) -> bool:
        """Whether the baseline keeps an entry, or only trashes it while the plan deletes it for good."""
        if not self._was_taken(verb, target):
            return True
        return not verb.is_undoable and not self._taken_before.trashed.isdisjoint(with_parents(target))

    def _stand_ins(self, root: RootPlan) -> Iterator[int]:
        """The rules have counted what a step that waits was to make. Yields the newest of its series that would go."""
        inventory = root.inventory
        counted = (each for each in inventory.unmade.items() if not inventory.early_vetoes[each[0]].is_uncounted)
        if waiting := {index for index, step in counted if not self._was_taken(step.verb, step.targets()[0])}:
            for series in (each for each in root.decision.series if not waiting.isdisjoint(each.members)):
                going = list(filter(root.delete_mask.__getitem__, series.members))
                yield from islice(inventory.items.by_time(going, newest_first=True), 1)

    def _was_taken(self, verb: Verb, target: str) -> bool:
        taken = self._taken_before
        return target in taken.like(verb) or bool(taken.trees and not taken.trees.isdisjoint(with_parents(target)))

    @cached_property
    def _taken_before(self) -> Taken:
        difference = self._difference
        assert difference
        difference.taken_before = taken = Taken()
        try:
            plan = self._plan_baseline()
        except (SweeperError, OSError) as error:
            difference.obstacle = f"{self._baseline_name} cannot be planned ({escape(cause(error))})"
            return taken
        if plan is None:
            return taken
        if plan.aborts:
            difference.obstacle = f"{self._baseline_name} would abort ({plan.aborts[0].guard})"
        for _, batch in plan.steps():
            targets = [] if batch.veto else batch.targets()
            taken.like(batch.verb).update(targets)
            taken.trashed.update(targets if batch.verb.is_undoable else ())
            if batch.verb.takes_items and batch.listing.has_directories:
                taken.trees.update(targets)
        return taken


class UnapprovedEdit(Baseline):
    """For one plan. Unless the policy was edited, it reads one small file and does nothing else."""

    def __init__(self, context: RunContext, plan_for: Callable[[RunContext], Plan], *, always_compare: bool) -> None:
        """Without `always_compare`, an edit that needs no approval is not looked at."""
        self._context, self._plan_for, self._always_compare = context, plan_for, always_compare
        self._earlier: Policy | None = None
        self._is_behind = self._is_first_run = False
        self.edit = self._find_edit() if context.name in context.config.rules else None
        veto = RULE_CHANGE if self.edit and self.edit.needs_approval else None
        super().__init__(self.edit, veto, self._plan_earlier, "the earlier rules")

    def report(self, plan: Plan) -> Plan:
        """Also tells whether its rules may be remembered, or why not."""
        may_have_links = plan.aborts or any(root.inventory.has_links for root in plan.roots)
        if self.edit and self._earlier and may_have_links:
            self.edit.can_only_take_less = edits.can_only_take_less(
                self._earlier, plan.policy.configured, has_links=True
            )
        plan = replace(plan, edit=self.edit, rules_accepted=not (self.edit and self.edit.waits))
        if self.edit and self.edit.waits:
            take_back = "take the edit back, or " if self.edit.changes else ""
            fix = f"you {take_back}run: {self._context.config.command('approve', plan.name)}"
            if self._is_behind:
                fix = "the config is read again, as this copy is older than the rules on record"
            words = edit_in_words(self.edit, describe(plan.policy).noun)
            plan = plan.adding(problems=[Problem("rule-change", f"{words}; that waits until {fix}")])
        return self._without_false_start(plan)

    def _without_false_start(self, plan: Plan) -> Plan:
        """Keeps off the record a first run that is told it can judge no item, so that correcting it is no edit."""
        if self._is_first_run and (plan.aborts or any(each.kind == "nothing-selected" for each in plan.problems)):
            has_items = any(series.valid for root in plan.roots for series in root.decision.series)
            return replace(plan, rules_accepted=has_items)
        return plan

    def _find_edit(self) -> Edit | None:
        config, name = self._context.config, self._context.name
        confirm = self._context.policy.on_change == "confirm"
        try:
            earlier = _earlier_rules(config, name)
        except StateError as error:
            return Edit((), confirm, obstacle=str(error)) if confirm else None
        if earlier is None:
            self._is_first_run = True
            return None
        known_as, record = earlier
        if record.rules == config.rules[name]:
            return None
        self._is_behind = record.is_newer_than(config)
        confirm |= record.confirm
        edit = self._compare(record, confirm) if confirm or self._always_compare else None
        if edit and known_as != name:
            edit.former_name, edit.former_rules = known_as, record.rules
        return edit

    def _compare(self, record: RuleRecord, confirm: bool) -> Edit | None:
        config, name, new = self._context.config, self._context.name, self._context.policy.configured
        try:
            old = load_rules(record_path(config.settings.state_dir, name), name, record.rules)
        except ConfigError as error:
            return Edit((), confirm, obstacle=f"they no longer load ({escape(error.problems[0])})")
        if not (keys := edits.changed_keys(old, new)):
            return None
        if self._context.policy.emergency and edits.can_only_take_less(old, new, has_links=True):
            return None  # any run accepts such an edit unasked, so `approve` would find nothing that waits
        changes = [KeyChange(key, record.rules.get(key), config.rules[name].get(key)) for key in keys]
        edit = Edit(changes, confirm, edits.can_only_take_less(old, new))
        if harsher := edits.harsher_removal(old, new):
            edit.obstacle = f"the change to {', '.join(harsher)} affects every item"
        else:
            self._earlier = old
        return edit

    def _plan_earlier(self) -> Plan | None:
        if (old := self._earlier) is None:
            return None
        context = self._context
        if (emergency := context.policy.emergency) and old.kind == context.policy.kind:
            old = old.under(emergency)
        config = replace(context.config, policies={**context.config.policies, context.name: old}, rules={})
        unfinished = context.unfinished if old.kind == context.policy.kind else ()
        # A host of its own, since the edit may have dropped a `current` link or a root that protected something.
        return self._plan_for(replace(context, config=config, host=Host(config), measure=False, unfinished=unfinished))


def _earlier_rules(config: Config, name: str) -> tuple[str, RuleRecord] | None:
    """Returns the name that the rules are kept under, and their record. None before a first run.

    Raises `StateError` for the policy's own record.
    """
    if record := read_record(config.settings.state_dir, name):
        return name, record
    new = config.policies[name]

    def likeness(found: tuple[str, RuleRecord, Policy]) -> tuple[bool, int, float, int]:
        # Several policies may have shared the root, and one may have been renamed twice.
        _, record, old = found
        changed = edits.changed_keys(old, new)
        return old.kind == new.kind, -len(_SELECTION.intersection(changed)), record.loaded_at, -len(changed)

    best = max((each for each in _left_behind(config) if _share_a_place(each[2], new)), key=likeness, default=None)
    return None if best is None else (best[0], replace(best[1], loaded_at=config.loaded_at))


def _left_behind(config: Config) -> Iterator[tuple[str, RuleRecord, Policy]]:
    """Yields the records of policies that have left the config, or whose name now stands for another place."""
    for name, record in _records(config.settings.state_dir, config.loaded_at).items():
        present = config.rules.get(name)
        if present and all(present.get(key) == record.rules.get(key) for key in _PLACE):
            continue
        with suppress(ConfigError):
            yield name, record, load_rules(name, name, record.rules)


@lru_cache(maxsize=1)
def _records(state_dir: str, _loaded_at: float) -> Mapping[str, RuleRecord]:
    """Cached for one config, or the first run of N policies would read N x N files."""
    found = {}
    for name in recorded_names(state_dir):
        with suppress(StateError):
            if record := read_record(state_dir, name):
                found[name] = record
    return found


def _share_a_place(old: Policy, new: Policy) -> bool:
    before, after = _places(old), _places(new)
    pairs = (before, after), (after, before)
    return any(not ours.isdisjoint(with_parents(place)) for ours, theirs in pairs for place in theirs)


def _places(policy: Policy) -> set[str]:
    """Returns where a policy works: as it is written, and with the matches of its root globs."""
    places = set(policy.sources)
    if isinstance(policy, RootedPolicy):
        with suppress(GlobLimitError):  # the root guard reports it
            places.update(path for glob in policy.root for path in expand(glob, []))
    return {os.path.realpath(each) if each[0] == "/" else each for each in places}
