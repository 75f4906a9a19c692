"""The guards that abort a policy or one of its roots, before anything goes."""

import os
from collections.abc import Sequence
from math import inf
from typing import NoReturn

from sweeper._text import escape, some_of, utc_stamp
from sweeper.config.policy import Policy
from sweeper.config.units import Share
from sweeper.errors import AbortError, cause
from sweeper.guards.facts import GuardContext, Root
from sweeper.linux.trace import Trace

_MOST_NAMED = 10
_YEAR_1971, _YEAR_2000, _YEAR_3000 = 31_536_000, 946_684_800, 32_503_680_000


def check_query(context: GuardContext) -> None:
    if failure := context.active.failure:
        raise AbortError("active", f"{failure}, so what is in use is unknown; correct `active`")


def check_link(link: str, traced: Trace) -> None:
    if traced.error:
        raise AbortError(
            "current",
            f"{link} is missing or dangling ({cause(traced.error)}), so the live item is unknown; "
            "point it at the live item, or correct `current`",
        )


def check_tier(root: Root, context: GuardContext) -> None:
    if area := context.closed_area(root.lineage):
        remedy = f'only a configured policy with allow_tier = "{area.tier}" may clean it'
        raise AbortError(
            "tier",
            f"{root.path} lies in the {area.tier} area {area.path}; "
            + ("sweeper never cleans it" if area.tier == "external" else remedy),
        )


def check_visibility(context: GuardContext) -> None:
    """Aborts if some processes are hidden, and the policy requires a complete check."""
    if context.hidden_processes and context.must_see_processes:
        as_root = "end them, or give sweeper CAP_SYS_PTRACE and the host's PID namespace"
        raise AbortError(
            "in-use",
            f"{_describe(context.hidden_processes)}; {'run as root' if os.geteuid() else as_root} "
            "(without require_in_use_check, files that they have open could be deleted)",
        )


def needs_leases(hidden: Sequence[str]) -> bool:
    """Some hosts hide their init even from root. It keeps no data open, so that alone is not worth a lease per file."""
    return any(not each.startswith("pid 1 (") for each in hidden)


def hidden_processes_warning(hidden: Sequence[str]) -> str:
    return escape(_describe(hidden))


def _describe(hidden: Sequence[str]) -> str:
    return f"some processes cannot be inspected, so files that they use may be missed: {some_of(hidden, _MOST_NAMED)}"


def most_deletions(total: int, policy: Policy) -> float:
    """Returns how many of a root's items may go in one run."""
    limit = policy.max_delete
    return inf if limit is None else limit.of(total) if isinstance(limit, Share) else limit


def check_max_delete(
    going: int, total: int, policy: Policy, root: str, approved: int = 0, command: str | None = None
) -> None:
    """Aborts if more would go at once than the operator expects: a wrong clock, a wrong root or a wrong rule.

    That many `approved` deletions do not count. `command` is the one that approves.
    """
    if going - approved > most_deletions(total, policy):
        fix = f"accept this once with: {command}" if command else "raise max_delete"
        raise AbortError(
            "max-delete",
            f"{going} of the {total} items in {root} would go, more than max_delete = {policy.max_delete}; "
            f"check the rules and the clock, then {fix}",
        )


def plausible_times(time_format: str) -> tuple[float, float]:
    """Numbers get the narrower range, as they may count from another epoch: Apple's read as the 1990s."""
    return _YEAR_1971 if time_format == "iso" else _YEAR_2000, _YEAR_3000


def refuse_wrong_time_type(target: str, value: object, time_format: str) -> NoReturn:
    found, fitting = ("a number", '"unix" or "unix_ms"') if time_format == "iso" else ("a date in text", '"iso"')
    _refuse_time(target, value, f'is {found}, but time_format is "{time_format}"', f"set time_format to {fitting}")


def refuse_implausible_time(target: str, value: object, seconds: float, time_format: str) -> NoReturn:
    year = "a year after 3000" if seconds >= _YEAR_3000 else f"the year {utc_stamp(seconds).partition('-')[0]}"
    _refuse_time(target, value, f'reads as {year} with time_format = "{time_format}"', "correct time_format")


def _refuse_time(target: str, value: object, problem: str, remedy: str) -> NoReturn:
    """A table's times must agree with `time_format`: read in the wrong unit, every row would look expired."""
    raise AbortError(
        "time-format", f"the time {value!r:.60} of {target} {problem}; {remedy}, or leave such rows out with `where`"
    )
