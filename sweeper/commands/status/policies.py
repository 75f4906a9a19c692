"""Each policy's rules and runs, in words and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sweeper._text import escape, human_size, human_span, plural, utc_stamp
from sweeper.alerts.health import PolicyHealth
from sweeper.config.fields import ALL
from sweeper.config.policy import FilesPolicy, Policy
from sweeper.config.schedule import MANUAL
from sweeper.config.units import size_as_written
from sweeper.operations.trash.contents import totals_of
from sweeper.records.history import Run
from sweeper.stores.description import Rule
from sweeper.stores.registry import describe
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_json import summary_as_dict
from sweeper.views.preview import Preview
from sweeper.views.wording import (
    PERIODS,
    action_in_words,
    count_in_words,
    counts_in_words,
    duration_in_words,
    moment_in_words,
)

_Field = tuple[str, str, Style]
_PRESET_LABELS = {
    ("sandboxes", "Max age"): "Sandbox max age",
    ("checkpoints", "Max count"): "Checkpoint max/plan",
    ("sessions", "Max age"): "Session inactivity",
    ("logs", "Max age"): "Log retention",
    ("backups", "Max age"): "Backup retention",
}


def show_policies(screen: Screen, healths: Sequence[PolicyHealth], is_started: bool, now: float) -> None:
    fields = [list(_fields(each, is_started, now)) for each in healths]
    width = max((len(label) for each in fields for label, _, _ in each), default=0)
    for health, its_fields in zip(healths, fields, strict=True):
        screen.heading(f"{health.name} ({health.policy.kind})")
        for label, text, style in its_fields:
            screen.field(label, width, text, style, describe(health.policy).named_paths())


def _fields(health: PolicyHealth, is_started: bool, now: float) -> Iterator[_Field]:
    policy, history, last = health.policy, health.history, health.last
    yield from ((label, text, Style.PLAIN) for label, text in rules_in_words(policy))
    yield "Schedule", f"{MANUAL} (never run unattended)" if policy.schedule == MANUAL else policy.schedule, Style.PLAIN
    if history.problem:
        yield "Last run", f"unknown: {history.problem}", Style.BAD
    elif last is None:
        yield "Last run", "none recorded", Style.PLAIN
    else:
        yield "Last run", moment_in_words(last.started, now), Style.PLAIN
        yield "Result", _result(last), Style.BAD if last.exit_code else Style.PLAIN
    if last and last.exit_code:
        success = history.last_success
        yield "Last success", "never" if success is None else moment_in_words(success, now), Style.PLAIN
    if health.missed is not None:
        yield "Overdue", f"was due {moment_in_words(health.missed, now)}", Style.BAD
    if health.next_run is not None:
        jitter = f", plus up to {human_span(policy.longest_delay)} of jitter" if policy.longest_delay else ""
        if_armed = "" if is_started else ", if armed"
        yield "Next run", moment_in_words(health.next_run, now) + jitter + if_armed, Style.PLAIN
    if health.review:
        yield _waiting(health.review)


def _result(run: Run) -> str:
    actions = counts_in_words(run.deleted, run.not_deleted)
    if run.execute:
        counts = f"{actions}, skipped {run.skipped}, freed {human_size(run.freed_bytes)}"
    else:
        counts = f"dry run, would have {actions} and skipped {run.skipped}"
    counts += f", left {run.due} for review" if run.due else ""
    return f"FAILED with exit code {run.exit_code}; {counts}" if run.exit_code else counts


def _waiting(preview: Preview) -> _Field:
    if gap := next(preview.gaps(), None):
        known = f"{preview.confirmation_text}; the rest " if preview.due else ""
        return "To review", f"{known}cannot be told: {gap}", Style.BAD
    return "To review", preview.confirmation_text or "nothing", Style.NOTICE if preview.due else Style.PLAIN


def health_as_dict(health: PolicyHealth) -> dict[str, Any]:
    last, trash = health.last, totals_of(health.config, health.name)
    return {
        "kind": health.policy.kind,
        "rules": dict(rules_in_words(health.policy)),
        "schedule": health.policy.schedule,
        "last_run": {**asdict(last), "started": utc_stamp(last.started)} if last else None,
        "last_success": _stamp(health.history.last_success),
        "next_run": _stamp(health.next_run),
        "longest_delay": health.policy.longest_delay,
        "overdue": health.missed is not None,
        "review": health.policy.review,
        "waiting_for_review": summary_as_dict(health.review) if health.review else None,
        "trash": trash.as_dict() if trash.items or health.policy.trash_period else None,
        "healthy": not health.problems,
        "problems": [each.text for each in health.problems],
        "open_problems": [
            {"kind": each.kind, "message": each.message, "count": each.count, "since": utc_stamp(each.since)}
            for each in health.history.open_problems
        ],
    }


def _stamp(time: float | None) -> str | None:
    return None if time is None else utc_stamp(time)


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
        where = f", from the trash in {policy.trash_dir}" if policy.trash_dir else ""
        yield "Trash", f"what goes can be restored for {duration_in_words(period)}{where}"
    if isinstance(policy, FilesPolicy) and (action := action_in_words(policy)):
        required = f", which must hold {policy.move_to_require_file}" if policy.move_to_require_file else ""
        yield "Action", f"what is due is {action}{required}"
    if policy.review:
        yield "Review", "deletes only what a person confirms"
