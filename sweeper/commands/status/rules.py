"""A policy's rules in words."""

from collections.abc import Iterator

from sweeper._text import escape, plural
from sweeper.config.fields import ALL
from sweeper.config.policy import Policy
from sweeper.config.units import size_as_written
from sweeper.stores.description import Rule
from sweeper.stores.registry import describe
from sweeper.views.wording import PERIODS, action_in_words, count_in_words, duration_in_words

_PRESET_LABELS = {
    ("sandboxes", "Max age"): "Sandbox max age",
    ("checkpoints", "Max count"): "Checkpoint max/plan",
    ("sessions", "Max age"): "Session inactivity",
    ("logs", "Max age"): "Log retention",
    ("backups", "Max age"): "Backup retention",
}


def rules_in_words(policy: Policy) -> list[Rule]:
    rules = [*_selection(policy), *_keep_rules(policy), *_limits(policy), *_floors(policy), *_guards(policy)]
    return [(_PRESET_LABELS.get((policy.preset or "", label), label), escape(text)) for label, text in rules]


def _selection(policy: Policy) -> Iterator[Rule]:
    description = describe(policy)
    yield description.source_label, ", ".join(policy.sources)
    yield from description.selection_rules()
    if policy.grouped:
        yield "Grouped by", str(policy.group_by)
    if keys := policy.arrangement:
        if keys.order_by != "time":
            yield "Ordered by", keys.order_by
        if keys.set_by:
            yield "Sets by", ", ".join(keys.set_by)
        if keys.chain_start:
            yield "Chains start at", ", ".join(map("/".join, keys.chain_start))


def _keep_rules(policy: Policy) -> Iterator[Rule]:
    if policy.max_age:
        yield "Max age", duration_in_words(policy.max_age)
    if policy.keep_last:
        yield "Keep last", count_in_words(policy.keep_last, policy)
    if policy.keep_chains:
        yield "Keep chains", plural(policy.keep_chains, "whole chain")
    for rule, period in PERIODS.items():
        if slots := policy.calendar_slots.get(rule.key):
            periods = f"every {period}" if slots == ALL else f"each of {plural(slots, period)}"
            yield rule.key.replace("_", " ").capitalize(), f"the newest of {periods}"
    if policy.calendar == "borg":
        yield "Calendar", "as in borg: a rule does not count what an earlier one keeps"


def _limits(policy: Policy) -> Iterator[Rule]:
    if policy.max_count:
        yield "Max count", count_in_words(policy.max_count, policy)
    if limit := policy.max_total_size:
        yield "Max total size", f"{size_as_written(limit)} in each root"
    if free := policy.min_free:
        yield "Min free space", size_as_written(free)
    yield from describe(policy).limit_rules()


def _floors(policy: Policy) -> Iterator[Rule]:
    aborts = policy.min_keep is not None and policy.on_min_keep == "abort"
    floors = [
        f"the newest {policy.floor}" if policy.floor and not aborts else "",
        f"the oldest {policy.keep_first}" if policy.keep_first else "",
        f"anything younger than {duration_in_words(policy.min_age)}" if policy.min_age else "",
    ]
    if any(floors):
        yield "Always keeps", ", ".join(filter(None, floors))
    conditions = [
        f"fewer than {policy.floor} would remain" if policy.floor and aborts else "",
        f"more than {policy.max_delete} would go" if policy.max_delete else "",
    ]
    if any(conditions):
        yield "Aborts if", ", or ".join(filter(None, conditions))


def _guards(policy: Policy) -> Iterator[Rule]:
    yield from describe(policy).guard_rules()
    if policy.allow_tier:
        yield "May clean tier", ", ".join(policy.allow_tier)
    if policy.expect_every:
        yield "Expects an item", f"every {duration_in_words(policy.expect_every)}"
    if period := policy.trash_period:
        where = f" in {policy.trash_dir}" if policy.trash_dir else ""
        yield "Trash", f"what goes can be restored for {duration_in_words(period)}{where and ', from the trash'}{where}"
    if action := action_in_words(policy):
        required = f", which must hold {policy.move_to_require_file}" if policy.move_to_require_file else ""
        yield "Action", f"what is due is {action}{required}"
    if policy.review:
        yield "Review", "deletes only what a person confirms"
