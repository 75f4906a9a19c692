"""How sweeper is armed, and each policy's rules and runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sweeper._text import human_size, human_span, utc_stamp
from sweeper.alerts.health import Health
from sweeper.arming.state import Armed
from sweeper.commands.status.rules import rules_in_words
from sweeper.config.schedule import MANUAL
from sweeper.operations.trash.contents import totals_of
from sweeper.records.daemons import RunningDaemon
from sweeper.records.history import Run
from sweeper.stores.registry import describe
from sweeper.terminal.screen import Screen, Style
from sweeper.views.plan_json import summary_as_dict
from sweeper.views.preview import Preview
from sweeper.views.wording import counts_in_words, moment_in_words

_Field = tuple[str, str, Style]


def show_arming(
    screen: Screen,
    healths: Sequence[Health],
    armed: Armed | None,
    daemons: Sequence[RunningDaemon],
    command: Callable[..., str],
    is_partial: bool,
) -> None:
    """`is_partial`: the config may have more policies than these."""
    if armed is None and not is_partial and all(each.policy.schedule == MANUAL for each in healths):
        screen.prose('Not armed, and no policy has a schedule. Add one, like schedule = "@daily".', style=Style.NOTICE)
    elif armed or not daemons:
        _show_way(screen, armed, command)
    for daemon in daemons:
        by_hand = "" if armed else ", not started by sweeper arm"
        screen.prose(f"Running: {daemon.words}{by_hand}", style=Style.GOOD if daemon.execute else Style.NOTICE)
    if armed:
        for warning in armed.warnings:
            screen.prose(f"WARNING: {warning}", style=Style.BAD)


def show_policies(screen: Screen, healths: Sequence[Health], is_started: bool, now: float) -> None:
    fields = [list(_fields(each, is_started, now)) for each in healths]
    width = max((len(label) for each in fields for label, _, _ in each), default=0)
    for health, its_fields in zip(healths, fields, strict=True):
        screen.heading(f"{health.name} ({health.policy.kind})")
        for label, text, style in its_fields:
            screen.field(label, width, text, style, describe(health.policy).named_paths())


def _show_way(screen: Screen, armed: Armed | None, command: Callable[..., str]) -> None:
    if armed is None:
        screen.prose("Not armed: no daemon, timer or cron file runs this config. To arm it, run:", style=Style.NOTICE)
        screen.line(f"  {command('arm', 'timer', '--execute')}")
    elif armed.execute:
        screen.prose(f"Armed: {armed.way}, deleting (--execute), since {utc_stamp(armed.since)}", style=Style.GOOD)
    else:
        text = f"Armed: {armed.way}, dry run only, since {utc_stamp(armed.since)}. Nothing is deleted until you run:"
        screen.prose(text, style=Style.NOTICE)
        screen.line(f"  {command('arm', armed.way, '--execute')}")


def _fields(health: Health, is_started: bool, now: float) -> Iterator[_Field]:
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
        yield (
            "Next run",
            moment_in_words(health.next_run, now) + jitter + ("" if is_started else ", if armed"),
            Style.PLAIN,
        )
    if health.review:
        yield _waiting(health.review)


def _result(run: Run) -> str:
    fates = counts_in_words(run.deleted, run.not_deleted)
    if run.execute:
        counts = f"{fates}, skipped {run.skipped}, freed {human_size(run.freed_bytes)}"
    else:
        counts = f"dry run, would have {fates} and skipped {run.skipped}"
    counts += f", left {run.due} for review" if run.due else ""
    return f"FAILED with exit code {run.exit_code}; {counts}" if run.exit_code else counts


def _waiting(preview: Preview) -> _Field:
    if gap := next(preview.gaps(), None):
        known = f"{preview.confirmation_text}; the rest " if preview.due else ""
        return "To review", f"{known}cannot be told: {gap}", Style.BAD
    return (
        ("To review", preview.confirmation_text, Style.NOTICE) if preview.due else ("To review", "nothing", Style.PLAIN)
    )


def health_as_dict(health: Health) -> dict[str, Any]:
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
