"""The `clock-jump` doubt: what only a jump of the wall clock makes due waits until a person approves."""

import shlex
import time
from collections.abc import Callable
from dataclasses import replace

from sweeper._text import escape, human_span, utc_stamp
from sweeper.config.schedule import MANUAL, next_run
from sweeper.core.edit import ClockJump, ClockReading, more_in_words
from sweeper.core.plan import Plan
from sweeper.core.problem import Problem
from sweeper.core.veto import Veto
from sweeper.host.context import RunContext
from sweeper.planning.approval import Baseline
from sweeper.records.history import history_path
from sweeper.records.journal import boot_id
from sweeper.stores.registry import describe

CLOCK_JUMP = Veto("clock-jump")
_DAY = 86400
_MOST_GAIN = _DAY
_MOST_SETBACK = 3600
_LONGEST_GAP = 30 * _DAY
_MOST_MISSED_RUNS = 10


def read_clocks() -> ClockReading:
    return ClockReading(time.time(), time.clock_gettime(time.CLOCK_BOOTTIME), boot_id())


def find_jump(last: ClockReading | None, now: ClockReading, schedule: str) -> ClockJump | None:
    """Compares the clocks with the last reading that was trusted."""
    if last is None:
        return None
    is_same_boot = now.boot_id == last.boot_id and now.uptime >= last.uptime
    # Across a reboot, nothing tells how long the host was off.
    ahead = now.wall - last.wall - (now.uptime - last.uptime if is_same_boot else now.uptime)
    if now.wall < last.wall - _MOST_SETBACK:
        return ClockJump(ahead, f"the run of {utc_stamp(last.wall)} lies in the future")
    if ahead <= _MOST_GAIN:
        return None
    if is_same_boot:
        return ClockJump(ahead, f"the clock has gained {human_span(ahead)} since the run of {utc_stamp(last.wall)}")
    if 0 < last.doubted_at <= now.wall or _is_long_gap(last.wall, last.wall + ahead, schedule):
        gap = human_span(now.wall - last.wall)
        return ClockJump(ahead, f"the clock has moved {gap} since the run of {utc_stamp(last.wall)}, across a reboot")
    return None


def reading_to_keep(last: ClockReading | None, now: ClockReading, jump: ClockJump | None) -> ClockReading:
    """Returns the reading for the next run to compare with. A reboot must not end a doubt, so that is noted."""
    if last is None or jump is None:
        return now
    return last._replace(doubted_at=now.wall) if jump.seconds > 0 else last


def _is_long_gap(start: float, end: float, schedule: str) -> bool:
    if end - start <= _LONGEST_GAP:
        return False
    due = start
    for _ in range(_MOST_MISSED_RUNS):
        due = next_run("0 0 1 * *" if schedule == MANUAL else schedule, due) or end
    return due < end


class UnapprovedJump(Baseline):
    """For one plan. It lets go only what would also go at the time that is trusted."""

    def __init__(self, context: RunContext, plan_for: Callable[[RunContext], Plan], jump: ClockJump) -> None:
        trusted = replace(context, now=context.now - jump.seconds, measure=False)
        super().__init__(jump, CLOCK_JUMP, lambda: plan_for(trusted), "a run at the trusted time")
        self._config, self._jump = context.config, jump

    def report(self, plan: Plan) -> Plan:
        command = self._config.command("approve", plan.name)
        if self._config.is_adhoc:
            command = escape(shlex.join(("rm", history_path(self._config.settings.state_dir, plan.name))))
        amount = more_in_words(self._jump, describe(plan.policy).noun)
        waiting = f"what only that makes due waits{f' ({amount})' if amount else ''}"
        message = f"{self._jump.evidence}, so {waiting}; correct the clock, or if it is right, run: {command}"
        return replace(plan, clock_jump=self._jump).adding(problems=[Problem("clock-jump", message)])
