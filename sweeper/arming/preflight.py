"""What `arm` refuses, and what it warns of, before it changes anything."""

import os
import stat
import time
from collections.abc import Container, Iterable, Iterator, Mapping

from sweeper._text import escape
from sweeper.arming import files, systemctl
from sweeper.arming.calendar import skipped_by_timer
from sweeper.arming.cron import cron_problem
from sweeper.arming.files import Arming, ArmMethod, OwnFile
from sweeper.arming.render import scheduled
from sweeper.arming.sandbox import Sandbox, log_file
from sweeper.arming.state import armings
from sweeper.config.model import Config
from sweeper.config.schedule import host_zone
from sweeper.errors import SweeperError, UsageError
from sweeper.linux.trace import is_within, trace
from sweeper.pipeline.job import check_may_execute


def check_config(config: Config, execute: bool) -> None:
    path = config.files[0].path
    if not os.path.isfile(path) or path.startswith(("/proc/", "/dev/")):
        raise UsageError(f"{path} is not a file that later runs can read; save the config to one")
    if not scheduled(config):
        raise UsageError(f'nothing to arm: no policy in {path} has a schedule; add one, like schedule = "15 3 * * *"')
    if execute:
        check_may_execute(config)


def check_root() -> None:
    if os.geteuid() != 0:
        raise SweeperError("only root can change what this host runs; use sudo, or --destdir to work on a directory")


def check_host(way: ArmMethod) -> None:
    check_root()
    if way != "cron" and not systemctl.is_running():
        raise SweeperError("systemd is not running here; arm cron instead, or use --destdir to only write the files")
    if way == "cron" and (problem := cron_problem()):
        raise SweeperError(problem)


def check_no_foreign_files(wanted: Iterable[str], own: Container[str], destdir: str | None) -> None:
    for path in wanted:
        if files.is_foreign(path, own, destdir):
            raise SweeperError(f"{files.located(path, destdir)} was not written by sweeper; move it away and arm again")


def warnings(
    config: Config, arming: Arming, wanted: Container[str], own: Mapping[str, OwnFile], destdir: str | None
) -> Iterator[str]:
    for earlier in armings(own):
        if earlier.config_file != arming.config_file:
            yield f"{escape(earlier.config_file)} is no longer armed: a host has one armed config"
        elif earlier.execute and not arming.execute:
            yield "armed runs no longer delete, because --execute was not given"
    yield from foreign_files(own, wanted, destdir)
    if log := log_file(config.settings):
        if files.LOGROTATE_FILE not in wanted:
            yield f"{escape(log)} is not rotated: logrotate would misread its name; rename it"
        elif files.is_foreign(files.LOGROTATE_FILE, own, destdir):
            foreign = files.located(files.LOGROTATE_FILE, destdir)
            yield f"{foreign} is not sweeper's, so it stays; check that it rotates {escape(log)}"
    if destdir is None and _others_can_replace(arming.program[0]):
        yield f"root will run {escape(arming.program[0])}, which another user can replace; install it with install.sh"
    if arming.way == "timer":
        yield from _daylight_saving_warnings(config)


def widening_warnings(needed: Sandbox, granted: Sandbox) -> Iterator[str]:
    for wider in sorted(set(granted.writable).difference(needed.writable)):
        path = escape(next(path for path in needed.writable if is_within(path, wider)))
        yield f"the sandbox opens all of {wider}, because {path} is missing or cannot be named in a unit"


def foreign_files(own: Container[str], wanted: Container[str], destdir: str | None) -> Iterator[str]:
    for path in files.MAIN_FILES.values():
        if path not in wanted and files.is_foreign(path, own, destdir):
            yield f"{files.located(path, destdir)} was not written by sweeper, so it stays, and may still run it"


def _daylight_saving_warnings(config: Config) -> Iterator[str]:
    schedules = {config.policies[name].schedule for name in scheduled(config)}
    for schedule, due in skipped_by_timer(sorted(schedules), time.time(), host_zone()):
        yield f'a timer will miss "{schedule}" on {due:%Y-%m-%d}, when clocks skip {due:%H:%M}; pick another hour'


def _others_can_replace(program: str) -> bool:
    return any(
        status.st_uid != 0 or (status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX)
        for path in (program, os.path.dirname(program))
        for status in trace(path).lineage
    )
